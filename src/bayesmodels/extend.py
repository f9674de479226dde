"""What a model from outside the package needs. docs/architecture.md shows how they fit together."""

from bayesmodels.core.records import record
from bayesmodels.data.tables.table import Table, read_table
from bayesmodels.engines.declared.parameters import (
    Correlation,
    Derived,
    Positive,
    Probability,
    Real,
    Simplex,
)
from bayesmodels.engines.declared.problem import DeclaredProblem
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.problem import (
    Chain,
    Density,
    Description,
    Observed,
    Predictive,
    Sweeps,
    Unavailable,
    independent_rows,
)
from bayesmodels.problem import Problem as BaseProblem
from bayesmodels.problem.outside import Model as Problem

__all__ = [
    "BaseProblem",
    "Chain",
    "Correlation",
    "DeclaredProblem",
    "Density",
    "Derived",
    "Description",
    "Mixture",
    "Observed",
    "Positive",
    "Predictive",
    "Probability",
    "Problem",
    "Real",
    "Simplex",
    "Sweeps",
    "Table",
    "Unavailable",
    "independent_rows",
    "read_table",
    "record",
]
