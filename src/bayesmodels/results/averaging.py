"""Predicting with several models at once."""

from collections.abc import Mapping
from typing import Any

from bayesmodels.errors import ComparisonError, listing
from bayesmodels.results.base import BaseFit
from bayesmodels.results.prediction import Prediction, averaged, noted
from bayesmodels.scores.ranking import Ranking

WEIGHTS = {"probability": ("evidence", "probability"), "stacking": ("loo", "stacking_weight")}
"""For each kind of weight: the score that it comes from, and its column."""
NEGLIGIBLE_WEIGHT = 1e-6


def average(
    fits: Mapping[str, BaseFit], scores: Ranking, weights: str, new: Any, options: Mapping[str, Any]
) -> Prediction:
    """The mixture of the fits' predictions. It carries the doubts about them and their weights."""
    shares = scores.columns[WEIGHTS[weights][1]]
    shares = shares[shares > NEGLIGIBLE_WEIGHT].sort_values(ascending=False)
    if shares.empty:
        raise ComparisonError(
            f"No model has a {weights} weight. {next(iter(scores.remarks.values()))}"
        )
    parts = [fits[name].predict(new, **options) for name in shares.index]
    _require_one_scale(fits, dict(zip(shares.index, parts, strict=True)))
    problems = [problem for part in parts for problem in part.problems]
    problems += [scores.remarks[name] for name in shares.index if not scores.reliable[name]]
    mixture = averaged([part.predictive for part in parts], (shares / shares.sum()).to_numpy())
    note = f"An average over {listing(shares.index)}, by {weights}."
    mixture = noted(mixture, note, *(part.note for part in parts))
    return Prediction(mixture, parts[0].sampling, tuple(dict.fromkeys(problems)))


def _require_one_scale(fits: Mapping[str, BaseFit], parts: Mapping[str, Prediction]) -> None:
    def scale(name: str) -> Any:
        transformed = fits[name].problem.observed.modelled is not None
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
