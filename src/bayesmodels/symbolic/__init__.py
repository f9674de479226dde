"""Everything that touches PyTensor graphs. Importing any module here imports PyMC."""
