"""A fit's posterior and its kept scores in a file. A sampler's own coordinates are left out."""

import ast
import re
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

_ELPD = document.Elpd, PredictiveScore
# By a score's name in a file: what its key in `Fit.kept` starts with, its options, and its value.
_SCORES: dict[str, tuple[str, tuple[str, ...], tuple[Any, Any]]] = {
    "evidence": ("evidence", ("method", "target_se"), (document.Evidence, Evidence)),
    "loo": ("loo", ("refits",), _ELPD),
    "waic": ("waic", (), _ELPD),
    "kfold": ("kfold", ("k", "refits"), _ELPD),
    "lfo": ("lfo", ("start", "refits"), _ELPD),
    "map": ("map", (), (document.Optimum, Optimum)),
    "mle": ("mle", (), (document.Optimum, Optimum)),
    "maximum_likelihood": ("best fit", (), (document.BestFit, BestFit)),
}
_FLAGS = {"assume_normalized": "vouched", "target_stated": "asked"}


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


def store_scores(kept: Mapping[str, Any]) -> list[document.Score]:
    scores = []
    for key, value in kept.items():
        name = next(name for name, (start, *_) in _SCORES.items() if key.startswith(start))
        start, names, (part, _) = _SCORES[name]
        words = key.removeprefix(start).split()
        options = dict(zip(names, map(_option, words), strict=False))
        options |= {flag: True for flag, word in _FLAGS.items() if word in words}
        scores.append(document.Score(name, options, translated(value, part, part)))
    return scores


def restore_scores(scores: list[document.Score]) -> dict[str, Any]:
    kept = {}
    for score in scores:
        start, names, (part, kind) = _SCORES[score.name]
        options = score.options
        require(options.keys() <= {*names, *_FLAGS}, f"{score.name} has these options")
        words = [format(options[n], "g" * (n == "target_se")) for n in names if n in options]
        words += [word for flag, word in _FLAGS.items() if options.get(flag)]
        value = read(score.value, part)
        require(part is not document.Elpd or value.pointwise.dtype == float, "terms are numbers")
        kept[" ".join([start, *words])] = translated(value, kind, part)
    return kept


def store_sensitivity(kept: Mapping[str, pd.DataFrame]) -> list[document.Sensitivity]:
    return [
        document.Sensitivity(_factors_in(key), list(table.index.unique("model")), table)
        for key, table in kept.items()
    ]


def restore_sensitivity(saved: list[document.Sensitivity]) -> dict[str, Any]:
    return {f"sensitivity {each.factors} {each.models}": each.table for each in saved}


def _factors_in(key: str) -> list[Any]:
    return [_option(word) for word in re.findall(r"(?<![\w.])\d[\d.e+-]*", key.partition("]")[0])]


def _option(word: str) -> Any:
    try:
        return ast.literal_eval(word)
    except (ValueError, SyntaxError):
        return float(word) if word == "inf" else word
