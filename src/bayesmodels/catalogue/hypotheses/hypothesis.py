"""What a test adds to a model: the null hypothesis that it is weighed against."""

import numbers
from typing import Any, get_args

import numpy as np

from bayesmodels.errors import DataError, suggest
from bayesmodels.problem import Problem
from bayesmodels.scores.ranking import BayesFactor


class Hypothesis(Problem):
    """The model is the alternative."""

    @property
    def against_null(self) -> BayesFactor:
        raise NotImplementedError


def require_choice(name: str, value: Any, choices: Any) -> None:
    """Refuse what is not in the alias of a `Literal`."""
    names = get_args(choices.__value__)
    if not isinstance(value, str) or value not in names:
        raise DataError(f"There is no {name}={value!r}. {suggest(value, names)}")


def number(name: str, value: Any, least: float, most: float) -> float:
    """An option that is one number in this range."""
    if not isinstance(value, numbers.Real) or np.isnan(found := float(value)):
        raise DataError(f"{name} must be one number, not {value!r:.60}.")
    if not least <= found <= most:
        raise DataError(f"{name} must be from {least:g} to {most:g}, not {value!r}.")
    return found
