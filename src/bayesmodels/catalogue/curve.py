"""Bayesian interpolation: a smooth curve through noisy points, as stiff as the evidence says."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from bayesmodels.core.executors import Workers
from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method
from bayesmodels.families.regression.curve.fitting import fit_curve, one_curve
from bayesmodels.families.regression.curve.result import CurveFit
from bayesmodels.priors.named import Hyper
from bayesmodels.results.entry import build_model, entry

if TYPE_CHECKING:
    import pymc as pm

__all__ = ["build", "fit"]


@entry
def fit(
    x: Any,
    y: Any,
    basis: str | Sequence[str] = "polynomial",
    size: int | Iterable[int] | None = None,
    *,
    prior: Any = None,
    hyper: Hyper = "integrate",
    method: Method = "auto",
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    executor: Workers = None,
) -> CurveFit:
    """Fit y = f(x) + normal noise. The posterior variables are `coef` and `sigma`.

    Parameters
    ----------
    x, y
        One column each. Rows with missing values are left out, with a warning.
    basis
        "polynomial", "rbf" or "spline", or a list of them to choose from by evidence.
    size
        The degree, the number of bumps or the number of knots; several to choose from by evidence;
        or None for an automatic range. The candidates are in `fit.comparison`.
    prior
        As for `linear`. In a `priors.Ridge` the weights are those of the bends, and for a spline
        their squared length is the integral of f''(x)^2.
    hyper
        Whether to "integrate" out the learned weight and noise precisions, or to fix them where
        the evidence ("ml2") or their posterior ("map2") is highest.
    method
        "auto" is exact, and "mle" fits without regularisation. Candidates are weighed by their
        evidence whatever the method, which then fits the most probable.
    draws, chains, random_seed, progressbar
        As in PyMC.
    executor
        A `concurrent.futures.Executor` or a Dask client, over which to spread the candidates.

    Returns
    -------
    CurveFit
        That of the most probable basis and size.

    Examples
    --------
    >>> x = np.linspace(-2, 2, 30)
    >>> y = 1 + 3 * x**2 + np.random.default_rng(0).normal(0, 0.05, 30)
    >>> bm.curve.fit(x, y, size=range(5)).size
    2
    """
    sampling = Sampling.checked(draws, chains, random_seed, progressbar)
    return fit_curve(x, y, basis, size, prior, hyper, method, sampling, executor)


@entry
def build(
    x: Any,
    y: Any,
    basis: str = "polynomial",
    size: int | None = None,
    *,
    prior: Any = None,
    hyper: Hyper = "integrate",
) -> "pm.Model":
    """The PyMC model of one basis and size. For the most probable size, use `fit(...).model`.

    Parameters
    ----------
    x, y, prior, hyper
        As for `fit`.
    basis, size
        One of each.

    Returns
    -------
    pymc.Model
        With the observed variable "y".

    Examples
    --------
    >>> bm.curve.build([1, 2, 3, 4], [1.1, 3.9, 9.2, 15.8], size=2).coords["term"]
    ('Intercept', 'slope', 'degree 2')
    """
    return build_model(one_curve(x, y, basis, size, prior, hyper))
