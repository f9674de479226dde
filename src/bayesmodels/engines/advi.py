"""Variational inference on fixed draws (Giordano, Ingram and Broderick 2024).

Fixing the draws makes the ELBO an ordinary function, so a real optimiser and stopping rule apply.
The coordinates are whitened at the mode, which makes the answer independent of the data's units.
"""

from typing import ClassVar

import numpy as np

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.core.progress import Advance, progress
from bayesmodels.core.records import record
from bayesmodels.engines.base import Budget, Posterior, Sampling
from bayesmodels.engines.diagnostics import Diagnostics
from bayesmodels.engines.gaussian import Gaussian, matching
from bayesmodels.engines.importance import approximate_posterior
from bayesmodels.engines.modes import LogDensity
from bayesmodels.engines.target import Target

MOST_FULL_RANK = 150
ITERATIONS = 300
ROUNDS = 4


@record("ADVI", eq=True)
class ADVI:
    """The Gaussian nearest to the posterior, in unconstrained space.

    Parameters
    ----------
    mean_field
        By default, only beyond 150 unknowns. Its intervals are too narrow where they are correlated.
    tolerance
        The number of fixed draws doubles until that moves no mean or log sd by more sds than this.
    budget
        Roughly the most seconds of processor time for that.

    Examples
    --------
    >>> prior = bm.priors.Gamma(2, 1)  # the posterior is Gamma(10, 4)
    >>> fit = bm.gamma_poisson.fit([3, 1, 4], prior, method=bm.ADVI(), random_seed=0)
    >>> abs(fit.point()["rate"] - 2.5) < 0.15
    True
    """

    mean_field: bool | None = None
    tolerance: float = 0.1
    budget: float = 30.0
    name: ClassVar[str] = "advi"

    def __post_init__(self) -> None:
        limits.probability("tolerance", self.tolerance)

    def run(self, target: Target, sampling: Sampling) -> Posterior:
        size, function = target.density.size, target.density.function()
        mean_field = size > MOST_FULL_RANK if self.mean_field is None else self.mean_field
        gaussian = _start(target, mean_field)
        count, spent, settled = 32 if mean_field else max(32, 2 * size), 0, False
        with progress("ADVI", ROUNDS * ITERATIONS / 4, sampling.progressbar) as advance:
            for attempt in range(ROUNDS):
                z = _fixed_draws(count, size, sampling.rng("advi", attempt))
                previous = gaussian
                gaussian, stopped, calls = _maximise(function, previous, z, advance)
                shift = (gaussian.mean - previous.mean) / gaussian.sd
                moved = np.abs([shift, np.log(gaussian.sd / previous.sd)])
                settled = stopped and attempt > 0 and np.quantile(moved, 0.95) < self.tolerance
                spent += calls * len(z)
                affordable = Budget(self.budget).allows(2 * spent, target.step_cost)
                if settled or (attempt and not affordable):
                    break
                count *= 2
        found = Diagnostics(notes=("Mean-field." if mean_field else "Full-rank.",))
        if not settled:
            found = found.adding("ADVI did not converge. Use method='nuts'.")
        return approximate_posterior(self.name, gaussian, found, target, sampling)


def _start(target: Target, mean_field: bool) -> Gaussian:
    guide = target.whitening
    if guide is None:
        mode, size = target.main_mode, target.density.size
        centre = mode.gaussian.mean if mode.peaked else target.starts[0]
        sd = 0.3 * np.minimum(mode.gaussian.sd, 1) if mode.regular else np.full(size, 0.1)
        return Gaussian(centre, sd if mean_field else np.diag(sd))
    if not mean_field:
        return guide
    # The best diagonal fit to a Gaussian has its conditional sds.
    unit = np.linalg.inv(guide.root / guide.sd[:, None])
    return Gaussian(guide.mean, guide.sd / np.linalg.norm(unit, axis=0))


def _fixed_draws(count: int, size: int, rng: np.random.Generator) -> Array:
    """Mirrored pairs with exactly the right moments, so that a Gaussian is fitted exactly."""
    z = rng.standard_normal((count, size))
    z = np.vstack([z, -z])
    own = matching(z) if count >= 2 * size else None
    return own.standardise(z) if own else z / z.std(axis=0)


def _maximise(
    function: LogDensity, frame: Gaussian, z: Array, advance: Advance
) -> tuple[Gaussian, bool, int]:
    """The best Gaussian on these draws, whether the optimiser converged, and its evaluations."""
    from scipy.optimize import minimize

    size, full = len(frame.mean), frame.root.ndim == 2
    below = np.tril_indices(size if full else 0, -1)

    def unpack(vector: Array) -> Gaussian:
        shift, scale = frame.place(vector[:size]), np.exp(vector[size : 2 * size])
        if not full:
            return Gaussian(shift, frame.root * scale)
        factor = np.diag(scale)
        factor[below] = vector[2 * size :]
        return Gaussian(shift, frame.root @ factor)

    base = function(frame.mean)[0]

    def loss(vector: Array) -> tuple[float, Array]:
        advance(1)
        points = np.ascontiguousarray(unpack(vector).place(z))  # another layout would compile again
        values, gradients = zip(*map(function, points), strict=True)
        pulled, log_scale = frame.pull(np.array(gradients)), vector[size : 2 * size]
        elbo = np.mean(values) - base + log_scale.sum()
        if not (np.isfinite(elbo) and np.isfinite(pulled).all()):
            return 1e6 * (1 + vector @ vector), 2e6 * vector
        by_scale = (pulled * z).mean(axis=0) * np.exp(log_scale) + 1
        by_factor = (pulled.T @ z / len(z))[below] if full else []
        return -elbo, -np.concatenate([pulled.mean(axis=0), by_scale, by_factor])

    options = {"maxiter": ITERATIONS, "gtol": 2e-3, "ftol": 1e-12}
    with np.errstate(all="ignore"):
        start = np.zeros(2 * size + len(below[0]))
        found = minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
    return unpack(found.x), bool(found.fun < 1e6 and np.abs(found.jac).max() < 0.05), found.nfev
