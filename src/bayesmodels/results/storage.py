"""Where `save` was. It goes once each entry imports its own saving."""

from importlib import import_module
from typing import Any

from bayesmodels.files import writing
from bayesmodels.files.container import FilePath, replacing

__all__ = ["FilePath", "load", "replacing", "save"]


def _register() -> None:
    def module(name: str) -> Any:
        return import_module(f"bayesmodels.catalogue.{name}")

    for name in (
        "linear",
        "curve",
        "glm",
        "normal",
        "pca",
        "gmm",
        "custom",
        "beta_bernoulli",
        "kalman",
    ):
        module(f"{name}.saving")
    module("conjugate.saving").register_rate(module("gamma_poisson").PoissonProblem)
    module("conjugate.saving").register_rate(module("gamma_exponential").ExponentialProblem)
    shares = module("dirichlet_categorical").CategoricalFit
    module("dirichlet_categorical.saving").register_shares(shares)


def save(result: Any, shown: Any, path: FilePath) -> Any:
    _register()
    return writing.save(result, shown, path)


def load(path: FilePath, model: Any = None) -> Any:
    """Read a saved `Fit` or `Comparison`."""
    _register()
    return import_module("bayesmodels.files.reading").load(path, model)
