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
from bayesmodels.engines.approximation import approximate_posterior
from bayesmodels.engines.base import Budget, Posterior, Sampling
from bayesmodels.engines.diagnostics import Diagnostics
from bayesmodels.engines.gaussian import Gaussian, matching
from bayesmodels.engines.modes import LogDensity
from bayesmodels.engines.target import Target

MOST_FULL_RANK = 150
"""A full covariance has size^2 / 2 parameters and needs 4 x size draws, which is slow beyond this."""
ITERATIONS = 300
"""The most steps of L-BFGS in a round. In whitened coordinates it usually needs far fewer."""
ROUNDS = 4
"""Each doubles the fixed draws, so the last costs as much as all the others."""
LEAST_PAIRS = 32
"""The mirrored pairs of draws in the first round. Fewer would be quicker, and need more rounds."""
WALL = 1e6
"""The least loss where the ELBO is not finite. A line search steps back from a steep wall, but
gives up at infinity."""
SETTLED_GRADIENT = 0.05
"""In whitened coordinates, a gradient below this leaves the optimum within about as many sds."""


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
        """Maximise the ELBO on twice as many draws in each round, until the answer stops moving."""
        size, function = target.density.size, target.density.function()
        mean_field = size > MOST_FULL_RANK if self.mean_field is None else self.mean_field
        gaussian = _start(target, mean_field)
        pairs, gradients, settled = (
            LEAST_PAIRS if mean_field else max(LEAST_PAIRS, 2 * size),
            0,
            False,
        )
        with progress("ADVI", ROUNDS * ITERATIONS / 4, sampling.progressbar) as advance:
            for attempt in range(ROUNDS):
                z = _fixed_draws(pairs, size, sampling.rng("advi", attempt))
                previous = gaussian
                gaussian, converged, calls = _maximise(function, previous, z, advance)
                shift = (gaussian.mean - previous.mean) / gaussian.sd
                moved = np.abs([shift, np.log(gaussian.sd / previous.sd)])
                settled = converged and attempt > 0 and np.quantile(moved, 0.95) < self.tolerance
                gradients += calls * len(z)
                affordable = Budget(self.budget).allows(2 * gradients, target.step_cost)
                if settled or (attempt and not affordable):
                    break
                pairs *= 2
        diagnostics = Diagnostics(notes=("Mean-field." if mean_field else "Full-rank.",))
        if not settled:
            diagnostics = diagnostics.adding("ADVI did not converge. Use method='nuts'.")
        return approximate_posterior(self.name, gaussian, diagnostics, target, sampling)


def _start(target: Target, mean_field: bool) -> Gaussian:
    """Return the Gaussian to start from: the mode's if that is a guide, and otherwise a narrow one."""
    guide = target.modes.whitening
    if guide is None:
        mode, size = target.modes.main, target.density.size
        centre = mode.gaussian.mean if mode.peaked else target.modes.starts[0]
        sd = 0.3 * np.minimum(mode.gaussian.sd, 1) if mode.regular else np.full(size, 0.1)
        return Gaussian(centre, sd if mean_field else np.diag(sd))
    if not mean_field:
        return guide
    # The best diagonal fit to a Gaussian has its conditional sds.
    inverse_root = np.linalg.inv(guide.root / guide.sd[:, None])
    return Gaussian(guide.mean, guide.sd / np.linalg.norm(inverse_root, axis=0))


def _fixed_draws(count: int, size: int, rng: np.random.Generator) -> Array:
    """Return (2 count, size) standard normal draws in mirrored pairs, with exactly the right moments.

    A normal posterior is then fitted without Monte Carlo error.
    """
    z = rng.standard_normal((count, size))
    z = np.vstack([z, -z])
    moments = matching(z) if count >= 2 * size else None
    return moments.standardise(z) if moments else z / z.std(axis=0)


def _maximise(
    function: LogDensity, frame: Gaussian, z: Array, advance: Advance
) -> tuple[Gaussian, bool, int]:
    """Maximise mean(log p(m + L z)) + log |L| over the Gaussian (m, L), for the fixed draws `z`.

    The optimiser's vector holds, in the coordinates of `frame`, the mean, the log diagonal of L
    and, if it is full, its lower triangle. It returns the Gaussian, whether the optimiser
    converged, and how many times it evaluated the ELBO.
    """
    from scipy.optimize import minimize

    size, is_full_rank = len(frame.mean), frame.root.ndim == 2
    lower_triangle = np.tril_indices(size if is_full_rank else 0, -1)

    def unpack(vector: Array) -> Gaussian:
        shift, scale = frame.place(vector[:size]), np.exp(vector[size : 2 * size])
        if not is_full_rank:
            return Gaussian(shift, frame.root * scale)
        factor = np.diag(scale)
        factor[lower_triangle] = vector[2 * size :]
        return Gaussian(shift, frame.root @ factor)

    at_start = function(frame.mean)[0]

    def loss(vector: Array) -> tuple[float, Array]:
        advance(1)
        points = np.ascontiguousarray(unpack(vector).place(z))  # another layout would compile again
        values, gradients = zip(*map(function, points), strict=True)
        z_gradients, log_scale = frame.pull(np.array(gradients)), vector[size : 2 * size]
        elbo = np.mean(values) - at_start + log_scale.sum()
        if not (np.isfinite(elbo) and np.isfinite(z_gradients).all()):
            return WALL * (1 + vector @ vector), 2 * WALL * vector
        by_scale = (z_gradients * z).mean(axis=0) * np.exp(log_scale) + 1
        by_factor = (z_gradients.T @ z / len(z))[lower_triangle] if is_full_rank else []
        return -elbo, -np.concatenate([z_gradients.mean(axis=0), by_scale, by_factor])

    options = {"maxiter": ITERATIONS, "gtol": 2e-3, "ftol": 1e-12}
    with np.errstate(all="ignore"):
        start = np.zeros(2 * size + len(lower_triangle[0]))
        result = minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
    return (
        unpack(result.x),
        bool(result.fun < WALL and np.abs(result.jac).max() < SETTLED_GRADIENT),
        result.nfev,
    )
