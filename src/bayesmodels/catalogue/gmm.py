"""Mixtures of normal or Student-t components: clustering, and density estimation."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from bayesmodels.core.executors import Workers
from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method
from bayesmodels.families.mixtures.gmm import saving  # noqa: F401  (lets its fits be saved)
from bayesmodels.families.mixtures.gmm.choosing import fit_mixtures
from bayesmodels.families.mixtures.gmm.options import (
    Transforms,
    checked_kinds,
    checked_sizes,
    single_problem,
)
from bayesmodels.families.mixtures.gmm.prior import MixturePrior
from bayesmodels.families.mixtures.gmm.result import MixtureFit
from bayesmodels.results.entry import build_model, entry

if TYPE_CHECKING:
    import pymc as pm

__all__ = ["build", "fit"]


@entry
def fit(
    x: Any,
    k: int | Iterable[int] | None = None,
    prior: MixturePrior | None = None,
    concentration: float = 1.0,
    *,
    covariance: str | Iterable[str] = "full",
    components: str | Iterable[str] | None = None,
    transform: Transforms = "auto",
    method: Method = "auto",
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    executor: Workers = None,
) -> MixtureFit:
    """Fit a mixture. The posterior variables are `weights`, `means`, `covariances` and,
    for categories, `probabilities`.

    Parameters
    ----------
    x
        A table, or one column. Text, categoricals, booleans and columns of only two numbers are
        taken as categories. Missing cells are integrated out.
    k
        The number of components. Given a range, or None for 1, 2, ..., the result is the most
        probable fit, and its `.comparison` holds them all.
    prior
        None for the default, which follows the data's units, or `priors.NormalInverseWishart`.
    concentration
        That of the symmetric Dirichlet prior on the weights.
    covariance
        "full", "tied" (one for all components), "diag" or "spherical"; or several, to weigh them.
        `covariances` always holds a whole matrix for each component.
    components
        "normal" or "student_t", or both, to weigh them. None is "normal" but, when k is chosen under
        the default prior, "student_t" too if that fits better. A t has the variable `df`, and its
        `covariances` are scale matrices.
    transform
        "auto" finds the clusters on the logs or roots of skewed columns, but only where skew would
        otherwise add components. None never does. Or name them, as in `{"income": "log"}`, with
        "log", "cbrt" or "sqrt". Profiles, predictions and scores stay in the data's units.
    method
        "auto" is Gibbs sampling.
    draws, chains, random_seed, progressbar
        As in PyMC. The default is 4 chains of 1,000 draws, or of 500 or 250 if they are costly.
    executor
        A `concurrent.futures.Executor` or a Dask `Client`, over which to spread the candidates.

    Returns
    -------
    MixtureFit
        A `Fit` that also has `k`, `likely_k`, `profiles`, `stability`, `labels`,
        `responsibilities`, `transformed`, `humps` and `impute`.

    Examples
    --------
    >>> fit = bm.gmm.fit([0, 1, 2, 10, 11, 12], 2, method="mle", random_seed=0)
    >>> fit.point()["means"].round(2).tolist()
    [[1.0], [11.0]]
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    sizes = checked_sizes(k)
    kinds = checked_kinds(x, sizes, prior, concentration, covariance, components, transform)
    may_add_t = components is None and prior is None
    return fit_mixtures(kinds, sizes, may_add_t, method, sampling, executor)


@entry
def build(
    x: Any,
    k: int | None = None,
    prior: MixturePrior | None = None,
    concentration: float = 1.0,
    *,
    covariance: str = "full",
    components: str | None = None,
    transform: Transforms = "auto",
) -> "pm.Model":
    """The PyMC model that `fit` fits, given the same arguments and one `k`.

    Parameters
    ----------
    x, k, prior, concentration, covariance, components, transform
        As in `fit`, but each must be one value.

    Returns
    -------
    pymc.Model
        With the rows as its observed variable, `x`.

    Examples
    --------
    >>> model = bm.gmm.build([0, 1, 2, 10, 11, 12], 2)
    >>> sorted(variable.name for variable in model.free_RVs)
    ['covariances', 'kappa', 'means', 'nu', 'scale', 'weights']
    """
    return build_model(
        single_problem(x, k, prior, concentration, covariance, components, transform)
    )
