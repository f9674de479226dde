"""What a test adds to a model: the null hypothesis that it is weighed against."""

import numbers
from typing import TypeAliasType, get_args

import numpy as np

from bayesmodels.errors import DataError, suggest
from bayesmodels.problem import Problem
from bayesmodels.scores.ranking import BayesFactor


class Hypothesis(Problem):
    """A problem that is the alternative hypothesis of a test, and knows its null."""

    @property
    def against_null(self) -> BayesFactor:
        """The Bayes factor of this hypothesis over the null."""
        raise NotImplementedError


def require_choice(name: str, value: object, choices: TypeAliasType) -> None:
    """Refuse an option that is not one of the words in `choices`, an alias of a `Literal`."""
    names = get_args(choices.__value__)
    if not isinstance(value, str) or value not in names:
        raise DataError(f"There is no {name}={value!r}. {suggest(value, names)}")


def checked_number(name: str, value: object, least: float, most: float) -> float:
    """Return an option as a float, or refuse it if it is not one number from `least` to `most`."""
    if not isinstance(value, numbers.Real) or np.isnan(number := float(value)):
        raise DataError(f"{name} must be one number, not {value!r:.60}.")
    if not least <= number <= most:
        raise DataError(f"{name} must be from {least:g} to {most:g}, not {value!r}.")
    return number
