"""What a model from outside the package needs. docs/architecture.md shows how they fit together."""

from bayesmodels.core.marginals import Mixture
from bayesmodels.core.records import record
from bayesmodels.data.table import Table, read_table
from bayesmodels.problem import Description, Observed, Predictive, Problem, independent_rows

__all__ = [
    "Description",
    "Mixture",
    "Observed",
    "Predictive",
    "Problem",
    "Table",
    "independent_rows",
    "read_table",
    "record",
]
