"""A fit's posterior and its cached scores in a file. A sampler's own coordinates are left out."""

from collections.abc import Mapping
from dataclasses import replace
from math import prod
from typing import Any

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

_ELPD = document.Elpd, PredictiveScore
# By a score's name: its options, and its value in a file and in a fit.
_SCORES: dict[str, tuple[tuple[str, ...], tuple[Any, Any]]] = {
    "evidence": (("method", "target_se"), (document.Evidence, Evidence)),
    "loo": (("refits",), _ELPD),
    "waic": ((), _ELPD),
    "kfold": (("k", "refits", "groups"), _ELPD),
    "lfo": (("start", "refits", "horizon"), _ELPD),
    "map": ((), (document.Optimum, Optimum)),
    "mle": ((), (document.Optimum, Optimum)),
    "maximum_likelihood": ((), (document.BestFit, BestFit)),
}
_FLAGS = ("assume_normalized", "target_stated")


def store_sampling(sampling: Sampling) -> document.Sampling:
    return document.Sampling(
        sampling.seed, sampling.salt, sampling.fixed_draws, sampling.chains, sampling.progressbar
    )


def restore_sampling(saved: document.Sampling) -> Sampling:
    checked = Sampling.checked(saved.draws, saved.chains, saved.random_seed, saved.progressbar)
    require(saved.salt < 2**63, "the seed is in range")
    return replace(checked, salt=saved.salt)


def store_posterior(posterior: Posterior) -> document.Posterior:
    found = posterior.diagnostics
    convergence = {name: document.Convergence(*rows) for name, rows in found.by_variable.items()}
    return document.Posterior(
        posterior.method,
        posterior.kind,
        dict(posterior.chains),
        dict(posterior.stats),
        document.Diagnostics(
            found.problems, found.notes, convergence, found.divergences, found.pareto_k
        ),
        translated(posterior.evidence, document.Evidence, document.Evidence),
        posterior.from_draws,
    )


def restore_posterior(saved: document.Posterior, description: Description) -> Posterior:
    every = [*saved.draws.values(), *saved.sample_stats.values()]
    require(
        all(each.dtype.kind in "biuf" and each.ndim >= 2 for each in every), "draws are numbers"
    )
    sizes = {each.shape[:2] for each in saved.draws.values()}
    require(len(sizes) <= 1 and all(map(all, sizes)), "all variables have the same draws")
    require(saved.draws or not description.variables, "there are draws")
    for name, draws in saved.draws.items():
        require(name in description.variables, f"{name!r} is a variable of the model")
        dims, coords = description.variables[name], description.coords
        fits = draws.ndim == 2 + len(dims) and all(
            dim not in coords or len(coords[dim]) == length
            for dim, length in zip(dims, draws.shape[2:], strict=True)
        )
        require(fits, f"the draws of {name!r} have the model's shape")
    found, by_variable = saved.diagnostics, {}
    for name, each in found.convergence.items():
        by_variable[name] = np.array([each.r_hat, each.ess_bulk, each.ess_tail], dtype=float)
        if name in saved.draws:
            size = prod(saved.draws[name].shape[2:])
            require(by_variable[name].shape == (3, size), f"each element of {name!r} has an R-hat")
    return Posterior(
        saved.method,
        saved.kind,
        saved.draws,
        Diagnostics(found.problems, found.notes, by_variable, found.divergences, found.pareto_k),
        stats=saved.sample_stats,
        evidence=translated(saved.evidence, Evidence, document.Evidence),
        from_draws=saved.from_draws,
    )


def store_scores(cache: Mapping[Key, Any]) -> list[document.Score]:
    return [
        document.Score(name, dict(options), translated(value, part, part))
        for (name, options), value in cache.items()
        for part, _ in [_SCORES[name][1]]
    ]


def restore_scores(scores: list[document.Score]) -> dict[Key, Any]:
    cache = {}
    for score in scores:
        names, (part, kind) = _SCORES[score.name]
        require(score.options.keys() <= {*names, *_FLAGS}, f"{score.name} has these options")
        value = read(score.value, part)
        require(part is not document.Elpd or value.pointwise.dtype == float, "terms are numbers")
        cache[score_key(score.name, **score.options)] = translated(value, kind, part)
    return cache


def store_sensitivity(cache: Mapping[Any, pd.DataFrame]) -> list[document.Sensitivity]:
    return [
        document.Sensitivity(list(factors), list(models), table)
        for (factors, models), table in cache.items()
    ]


def restore_sensitivity(saved: list[document.Sensitivity]) -> dict[Any, pd.DataFrame]:
    return {(tuple(each.factors), tuple(each.models)): each.table for each in saved}
