"""Predicting with several models at once."""

import inspect
from collections.abc import Mapping
from typing import Any

from bayesmodels.errors import ComparisonError, listing, suggest
from bayesmodels.results.base import BaseFit
from bayesmodels.results.prediction import Prediction, averaged, noted
from bayesmodels.scores.ranking import Ranking

WEIGHTS = {"probability": ("evidence", "probability"), "stacking": ("loo", "stacking_weight")}
"""For each kind of weight, the score that it comes from and its column."""
NEGLIGIBLE_WEIGHT = 1e-6
"""A model with less weight moves no printed digit of the mixture, so it does not predict."""
SCALES = ("model", "data")
"""A prediction is of the transformed response that was modelled, or in the data's units."""


def average(
    fits: Mapping[str, BaseFit],
    scores: Ranking,
    weights: str,
    new: object,
    options: Mapping[str, Any],
) -> Prediction:
    """Mix the fits' predictions by `weights`. The result carries the doubts about both."""
    shares = scores.columns[WEIGHTS[weights][1]]
    shares = shares[shares > NEGLIGIBLE_WEIGHT].sort_values(ascending=False)
    if shares.empty:
        raise ComparisonError(
            f"No model has a {weights} weight. {next(iter(scores.remarks.values()))}"
        )
    # The default looks at all the fits, so that the units do not hang on which have weight.
    options = {"scale": "data" if _differ_in_scale(fits) else "model", **options}
    if options["scale"] not in SCALES:
        raise ComparisonError(
            f"There is no scale {options['scale']!r}. {suggest(options['scale'], SCALES)}"
        )
    without_scale = {name: value for name, value in options.items() if name != "scale"}
    parts = [
        fits[name].predict(new, **(options if _is_transformed(fits[name]) else without_scale))
        for name in shares.index
    ]
    _require_one_scale(fits, dict(zip(shares.index, parts, strict=True)), options["scale"])
    problems = [problem for part in parts for problem in part.problems]
    problems += [scores.remarks[name] for name in shares.index if not scores.reliable[name]]
    mixture = averaged([part.predictive for part in parts], (shares / shares.sum()).to_numpy())
    note = f"An average over {listing(shares.index)}, by {weights}."
    mixture = noted(mixture, note, *(part.note for part in parts))
    return Prediction(mixture, parts[0].sampling, tuple(dict.fromkeys(problems)))


def _is_transformed(fit: BaseFit) -> bool:
    """Whether it models a function of the data, which its `predict` can undo."""
    takes_scale = "scale" in inspect.signature(fit.predict).parameters
    return takes_scale and fit.problem.observed.log_jacobian is not None


def _differ_in_scale(fits: Mapping[str, BaseFit]) -> bool:
    """Whether the fits model different functions of the response, such as `y` and `log(y)`."""
    return len({_is_transformed(fit) and fit.problem.observed.columns for fit in fits.values()}) > 1


def _require_one_scale(
    fits: Mapping[str, BaseFit], parts: Mapping[str, Prediction], units: str
) -> None:
    """Refuse to average predictions that are of different quantities, or for different rows."""

    def scale(name: str) -> tuple[object, int, int]:
        undone = units == "data" and _is_transformed(fits[name])
        transformed = fits[name].problem.observed.modelled is not None and not undone
        return transformed and parts[name].columns, len(parts[name].columns), len(parts[name])

    first, *others = parts
    for name in others:
        reordered = (
            set(parts[name].columns) == set(parts[first].columns)
            and parts[name].columns != parts[first].columns
        )
        if (
            scale(name) != scale(first)
            or reordered
            or not parts[name].index.equals(parts[first].index)
        ):
            raise ComparisonError(
                f"{first!r} predicts {listing(parts[first].columns)} and {name!r} predicts "
                f"{listing(parts[name].columns)}, on another scale or for other rows, so they "
                "cannot be averaged. Predict with each fit."
            )
