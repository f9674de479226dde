"""Everything that touches PyTensor graphs. Importing any module here imports PyMC."""

from bayesmodels.symbolic.compile_folder import import_pytensor

import_pytensor()
