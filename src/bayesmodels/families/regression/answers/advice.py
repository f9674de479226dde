"""Which checks a regression has, and what to try when one fails.

Advice is written for the fit in hand. It never names what the model already has, nor a model that
these data would be refused by.
"""

from collections.abc import Mapping

import numpy as np

from bayesmodels import priors
from bayesmodels.data.formulas.design import FormulaDesign
from bayesmodels.data.formulas.random_designs import RandomDesign
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.errors import listing
from bayesmodels.families.regression.answers.neighbours import Neighbours
from bayesmodels.families.regression.problem import Regression
from bayesmodels.families.regression.stalls import levels_without_spread
from bayesmodels.families.regression.structure import by_name

type Cures = Mapping[str, tuple[str, str]]
"""The advice for each check: for a statistic that is too low, and for one that is too high."""

FEW_VALUES = 10
"""A response with no more values than this may be a rating, and an input is best taken by level."""
ROWS_FOR_A_TERM = 3
"""With fewer rows for each term that it adds, a more flexible model would only follow the noise."""
HEAP_SHARE = 0.05
HEAP_RATIO = 3
"""A limit is heaped if it has that share of the rows, and so many times those of any inner value."""
SMALL_COUNT = 30
"""Whole numbers whose median is larger are amounts that were rounded, as far as a model cares."""

_FEW_ZEROS = "If rows with none were left out, put them back."
_MISSING_TERM = "Look for a missing term."
_MORE_SPREAD = {
    "poisson": "Try family='negative_binomial'.",
    "zero_inflated_poisson": "Try family='zero_inflated_negative_binomial'.",
    "hurdle_poisson": "Try family='hurdle_negative_binomial'.",
    "hurdle_negative_binomial": "Look for outliers, or for an input that the spread changes with.",
    "binomial": "Look for a missing term, or number the rows and give each a group effect.",
    "negative_binomial": "Look for outliers, or for an input that the spread changes with.",
    "zero_inflated_negative_binomial": "Look for outliers, or for an input that the spread changes with.",
}
_MORE_ZEROS = {
    "poisson": "Try family='negative_binomial' or 'zero_inflated_poisson'.",
    "negative_binomial": "Try family='zero_inflated_negative_binomial'.",
}
_DISCRETE_WITH_SPREAD = (
    "negative_binomial",
    "zero_inflated_negative_binomial",
    "hurdle_negative_binomial",
    "ordinal",
)
_FOR_TIMES = {
    "spline": "The times have a shape that the model misses. Look for errors in them, or for a missing term.",
    "weibull": "The times have another shape than a Weibull's. Try family='spline'.",
    "lognormal": "The times have another shape than a log-normal's. Try family='spline'.",
}


def for_family(problem: Regression, skew: float) -> Cures:
    """Return the advice for each check that the family has. `skew` is that of the residuals."""
    family, data = problem.family, problem.data
    prior = "" if _prior_follows_the_data(problem) else " Try the default prior."
    level = f"The model's values of {data.response!r} are off on average. {_MISSING_TERM}{prior}"
    narrow = (
        f"{data.response!r} varies more than the model allows, so the intervals are too narrow."
    )
    wide = f"{data.response!r} varies less than the model says, so the intervals are too wide."
    cures = {"level": (level, level)}
    if family in _FOR_TIMES:
        return cures | dict.fromkeys(("dispersion", "skew", "tails"), (_FOR_TIMES[family],) * 2)
    if not problem.response.discrete or family in _DISCRETE_WITH_SPREAD:
        cures["unequal noise"] = ("", "")  # its advice depends on the input
    if not problem.response.discrete:
        spread = f"{wide} Look for outliers.{prior}", f"{narrow} Look for outliers.{prior}"
        return cures | {"dispersion": spread, **_skew_and_tails(problem, skew)}
    if (
        data.coding is not None
        or data.levels
        or (data.trials is not None and data.trials.max() < 2)
    ):
        return cures
    few_zeros = f"{data.response!r} has too few zeros for the model. {_FEW_ZEROS}"
    if family.endswith(("poisson", "negative_binomial")) and not family.startswith("hurdle"):
        few_zeros += f" Otherwise try family='hurdle_{family.removeprefix('zero_inflated_')}'."
    more_zeros = _MORE_ZEROS.get(family, "Look for a term that marks the rows that must be zero.")
    return cures | {
        "dispersion": (wide, f"{narrow} {_MORE_SPREAD.get(family, _MISSING_TERM)}"),
        "zeros": (few_zeros, f"{data.response!r} has too many zeros for the model. {more_zeros}"),
    }


def overall_mean(problem: Regression, name: str) -> tuple[str, str]:
    """Advise a model whose mean of the column `name` is above the data's, and one whose is below."""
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
    """Advise on residuals that bend along an input or, given None, along the fitted value."""
    if name is None:
        link = ", or another link" if len(problem.response.links) > 1 else ""
        inputs = problem.data.input_names
        among = f" among {listing(inputs)}" if len(inputs) > 1 else ""
        return (
            f"The model misses a bend in {problem.data.response!r}, between its low and its high "
            f"predictions. Look for a missing interaction{among}{link}."
        )
    data, typed = problem.data, _in_formula(name)
    smooth = next(
        (
            term
            for term in _random_terms(problem)
            if term.is_smooth and name in term.design.input_names
        ),
        None,
    )
    if problem.entry == "curve":
        cure = "Try a larger size, or another basis"
    elif smooth:
        cure = "Its smooth does not follow that: look for a step, or for an interaction with it"
    elif len(data.y) < FEW_VALUES * ROWS_FOR_A_TERM:
        cure = "With so few rows, try a transform of it, such as its log"
    elif data.held_inputs[name].nunique() <= FEW_VALUES:
        cure = f"Try C({typed}), which gives each of its values a mean"
    elif problem.family == "categorical" or not _takes_random_terms(problem):
        cure = f"Try bs({typed}, df=5) or a transform of it"
    else:
        cure = f"Try s({typed}) or a transform of it"
    in_arrays = problem.entry != "curve" and not isinstance(data.design, FormulaDesign)
    symptom = f"The model misses a bend in how {data.response!r} changes with {name!r}."
    return f"{symptom} {cure}{', in a formula' if in_arrays else ''}."


def unequal(problem: Regression, name: str | None, rises: bool = True) -> str:
    """Advise on a spread that changes along an input or, given None, along the fitted value.

    Without `rises`, the spread falls along it or is largest in its middle. A log cannot mend that
    along the fitted value, since it only shrinks the spread of the larger responses.
    """
    data, cause = problem.data, "its expected value" if name is None else repr(name)
    symptom = (
        f"The spread of {data.response!r} changes with {cause}, which the model does not allow for."
    )
    if problem.family == "ordinal":
        cure = "." if _random_terms(problem) else ": try family='categorical'."
        return f"{symptom} Check whether the odds are proportional{cure}"
    if not problem.independent:
        return f"{symptom} ar1() takes one sigma for all rows, so try a transform of the response."
    entry = "glm.fit with family='normal' and " if problem.family == "normal" else ""
    log = "the log of the response" if _can_take_log(problem) else ""
    if name is None:
        log_first = f"{log}, or " if log and rises else ""
        return f"{symptom} Try {log_first}{entry}a formula for noise=."
    in_noise = {
        key for term in _random_terms(problem) if term.part == "noise" for key in term.written.keys
    }
    in_noise |= set(data.parts["noise"].input_names if "noise" in data.parts else ())
    if name in in_noise:
        return (
            f"{symptom} The formula for noise= does not follow that: look for outliers, or a bend."
        )
    column, or_log = data.held_inputs[name], f", or {log}" if log else ""
    is_grouping = isinstance(data, GroupedRows) and name in data.keys
    if column.dtype == "category" and not problem.response.discrete:
        # A group's mean is pooled, so it takes a few equal values before its noise can vanish.
        flat = levels_without_spread(data.y, column)
        if len(flat := flat[flat >= (ROWS_FOR_A_TERM if is_grouping else 1)]):
            return (
                f"{symptom} The response has only one value in {listing(flat.index)}, which leaves no "
                f"spread to learn there. Try merging or dropping such levels{or_log}."
            )
    # Without pooling, a level of one or two rows could be fitted exactly, with no noise at all.
    sizes = column.value_counts().loc[lambda counts: counts > 0]
    needs_pooling = column.dtype == "category" and (
        len(sizes) > FEW_VALUES or sizes.min() < ROWS_FOR_A_TERM
    )
    terms = [data.part_formula("noise")] if "noise" in data.parts else []
    terms.append(
        f"(1 | {_in_formula(name)})" if is_grouping or needs_pooling else _in_formula(name)
    )
    formula = "~ " + " + ".join(terms)
    return f"{symptom} Try {entry}noise={formula!r}{or_log}."


def serial(problem: Regression, order: Neighbours) -> str:
    """Advise on residuals that are alike in rows that are neighbours in this order."""
    groupings = [term for term in _random_terms(problem) if not term.is_smooth]
    within = "" if order.subject is None else f" within each {order.subject!r}"
    along = "" if order.time is None else f" in the order of {order.time!r}"
    symptom = (
        f"Neighbouring rows{within}{along} are more alike than the model allows, so the intervals are "
        "too narrow."
    )
    if not problem.independent:
        return f"{symptom} The errors do not follow ar1(): look for a trend, a cycle or a missing term."
    serial_errors = _serial_errors(problem, order)
    if order.subject is None:
        cures = [serial_errors] if serial_errors else []
        if order.time is None and not groupings and problem.family != "categorical":
            cures.append(f"If they come in groups, add (1 | group){_call_for_groups(problem)}.")
        return " ".join([symptom, *(cures or ["Look for a time or a place that they share."])])
    has_slopes = any(
        ":".join(term.written.keys) == order.subject and order.time in term.design.input_names
        for term in groupings
    )
    is_number = order.time is not None and problem.data.held_inputs[order.time].dtype != "category"
    if order.time is None or has_slopes or not is_number or problem.family == "categorical":
        return (
            f"{symptom} {serial_errors}"
            if serial_errors
            else (
                f"{symptom} The model takes the noise to be independent. For a safer interval, reduce each "
                f"{order.subject!r} to one row, such as its change or its average."
            )
        )
    subject = ":".join(map(_in_formula, order.subject.split(":")))
    term = f"({_in_formula(order.time)} | {subject})"
    slopes = f"To give each a slope of its own, try {term}{_call_for_groups(problem)}."
    return " ".join(filter(None, (symptom, serial_errors, slopes)))


def _serial_errors(problem: Regression, order: Neighbours) -> str:
    """Advise the term ar1() that fits this order, or return "" if the model could not take it."""
    data, keys = problem.data, order.subject.split(":") if order.subject else []
    if problem.family != "normal" or data.parts or not isinstance(data.design, FormulaDesign):
        return ""
    within = f" | {':'.join(map(_in_formula, keys))}" if keys else ""
    if order.time is None:
        return (
            f"If they are in order of time, put their times or places in a column t, and add "
            f"ar1(t{within}){_call_for_groups(problem)}."
        )
    if not {*keys} <= {*data.input_names} or data.held_inputs.duplicated([*keys, order.time]).any():
        return ""
    return (
        f"To allow for that, add ar1({_in_formula(order.time)}{within}){_call_for_groups(problem)}."
    )


def _skew_and_tails(problem: Regression, skew: float) -> Cures:
    """Return the advice on the skew and the tails of a continuous response."""
    family, y, is_untransformed = problem.family, problem.data.y, problem.data.raw is None
    values = np.unique(y)
    if_left = if_right = f"Try {'a' if is_untransformed else 'another'} transform of the response."
    if_heavy = "Look for errors in the data, or for a missing term."
    if_light = "Look for a missing factor."
    if family in ("normal", "student_t"):
        if family == "normal":
            if_heavy = "Look for errors in the data, or try glm.fit with family='student_t'."
        if is_untransformed and problem.data.offset is None:
            if_right = _for_right_skew(problem) or if_right
            if 0 < y.min() <= y.max() < 1:
                if_left = if_right = "Try glm.fit with family='beta'."
            elif set(values) <= {0, 1}:
                if_left = if_right = if_light = if_heavy = "Try glm.fit with family='bernoulli'."
            elif len(values) <= FEW_VALUES:
                if_light = if_left = "Try glm.fit with family='ordinal', as it has few values."
        elif not is_untransformed and problem.data.raw is not None and problem.data.raw.min() > 0:
            if_left = (
                "Try glm.fit of the response itself with family='gamma', as the transform may be "
                "too strong."
            )
    elif family in ("gamma", "hurdle_gamma"):
        lognormal = "linear.fit of the log of the response"
        if_right = f"Try {lognormal}." if family == "gamma" else "Try family='hurdle_lognormal'."
        if_heavy = if_right if skew > 0 else if_heavy  # a lognormal's left tail is the lighter one
        if_left = _MISSING_TERM
    elif family == "hurdle_lognormal":
        if_left, if_right = "Try family='hurdle_gamma'.", if_heavy
    elif family in ("beta", "known_errors"):
        if_left = if_right = if_heavy
    if family == "normal" and problem.independent and len(values) > FEW_VALUES:
        if censoring := _for_heaps_at_the_ends(problem):
            if_left, if_right, if_light = (
                f"{cure} {censoring}" for cure in (if_left, if_right, if_light)
            )
    name, expected = repr(problem.data.response), "what the model expects"
    return {
        "skew": (
            f"{name} falls far below {expected} more often than it should. {if_left}",
            f"{name} rises far above {expected} more often than it should. {if_right}",
        ),
        "tails": (
            f"{name} has fewer extreme values than the model expects. {if_light}",
            f"{name} has more outliers than the model expects. {if_heavy}",
        ),
    }


def _for_heaps_at_the_ends(problem: Regression) -> str:
    """Advise a censored response if many rows share its least or its greatest value, or return ""."""
    y = problem.data.y if problem.data.raw is None else problem.data.raw
    values, counts = np.unique(y, return_counts=True)
    least = max(HEAP_SHARE * len(y), HEAP_RATIO * np.max(counts[1:-1]))
    ends = [f"{values[end]:.12g}" if counts[end] >= least else "None" for end in (0, -1)]
    if ends == ["None", "None"] or problem.data.offset is not None:
        return ""
    return f"If the many values at its limit are censored, try linear.fit with bounds=({', '.join(ends)})."


def _for_right_skew(problem: Regression) -> str:
    """Advise a family for a response that is never negative, or return "" for any other.

    Each of these families models the mean itself, so that the effects keep their meaning. A
    lognormal's mean rests on its shape being right.
    """
    y = problem.data.y
    if y.min() < 0:
        return ""
    family = "gamma" if y.min() > 0 else "hurdle_gamma"
    if not (y % 1).any() and np.median(y[y > 0]) <= SMALL_COUNT:
        family = "negative_binomial"
    log = ", or the log of the response" if _can_take_log(problem) else ""
    return f"Try glm.fit with family={family!r}{log}."


def _can_take_log(problem: Regression) -> bool:
    """Return whether the response is positive, and is modelled with no transform, link or offset."""
    data = problem.data
    is_plain = problem.response.link_name == "identity" and data.raw is None and data.offset is None
    return bool(is_plain and data.y.min() > 0)


def _prior_of_coef(problem: Regression) -> object:
    """Return the prior of `coef` as the fit shows it. A horseshoe is not in `problem.prior`."""
    return by_name(problem.description.prior)["coef"]


def _prior_follows_the_data(problem: Regression) -> bool:
    """Return whether the prior is the default of `linear` and `glm`, of `curve` or of `select`."""
    defaults = (priors.Whitened, priors.Standardized, priors.ZellnerSiow)
    return isinstance(_prior_of_coef(problem), defaults)


def _takes_random_terms(problem: Regression) -> bool:
    """Return whether the fit's call allows s(x) and (1 | g).

    `curve` does not, and nor do the horseshoe and the g-priors, which `linear.select` always has.
    """
    joint = (priors.GPrior, priors.ZellnerSiow, priors.Horseshoe)
    return problem.entry != "curve" and not isinstance(_prior_of_coef(problem), joint)


def _call_for_groups(problem: Regression) -> str:
    """Name the call that takes a group term, or return "" if the fit's own call does."""
    return "" if _takes_random_terms(problem) else " in linear.fit, with its default prior"


def _random_terms(problem: Regression) -> tuple[RandomDesign, ...]:
    """Return the model's group terms and smooths."""
    return problem.data.random if isinstance(problem.data, GroupedRows) else ()


def _in_formula(name: str) -> str:
    """Write a column's name as a formula needs it, in backticks unless it is an identifier."""
    return name if name.isidentifier() else f"`{name}`"
