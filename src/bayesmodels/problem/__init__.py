"""What a model offers, to be fitted, scored and reported. `base.Problem` is the whole contract."""

from bayesmodels.problem.base import Data, Problem
from bayesmodels.problem.parts import Batched, Chain, Density, Solution, Sweeps, Unavailable
from bayesmodels.problem.values import (
    Description,
    Evidence,
    Objective,
    Observed,
    Optimum,
    Predictive,
    independent_rows,
)

__all__ = [
    "Batched",
    "Chain",
    "Data",
    "Density",
    "Description",
    "Evidence",
    "Objective",
    "Observed",
    "Optimum",
    "Predictive",
    "Problem",
    "Solution",
    "Sweeps",
    "Unavailable",
    "independent_rows",
]
