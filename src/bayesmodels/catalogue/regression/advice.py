"""Which checks a family of regression has, and what to try when one fails."""

from collections.abc import Mapping

from bayesmodels.catalogue.regression.problem import Regression
from bayesmodels.data.design import FormulaDesign

type Cures = Mapping[str, tuple[str, str]]
"""For each check, the advice when its statistic is too low, and when it is too high."""

SERIAL = (
    "Neighbouring rows have similar residuals, so the intervals are too narrow. If the rows are in "
    "order of time, try kalman.fit with regressors=; if they come in groups, add (1 | group)."
)
_PRIOR = "The prior holds the fit away from the data, or a term is missing. Try the default prior."
_NARROW = "The response varies more than the model allows, so the intervals are too narrow."
_WIDE = "The response varies less than the model says, so the intervals are too wide."
_FEW_ZEROS = "There are too few zeros. If rows with none were left out, put them back."
_MORE_SPREAD = {
    "poisson": "Try family='negative_binomial'.",
    "zero_inflated_poisson": "Try family='zero_inflated_negative_binomial'.",
    "binomial": "Look for a missing term, or fit the shares with family='beta'.",
    "negative_binomial": "Look for outliers, or try a formula for noise=.",
    "zero_inflated_negative_binomial": "Look for outliers, or try a formula for noise=.",
}
_MORE_ZEROS = {
    "poisson": "Try family='negative_binomial' or 'zero_inflated_poisson'.",
    "negative_binomial": "Try family='zero_inflated_negative_binomial'.",
    "binomial": "Look for a term that marks the rows where nothing can succeed.",
}
_HAS_NOISE = ("negative_binomial", "zero_inflated_negative_binomial", "ordinal")


def for_family(problem: Regression) -> Cures:
    family, cures = problem.family, {"level": (_PRIOR, _PRIOR)}
    if not problem.response.discrete or family in _HAS_NOISE:
        cures["unequal noise"] = ("", "")  # its advice depends on the input
    if not problem.response.discrete:
        spread = f"{_WIDE} Look for outliers, and check the prior.", f"{_NARROW} Check the prior."
        return cures | {"dispersion": spread, **_shapes(problem)}
    data = problem.data
    if (
        data.coding is not None
        or data.levels
        or (data.trials is not None and data.trials.max() < 2)
    ):
        return cures
    return cures | {
        "dispersion": (_WIDE, f"{_NARROW} {_MORE_SPREAD.get(family, 'Look for a missing term.')}"),
        "zeros": (_FEW_ZEROS, f"There are too many zeros. {_MORE_ZEROS.get(family, _PRIOR)}"),
    }


def bend(problem: Regression, name: str | None) -> str:
    if name is None:
        return (
            "The residuals bend with the fitted value. Try an interaction, a transform of the "
            "response, or another link."
        )
    smooth = "bs({}, df=5)" if problem.family == "categorical" else "s({})"
    cure = f"Try {smooth.format(_typed(name))} or a transform of it"
    if problem.entry == "curve":
        cure = "Try a larger size, or basis='spline'"
    elif not isinstance(problem.data.design, FormulaDesign):
        cure += ", in a formula"
    return f"The residuals bend with {name!r}. {cure}."


def unequal(problem: Regression, name: str | None) -> str:
    what = f"The spread changes with {'the fitted value' if name is None else repr(name)}."
    if problem.family == "ordinal":
        return f"{what} The odds may not be proportional: try family='categorical'."
    noise = "a formula for noise=" if name is None else f"noise={f'~ {_typed(name)}'!r}"
    if problem.family != "normal":
        return f"{what} Try {noise}."
    return f"{what} Try glm.fit with family='normal' and {noise}{_or_log(problem)}."


def _shapes(problem: Regression) -> Cures:
    family, y = problem.family, problem.data.y
    left = right = "Try a transform of the response."
    heavy = "Look for errors in the data, or for a missing term."
    if family in ("normal", "student_t"):
        if problem.data.raw is None and y.min() >= 0:
            kind = "gamma" if y.min() > 0 else "hurdle_lognormal"
            kind = "negative_binomial" if (y % 1 == 0).all() else kind
            right = f"Try glm.fit with family={kind!r}{_or_log(problem)}."
        if problem.data.raw is None and 0 < y.min() <= y.max() < 1:
            left = right = "Try glm.fit with family='beta'."
        if family == "normal":
            heavy = "Look for errors in the data, or try glm.fit with family='student_t'."
    elif family == "gamma":
        right = heavy = "Try linear.fit of the response's log."
    elif family == "hurdle_gamma":
        right = heavy = "Try family='hurdle_lognormal'."
    elif family == "hurdle_lognormal":
        left = "Try family='hurdle_gamma'."
    light = "Look for a missing factor or, if the response has few values, try family='ordinal'."
    if set(y[:1000]) <= {0, 1}:
        left = right = light = heavy = "Try glm.fit with family='bernoulli'."
    return {
        "skew": (f"The residuals lean left. {left}", f"The residuals lean right. {right}"),
        "tails": (
            f"The residuals have light tails. {light}",
            f"The residuals have outliers or heavy tails. {heavy}",
        ),
    }


def _or_log(problem: Regression) -> str:
    can = problem.data.raw is None and problem.data.y.min() > 0
    return ", or the log of the response" * bool(can)


def _typed(name: str) -> str:
    return name if name.isidentifier() else f"`{name}`"
