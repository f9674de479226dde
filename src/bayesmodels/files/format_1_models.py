"""Migration of each problem of format 1 to its entry's options, data and prior in format 2."""

from collections.abc import Callable
from typing import Any

from bayesmodels.files.document import require
from bayesmodels.files.format_1_formulas import restated
from bayesmodels.files.values import Named

_PUBLIC = {
    "table": "Table",
    "description": "Description",
    "observed": "Observed",
    "evidence": "Evidence",
    "kalman_system": "System",
    **{
        name: name
        for name in (
            *("Normal", "StudentT", "HalfNormal", "HalfCauchy", "LogNormal", "Gamma", "Beta"),
            *("Exponential", "Flat", "PowerLaw", "RootInverseGamma", "Dirichlet", "NormalGamma"),
            *("Ridge", "Standardized", "NormalInverseWishart", "LearnedNormalInverseWishart"),
            *("LowRank", "Exact", "Gibbs", "NUTS", "ADVI", "Laplace", "MAP", "MLE", "Metropolis"),
            *("SMC", "Grid"),
        )
    },
}
"""The tag of each public class in format 1, with the name by which format 2 knows it."""
_BASES = {"polynomials": "polynomial", "bumps": "rbf", "splines": "spline"}

type Fields = dict[str, Any]


def fields(old: Any) -> Fields:
    """Return the fields of an old object, refusing a file that has something else in its place."""
    require(isinstance(old, Named), "each part of a fit is there")
    return old.fields


def value(old: Any) -> Any:
    """Convert a prior, a method or a user's record. A tag that is not public is a user's."""
    if isinstance(old, Named):
        return Named(_PUBLIC.get(old.name, old.name), value(old.fields), old.name in _PUBLIC)
    if isinstance(old, dict):
        return {key: value(item) for key, item in old.items()}
    return type(old)(map(value, old)) if type(old) in (list, tuple) else old


def model(problem: Named) -> Fields:
    """Convert an old problem to the fields of a `SavedModel`."""
    old = fields(problem)
    if problem.name not in _MODELS:
        return {"entry": "extend", "options": None, "data": value(problem), "prior": None}
    options, data = _MODELS[problem.name](old)
    prior = fields(old["description"])["prior"] if problem.name == "pymc" else old["prior"]
    entry = problem.name.removesuffix("_groups")
    return {"entry": entry, "options": options, "data": data, "prior": value(prior)}


def _pick(old: Fields, *names: str) -> Fields:
    return {name: old[name] for name in names}


def _columns(table: Named) -> Fields:
    return {"names": fields(table)["columns"], "named": fields(table)["named"], "numbered": False}


def _table(table: Named) -> Fields:
    return {"columns": _columns(table)} | _pick(fields(table), "index", "values")


def _regression(data: Named) -> Fields:
    old = fields(data)
    design, notes = fields(old["design"]), old["notes"]
    if old["design"].name == "array_design":
        columns = _columns(design["layout"])
        design = {"kind": "arrays", "columns": columns, "intercept": design["intercept"]}
    else:
        design, note = restated(
            design["formula"], design["columns"], design["training"], old["matrix"]
        )
        notes = (*notes, note) if note else notes
    return _pick(old, "matrix", "index", "response", "y", "log_jacobian", "offset") | {
        "design": design,
        "untransformed": old["raw"],
        "outcome": old["coding"] and fields(old["coding"]),
        "only_input": old["x"],
        "notes": notes,
    }


def _linear(old: Fields) -> tuple[Fields, Fields]:
    return {"hyper": old["hyper"], "ridge_defaults": value(old["anchor"])}, _regression(old["data"])


def _glm(old: Fields) -> tuple[Fields, Fields]:
    options = {"family": old["family"], "offset": old["offset_name"]}
    return options | {"ridge_defaults": value(old["anchor"])}, _regression(old["data"])


def _curve(old: Fields) -> tuple[Fields, Fields]:
    data = fields(old["data"])
    design = fields(data["design"])
    options = {"basis": _BASES[design["basis"].name], "hyper": old["hyper"]}
    coding = _pick(design, "center", "scale", "gain") | {"lines": design["straight"]}
    return options | {"ridge_defaults": value(old["anchor"])}, {
        "columns": _columns(design["layout"]),
        "coding": coding | {"basis": fields(design["basis"])},
    } | _pick(data, "x", "y", "index", "response", "notes")


def _counts(old: Fields) -> Fields:
    data = fields(old["data"])
    sizes = data["sizes"] if data["sized"] else None
    return {"y": data["values"], "sizes": sizes} | _pick(data, "name", "index", "groups", "notes")


def _beta_bernoulli(old: Fields) -> tuple[Fields, Fields]:
    levels = list(old["levels"]) if "levels" in old else None
    options = {"hyper": old.get("hyper", "integrate"), "outcome": fields(old["coding"])}
    return options | {"groups": levels}, _counts(old)


def _pca(old: Fields) -> tuple[Fields, Fields]:
    data = fields(old["data"])
    options = {"k": old["k"], "standardize": data["standardized"]}
    return options, {"table": _table(data["table"])} | _pick(data, "origin", "scale")


def _kalman(old: Fields) -> tuple[Fields, Fields]:
    series, form = fields(old["series"]), fields(old["form"])
    if old["form"].name == "kalman_general":
        options = {"kind": "system", "system": value(form["system"]), "diagonal": form["diagonal"]}
        options["positive_loadings"] = form["anchors"]
    else:
        options = {"kind": "components", "regressor_means": form["centre"]}
        options |= _pick(form, "trend", "seasonal", "ar") | {"local_clock": False}
    regressors = series["regressors"] and _table(series["regressors"])
    data = {"y": _table(series["table"]), "regressors": regressors}
    return options, data | _pick(series, "step", "notes")


def _pymc(old: Fields) -> tuple[Fields, Fields]:
    require("source" not in old, "it holds no code")
    about = {name: item for name, item in fields(old["description"]).items() if name != "prior"}
    options = {"about": about, "log_prior_correction": old["log_correction"]}
    variables = [
        _pick(part, "name", "shape", "dims", "discrete") | {"row_axes": part["batch"]}
        for part in map(fields, old["parts"])
    ]
    data = {"observed": value(old["whole"]), "variables": variables, "rows": old["rows"]}
    return options | {"initial_log_density": old["digest"]}, data


_MODELS: dict[str, Callable[[Fields], tuple[Fields, Fields]]] = {
    "linear": _linear,
    "glm": _glm,
    "curve": _curve,
    "beta_bernoulli": _beta_bernoulli,
    "beta_bernoulli_groups": _beta_bernoulli,
    "dirichlet_categorical": lambda old: ({"categories": list(old["categories"])}, _counts(old)),
    "gamma_poisson": lambda old: ({}, _counts(old)),
    "gamma_exponential": lambda old: ({}, _counts(old)),
    "normal": lambda old: (_pick(old, "mean", "cov"), _table(old["data"])),
    "gmm": lambda old: (_pick(old, "k", "concentration"), _table(old["given"])),
    "pca": _pca,
    "kalman": _kalman,
    "pymc": _pymc,
}
"""For the tag of each old problem, a function from its fields to its options and data."""
