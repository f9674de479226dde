"""Saving and restoring a fit's posterior and cached scores. A sampler's coordinates are not saved."""

from collections.abc import Mapping
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesmodels.engines.base import Posterior, Sampling
from bayesmodels.engines.diagnostics import Diagnostics
from bayesmodels.files import document
from bayesmodels.files.document import read, require, translated
from bayesmodels.problem import Description, Evidence, Optimum
from bayesmodels.scores.criteria import BestFit
from bayesmodels.scores.pointwise import PredictiveScore
from bayesmodels.scores.scorecard import Key, score_key


class _ScoreSchema(NamedTuple):
    """The class of a score in a file and in a fit, and the options that it is cached under."""

    saved: type[document.Part]
    restored: type
    options: tuple[str, ...] = ()


_SCORES = {
    "evidence": _ScoreSchema(document.SavedEvidence, Evidence, ("method", "target_se")),
    "loo": _ScoreSchema(document.SavedElpd, PredictiveScore, ("refits",)),
    "waic": _ScoreSchema(document.SavedElpd, PredictiveScore),
    "kfold": _ScoreSchema(document.SavedElpd, PredictiveScore, ("k", "refits", "groups")),
    "lfo": _ScoreSchema(document.SavedElpd, PredictiveScore, ("start", "refits", "horizon")),
    "map": _ScoreSchema(document.SavedOptimum, Optimum),
    "mle": _ScoreSchema(document.SavedOptimum, Optimum),
    "maximum_likelihood": _ScoreSchema(document.SavedBestFit, BestFit),
}
_FLAGS = ("assume_normalized", "target_stated")
"""The options that any score may have."""


def store_sampling(sampling: Sampling) -> document.SavedSampling:
    return document.SavedSampling(
        sampling.seed, sampling.salt, sampling.fixed_draws, sampling.chains, sampling.progressbar
    )


def restore_sampling(saved: document.SavedSampling) -> Sampling:
    checked = Sampling.checked(saved.draws, saved.chains, saved.random_seed, saved.progressbar)
    require(saved.salt < 2**63, "the seed is in range")
    return replace(checked, salt=saved.salt)


def store_posterior(posterior: Posterior) -> document.SavedPosterior:
    diagnostics = posterior.diagnostics
    convergence = {
        name: document.SavedConvergence(*rows) for name, rows in diagnostics.by_variable.items()
    }
    return document.SavedPosterior(
        posterior.method,
        posterior.kind,
        dict(posterior.chains),
        dict(posterior.stats),
        document.SavedDiagnostics(
            diagnostics.problems,
            diagnostics.notes,
            convergence,
            diagnostics.divergences,
            diagnostics.pareto_k,
        ),
        translated(posterior.evidence, document.SavedEvidence, document.SavedEvidence),
        posterior.from_draws,
    )


def restore_posterior(saved: document.SavedPosterior, description: Description) -> Posterior:
    """Restore a posterior, checking that its draws have the shapes that the model describes."""
    arrays = [*saved.draws.values(), *saved.sample_stats.values()]
    require(
        all(values.dtype.kind in "biuf" and values.ndim >= 2 for values in arrays),
        "draws are numbers",
    )
    sizes = {values.shape[:2] for values in saved.draws.values()}
    require(len(sizes) <= 1 and all(map(all, sizes)), "all variables have the same draws")
    require(saved.draws or not description.variables, "there are draws")
    for name, draws in saved.draws.items():
        require(name in description.variables, f"{name!r} is a variable of the model")
        dims, coords = description.variables[name], description.coords
        has_shape = draws.ndim == 2 + len(dims) and all(
            dim not in coords or len(coords[dim]) == length
            for dim, length in zip(dims, draws.shape[2:], strict=True)
        )
        require(has_shape, f"the draws of {name!r} have the model's shape")
    diagnostics, by_variable = saved.diagnostics, {}
    for name, values in diagnostics.convergence.items():
        by_variable[name] = np.array([values.r_hat, values.ess_bulk, values.ess_tail], dtype=float)
        if name in saved.draws:
            size = prod(saved.draws[name].shape[2:])
            require(by_variable[name].shape == (3, size), f"each element of {name!r} has an R-hat")
    return Posterior(
        saved.method,
        saved.kind,
        saved.draws,
        Diagnostics(
            diagnostics.problems,
            diagnostics.notes,
            by_variable,
            diagnostics.divergences,
            diagnostics.pareto_k,
        ),
        stats=saved.sample_stats,
        evidence=translated(saved.evidence, Evidence, document.SavedEvidence),
        from_draws=saved.from_draws,
    )


def store_scores(cache: Mapping[Key, Any]) -> list[document.SavedScore]:
    scores = []
    for (name, options), value in cache.items():
        saved = _SCORES[name].saved
        scores.append(document.SavedScore(name, dict(options), translated(value, saved, saved)))
    return scores


def restore_scores(scores: list[document.SavedScore]) -> dict[Key, Any]:
    cache = {}
    for score in scores:
        schema = _SCORES[score.name]
        allowed = {*schema.options, *_FLAGS}
        require(score.options.keys() <= allowed, f"{score.name} has these options")
        value = read(score.value, schema.saved)
        if isinstance(value, document.SavedElpd):
            require(value.pointwise.dtype == float, "terms are numbers")
        key = score_key(score.name, **score.options)
        cache[key] = translated(value, schema.restored, schema.saved)
    return cache


def store_sensitivity(cache: Mapping[Any, pd.DataFrame]) -> list[document.SavedSensitivity]:
    return [
        document.SavedSensitivity(list(factors), list(models), table)
        for (factors, models), table in cache.items()
    ]


def restore_sensitivity(saved: list[document.SavedSensitivity]) -> dict[Any, pd.DataFrame]:
    return {(tuple(entry.factors), tuple(entry.models)): entry.table for entry in saved}
