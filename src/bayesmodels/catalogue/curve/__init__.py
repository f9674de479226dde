"""Bayesian interpolation: a smooth curve through noisy points, as stiff as the evidence says."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from bayesmodels.catalogue.curve import saving  # noqa: F401  (lets its fits be saved)
from bayesmodels.catalogue.curve.choice import most_probable_curve, read_bases
from bayesmodels.catalogue.curve.design import read_points
from bayesmodels.catalogue.curve.problem import CurveProblem
from bayesmodels.catalogue.curve.result import CurveFit
from bayesmodels.core.executors import Workers
from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.engines.choice import Method, choose
from bayesmodels.errors import DataError
from bayesmodels.priors.named import Hyper
from bayesmodels.results.entry import build_model, entry, fit_problem
from bayesmodels.results.selection import read_sizes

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
    sampling, engine = Sampling.checked(draws, chains, random_seed, progressbar), choose(method)
    kinds, points = read_bases(basis), read_points(x, y)
    problem = partial(CurveProblem.through, points, prior=prior, hyper=hyper)
    size = list(size) if isinstance(size, Iterable) and hasattr(size, "__next__") else size
    sizes = {kind: read_sizes(f"The {kind.name}'s size", size, *kind.limits) for kind in kinds}
    if len(kinds) == 1 and isinstance(only := sizes[kinds[0]], int):
        return fit_problem(CurveFit, problem(kinds[0], only), method, sampling)
    listed = {kind: [each] if isinstance(each, int) else each for kind, each in sizes.items()}
    winner = most_probable_curve(points, listed, problem, sampling, executor)
    if engine is None:
        return winner
    return replace(
        fit_problem(CurveFit, winner.problem, engine, sampling), candidates=winner.candidates
    )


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
    kind, *others = read_bases(basis)
    only = read_sizes(f"The {kind.name}'s size", size, *kind.limits)
    if others or not isinstance(only, int):
        raise DataError(
            "A model has one basis and one size, such as size=3. For the most probable, use "
            "curve.fit(...).model."
        )
    return build_model(CurveProblem.through(read_points(x, y), kind, only, prior, hyper))
