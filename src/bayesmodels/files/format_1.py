"""Migration of a file of format 1, which held release 0.1's own objects, to a document of format 2.

The old objects are read as plain data. Their tags and field names are known only to
the `format_1` modules.
"""

import re
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.files.document import require
from bayesmodels.files.format_1_models import fields, model, value
from bayesmodels.files.values import Named

_SCORES = {
    "evidence": ("method", "target_se"),
    "loo": ("refits",),
    "waic": (),
    "kfold": ("k",),
    "lfo": ("start", "refits"),
    "map": (),
    "mle": (),
    "maximum_likelihood": (),
}
"""Each score's options, in the order in which format 1 wrote their values after its name."""


def migrate(root: Named) -> dict[str, Any]:
    """Convert the decoded contents of a file of format 1 to a document, as plain values."""
    results: list[dict[str, Any]] = []
    places: dict[Hashable, int] = {}

    def once(key: Hashable, make: Callable[..., dict[str, Any]], *arguments: Any) -> int:
        """Append a result unless it is there already, and return its position."""
        if key not in places:
            results.append(make(*arguments))
            places[key] = len(results) - 1
        return places[key]

    def comparison(old: dict[str, Any]) -> dict[str, Any]:
        return {
            "kind": "comparison",
            "fits": {name: add(fit) for name, fit in old["fits"].items()},
            "sensitivity": [_sensitivity(key, table) for key, table in old["kept"].items()],
        } | {name: old[name] for name in ("by", "prior", "failures", "doubts", "note", "swept")}

    def add(result: Named) -> int:
        old = fields(result)
        if result.name == "comparison":
            return once(id(result), comparison, old)
        require(result.name.endswith("fit"), "it holds a fit or a comparison")
        fit = once((id(old["problem"]), id(old["posterior"]), id(old["kept"])), _fit, old)
        if old["weighed"] is None:
            return fit
        return once(
            id(result), dict, {"kind": "choice", "fit": fit, "candidates": add(old["weighed"])}
        )

    add(root)
    return {"results": results}


def _fit(old: dict[str, Any]) -> dict[str, Any]:
    sampling, posterior = fields(old["sampling"]), fields(old["posterior"])
    diagnostics = fields(posterior["diagnostics"])
    convergence = {
        name: dict(zip(("r_hat", "ess_bulk", "ess_tail"), rows, strict=True))
        for name, rows in diagnostics["by_variable"].items()
    }
    return {
        "kind": "fit",
        "model": model(old["problem"]),
        "method": value(old["engine"]),
        "sampling": {
            "random_seed": sampling["seed"],
            "salt": 0,
            "draws": sampling["fixed_draws"],
            "chains": sampling["chains"],
            "progressbar": sampling["progressbar"],
        },
        "posterior": {
            "method": posterior["method"],
            "kind": posterior["kind"],
            "draws": posterior["chains"],
            "sample_stats": posterior["stats"],
            "diagnostics": {"convergence": convergence}
            | {
                name: diagnostics[name] for name in ("problems", "notes", "divergences", "pareto_k")
            },
            "evidence": posterior["evidence"] and _figures(posterior["evidence"]),
            "from_draws": ["population_mean"]
            if old["problem"].name == "beta_bernoulli_groups"
            else [],
        },
        "scores": [_score(key, score) for key, score in old["kept"].items()],
    }


def _score(key: str, score: Named) -> dict[str, Any]:
    """Convert a cached score, whose key was its name and its options' values, between spaces."""
    name, *words = key.replace("best fit", "maximum_likelihood").split()
    options = dict(zip(_SCORES[name], map(_option, words), strict=False))
    vouched = {"assume_normalized": True} if "vouched" in words else {}
    return {"name": name, "options": options | vouched, "value": _figures(score)}


def _figures(score: Named) -> dict[str, Any]:
    """Return a score's fields, turning any array without axes into a number."""
    return {
        name: item.item() if isinstance(item, np.ndarray) else item
        for name, item in fields(score).items()
    }


def _sensitivity(key: str, table: pd.DataFrame) -> Mapping[str, Any]:
    """Convert a cached table of sensitivity, whose key began with the list of its factors."""
    factors = re.findall(r"(?<![\w.])\d[\d.e+-]*", key.partition("]")[0])
    models = list(table.index.unique("model"))
    return {"factors": list(map(_option, factors)), "models": models, "table": table}


def _option(word: str) -> int | float | str | None:
    if word[0].isdigit() or word == "inf":
        return int(word) if word.isdigit() else float(word)
    return None if word == "None" else word
