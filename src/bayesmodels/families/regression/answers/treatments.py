"""Which of a regression's inputs look like the treatments of an experiment."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.families.regression.answers.terms import partners
from bayesmodels.reports import names

MOST_LEVELS = 12
"""An input with more values gets no table of means, and is no treatment for being balanced."""
LEAST_BALANCE = 0.8
"""The smallest level's rows, as a share of the largest's, in a design that lost a few to chance."""
LEAST_REPLICATES = 2


def treatments(data: RegressionData, inputs: Sequence[str]) -> list[str]:
    """Return the inputs that look like treatments.

    They are those that are named like one or have a level such as "placebo". Failing that, they are
    the factors whose levels have nearly equal numbers of rows, which seldom happens unless by design.
    Times, blocks and traits such as sex are never among them.
    """
    candidates = [name for name in inputs if can_be_assigned(name)]
    named = [name for name in candidates if _is_named_as_one(name, data.held_inputs[name])]
    return named or [name for name in candidates if _is_balanced(data, name)]


def can_be_assigned(name: str) -> bool:
    """Say whether an input's name leaves room for it to be something that a person chooses."""
    return not names.suggests(name, names.TIMES | names.TRAITS)


def before_and_after(data: RegressionData, name: str) -> str | None:
    """Return the input of two periods with which the model crosses these two arms, if there is one."""
    inputs = data.held_inputs
    periods = [by for by in partners(data, name) if inputs[by].nunique() == 2]
    periods = [by for by in periods if names.suggests(by, names.TIMES)]
    return periods[0] if periods and inputs[name].nunique() == 2 and not data.levels else None


def has_few_values(column: pd.Series) -> bool:
    """Say whether each of an input's values can have a row in a table."""
    return 2 <= column.nunique() <= MOST_LEVELS


def is_factor(column: pd.Series) -> bool:
    """Say whether an input holds labels, or is a dummy."""
    return column.dtype == "category" or column.nunique() == 2


def _is_named_as_one(name: str, column: pd.Series) -> bool:
    if column.dtype != "category":
        return names.suggests(name, names.TREATMENTS)
    return has_few_values(column) and (
        names.suggests(name, names.TREATMENTS)
        or any(names.suggests(level, names.TRIAL_CONTROLS) for level in column.unique())
    )


def _is_balanced(data: RegressionData, name: str) -> bool:
    column = data.held_inputs[name]
    if not (is_factor(column) and has_few_values(column)):
        return False
    sizes = np.bincount(pd.factorize(column)[0], data.frequencies)
    return bool(sizes.min() >= max(LEAST_REPLICATES, LEAST_BALANCE * sizes.max()))
