"""Which checks a regression has, and what to try when one fails.

Advice is written for the fit in hand. It never names what the model already has, nor a model that
these data would be refused by.
"""

from collections.abc import Mapping

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.regression.answers.neighbours import Neighbours
from bayesmodels.catalogue.regression.problem import Regression
from bayesmodels.catalogue.regression.structure import by_name
from bayesmodels.data.design import FormulaDesign
from bayesmodels.data.grouped_rows import GroupedRows
from bayesmodels.data.random_designs import RandomDesign

type Cures = Mapping[str, tuple[str, str]]
"""For each check, the advice when its statistic is too low, and when it is too high."""

FEW_VALUES = 10
"""A response with no more values than this may be a rating, and an input is best taken by level."""
ROWS_FOR_A_TERM = 3
"""With fewer rows for each term that it adds, a more flexible model would only follow the noise."""
SMALL_COUNT = 30
"""Whole numbers whose median is larger are amounts that were rounded, as far as a model cares."""

_NARROW = "The response varies more than the model allows, so the intervals are too narrow."
_WIDE = "The response varies less than the model says, so the intervals are too wide."
_FEW_ZEROS = "There are too few zeros. If rows with none were left out, put them back."
_MISSING_TERM = "Look for a missing term."
_MORE_SPREAD = {
    "poisson": "Try family='negative_binomial'.",
    "zero_inflated_poisson": "Try family='zero_inflated_negative_binomial'.",
    "binomial": "Look for a missing term, or number the rows and give each a group effect.",
    "negative_binomial": "Look for outliers, or for an input that the spread changes with.",
    "zero_inflated_negative_binomial": "Look for outliers, or for an input that the spread changes with.",
}
_MORE_ZEROS = {
    "poisson": "Try family='negative_binomial' or 'zero_inflated_poisson'.",
    "negative_binomial": "Try family='zero_inflated_negative_binomial'.",
}
_HAS_NOISE = ("negative_binomial", "zero_inflated_negative_binomial", "ordinal")


def for_family(problem: Regression, skew: float) -> Cures:
    """The advice for each check that the family has. `skew` is that of the residuals."""
    family, data = problem.family, problem.data
    prior = "" if _has_default_prior(problem) else " Try the default prior."
    level = f"The fitted values are off on average. {_MISSING_TERM}{prior}"
    cures = {"level": (level, level)}
    if not problem.response.discrete or family in _HAS_NOISE:
        cures["unequal noise"] = ("", "")  # its advice depends on the input
    if not problem.response.discrete:
        spread = f"{_WIDE} Look for outliers.{prior}", f"{_NARROW} Look for outliers.{prior}"
        return cures | {"dispersion": spread, **_shapes(problem, skew)}
    if (
        data.coding is not None
        or data.levels
        or (data.trials is not None and data.trials.max() < 2)
    ):
        return cures
    more_zeros = _MORE_ZEROS.get(family, "Look for a term that marks the rows that must be zero.")
    return cures | {
        "dispersion": (_WIDE, f"{_NARROW} {_MORE_SPREAD.get(family, _MISSING_TERM)}"),
        "zeros": (_FEW_ZEROS, f"There are too many zeros. {more_zeros}"),
    }


def overall_mean(problem: Regression, name: str) -> tuple[str, str]:
    """For a model whose mean of the column `name` is above that of the data, and below it."""
    cure = _MISSING_TERM
    if problem.family == "hurdle_lognormal":
        cure = "Try family='hurdle_gamma', which models the mean itself."
    elif (raw := problem.data.raw) is not None and raw.min() >= 0:
        family = "gamma" if raw.min() > 0 else "hurdle_gamma"
        cure = f"Try glm.fit of {name!r} itself with family={family!r}."
    high, low = (
        f"The model puts the mean of {name!r} too {side}, and with it the effects in those units. {cure}"
        for side in ("high", "low")
    )
    return high, low


def bend(problem: Regression, name: str | None) -> str:
    """For residuals that bend along an input or, given None, along the fitted value."""
    if name is None:
        link = ", or another link" if len(problem.response.links) > 1 else ""
        return f"The residuals bend with the fitted value. Look for a missing interaction{link}."
    data, typed = problem.data, _typed(name)
    smooth = next(
        (t for t in _terms(problem) if t.is_smooth and name in t.design.input_names), None
    )
    if problem.entry == "curve":
        cure = "Try a larger size, or another basis"
    elif smooth:
        cure = "Its smooth does not follow that: look for a step, or for an interaction with it"
    elif len(data.y) < FEW_VALUES * ROWS_FOR_A_TERM:
        cure = "With so few rows, try a transform of it, such as its log"
    elif data.held_inputs[name].nunique() <= FEW_VALUES:
        cure = f"Try C({typed}), which gives each of its values a mean"
    elif problem.family == "categorical" or not _takes_smooths(problem):
        cure = f"Try bs({typed}, df=5) or a transform of it"
    else:
        cure = f"Try s({typed}) or a transform of it"
    in_arrays = problem.entry != "curve" and not isinstance(data.design, FormulaDesign)
    return f"The residuals bend with {name!r}. {cure}{', in a formula' if in_arrays else ''}."


def unequal(problem: Regression, name: str | None) -> str:
    """For a spread that changes along an input or, given None, along the fitted value."""
    what = f"The spread changes with {'the fitted value' if name is None else repr(name)}."
    data = problem.data
    if problem.family == "ordinal":
        cure = "." if _terms(problem) else ": try family='categorical'."
        return f"{what} The odds may not be proportional{cure}"
    entry = "glm.fit with family='normal' and " if problem.family == "normal" else ""
    log = "the log of the response" if _can_take_log(problem) else ""
    if name is None:
        return f"{what} Try {f'{log}, or ' if log else ''}{entry}a formula for noise=."
    in_noise = {n for t in _terms(problem) if t.part == "noise" for n in t.written.keys}
    in_noise |= set(data.parts["noise"].input_names if "noise" in data.parts else ())
    if name in in_noise:
        return f"{what} The formula for noise= does not follow that: look for outliers, or a bend."
    column = data.held_inputs[name]
    # Without pooling, a level of one or two rows could be fitted exactly, with no noise at all.
    sizes = column.value_counts().loc[lambda counts: counts > 0]
    needs_pooling = column.dtype == "category" and (len(sizes) > FEW_VALUES or sizes.min() < 3)
    is_grouping = isinstance(data, GroupedRows) and name in data.keys
    terms = [data.part_formula("noise")] if "noise" in data.parts else []
    terms.append(f"(1 | {_typed(name)})" if is_grouping or needs_pooling else _typed(name))
    return f"{what} Try {entry}noise={'~ ' + ' + '.join(terms)!r}{f', or {log}' if log else ''}."


def serial(problem: Regression, order: Neighbours) -> str:
    """For residuals that are alike in rows that are neighbours in this order."""
    groupings = [term for term in _terms(problem) if not term.is_smooth]
    within = "" if order.subject is None else f" within each {order.subject!r}"
    along = "" if order.time is None else f" in the order of {order.time!r}"
    what = (
        f"Neighbouring rows{within}{along} have similar residuals, so the intervals are too narrow."
    )
    if order.subject is None:
        cures = []
        if problem.family == "normal" and not groupings:
            cures.append("If they are a series in time, try kalman.fit with regressors=.")
        if order.time is None and not groupings and problem.family != "categorical":
            cures.append("If they come in groups, add (1 | group).")
        return " ".join([what, *(cures or ["Look for a time or a place that they share."])])
    has_slopes = any(
        ":".join(term.written.keys) == order.subject and order.time in term.design.input_names
        for term in groupings
    )
    is_number = order.time is not None and problem.data.held_inputs[order.time].dtype != "category"
    if order.time is None or has_slopes or not is_number or problem.family == "categorical":
        return (
            f"{what} The model takes the noise to be independent. For a safer interval, reduce each "
            f"{order.subject!r} to one row, such as its change or its average."
        )
    subject = ":".join(map(_typed, order.subject.split(":")))
    return f"{what} Try ({_typed(order.time)} | {subject}), which gives each a slope of its own."


def _shapes(problem: Regression, skew: float) -> Cures:
    """For the skew and the tails of a continuous response."""
    family, y, is_plain = problem.family, problem.data.y, problem.data.raw is None
    values = np.unique(y)
    left = right = f"Try {'a' if is_plain else 'another'} transform of the response."
    heavy = "Look for errors in the data, or for a missing term."
    light = "Look for a missing factor."
    if family in ("normal", "student_t"):
        if family == "normal":
            heavy = "Look for errors in the data, or try glm.fit with family='student_t'."
        if is_plain and problem.data.offset is None:
            right = _for_right_skew(problem) or right
            if 0 < y.min() <= y.max() < 1:
                left = right = "Try glm.fit with family='beta'."
            elif set(values) <= {0, 1}:
                left = right = light = heavy = "Try glm.fit with family='bernoulli'."
            elif len(values) <= FEW_VALUES:
                light = left = "The response has few values: try glm.fit with family='ordinal'."
        elif not is_plain and problem.data.raw is not None and problem.data.raw.min() > 0:
            left = "The transform may be too strong. Try glm.fit of the response itself with family='gamma'."
    elif family in ("gamma", "hurdle_gamma"):
        lognormal = "linear.fit of the log of the response"
        right = f"Try {lognormal if family == 'gamma' else "family='hurdle_lognormal'"}."
        heavy = right if skew > 0 else heavy  # a lognormal's left tail is the lighter one
        left = _MISSING_TERM
    elif family == "hurdle_lognormal":
        left, right = "Try family='hurdle_gamma'.", heavy
    elif family == "beta":
        left = right = heavy
    return {
        "skew": (f"The residuals lean left. {left}", f"The residuals lean right. {right}"),
        "tails": (
            f"The residuals have light tails. {light}",
            f"The residuals have outliers or heavy tails. {heavy}",
        ),
    }


def _for_right_skew(problem: Regression) -> str:
    """A family for a response that cannot be negative, if this is one. Each models the mean itself,
    so that the effects keep their meaning; a lognormal's mean rests on its shape being right."""
    y = problem.data.y
    if y.min() < 0:
        return ""
    family = "gamma" if y.min() > 0 else "hurdle_gamma"
    if not (y % 1).any() and np.median(y[y > 0]) <= SMALL_COUNT:
        family = "negative_binomial"
    log = ", or the log of the response" if _can_take_log(problem) else ""
    return f"Try glm.fit with family={family!r}{log}."


def _can_take_log(problem: Regression) -> bool:
    data = problem.data
    is_plain = problem.response.link_name == "identity" and data.raw is None and data.offset is None
    return bool(is_plain and data.y.min() > 0)


def _has_default_prior(problem: Regression) -> bool:
    return isinstance(by_name(problem.prior)["coef"], priors.Whitened)


def _takes_smooths(problem: Regression) -> bool:
    """The priors of `select`, and those like them, are for a plain linear regression alone."""
    joint = (priors.GPrior, priors.ZellnerSiow, priors.Horseshoe)
    return not isinstance(by_name(problem.prior)["coef"], joint)


def _terms(problem: Regression) -> tuple[RandomDesign, ...]:
    """Its group terms and smooths."""
    return problem.data.random if isinstance(problem.data, GroupedRows) else ()


def _typed(name: str) -> str:
    return name if name.isidentifier() else f"`{name}`"
