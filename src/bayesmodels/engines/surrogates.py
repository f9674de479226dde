"""Choose cheap surrogates for a costly density: coarser versions of it, or else an emulator.

A coarse quadrature rule has an error that changes smoothly over the posterior. A regression on the
coordinates takes out most of it, so a rule with very few nodes often passes the engine's check.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.engines.emulator import emulated
from bayesmodels.engines.log_scales import with_normal_tails
from bayesmodels.engines.weighted_draws import SURROGATE_SD, first_proposal, with_trailing
from bayesmodels.problem import Batched

PROBES = 20
"""The draws at which versions are compared with the true density, beyond one for each regressor."""
PROBE_WIDTH = 1.2
"""They are spread so much wider than Laplace's approximation, which is often off centre."""
MOST_REGRESSORS = 16
"""The error is regressed on so many of the first coordinates, which the scales lead."""
CHECK_MARGIN = 0.6
"""A version is offered if its error is under this share of what the engine allows, since failing the
engine's check wastes a whole run."""
IMPLAUSIBLE_NATS = 8.0
"""A probe that lies this much further below the median than the best lies above it has no mass."""


def with_surrogates(whole: Batched, coarse: Sequence[Batched], log_sds: Array) -> Batched:
    """Return a posterior with surrogates, and with normal tails for the log sds at these places.

    `coarse` has its cheaper versions, the cheapest first.
    """
    if not coarse:
        return with_normal_tails(emulated(whole), log_sds)
    exact = with_normal_tails(whole, log_sds)
    versions = [with_normal_tails(version, log_sds) for version in coarse]
    return replace(exact, shortcuts=lambda rng: _corrected(versions, exact, rng))


def _corrected(
    versions: Sequence[Batched], exact: Batched, rng: np.random.Generator
) -> Iterator[Batched]:
    """Yield the versions that are close to the true density once their linear error is taken out."""
    count = min(len(exact.peaks[0][0]), MOST_REGRESSORS)
    body = first_proposal(versions[0]).body
    wider = [replace(frame, root=PROBE_WIDTH * frame.root) for frame in body.frames]
    leading = replace(body, frames=wider).sample(PROBES + count, rng)
    probes = with_trailing(leading, exact, rng)[0]
    truth = exact.values(probes)
    plausible = truth > 2 * np.median(truth) - truth.max() - IMPLAUSIBLE_NATS
    probes, truth = probes[plausible], truth[plausible]
    for version in versions:
        errors = truth - version.values(probes)
        if not (len(errors) and np.isfinite(errors).all()):
            continue
        fits = (_regression(probes[:, :size], errors) for size in (0, count))
        error_sd, slopes = min(fits, key=lambda fit: fit[0])
        if error_sd < CHECK_MARGIN * SURROGATE_SD:

            def log_density(x: Array, version: Batched = version, slopes: Array = slopes) -> Array:
                return version.log_density(x) + slopes[0] + x[:, : len(slopes) - 1] @ slopes[1:]

            yield replace(version, log_density=log_density, is_screened=True)


def _regression(inputs: Array, errors: Array) -> tuple[float, Array]:
    """Return the root mean square of the leave-one-out residuals, and the intercept and slopes."""
    columns = np.c_[np.ones(len(errors)), inputs]
    inverse = np.linalg.pinv(columns)
    slopes, leverages = inverse @ errors, np.sum(columns * inverse.T, axis=1)
    residuals = (errors - columns @ slopes) / np.maximum(1 - leverages, 1e-12)
    return float(np.sqrt(np.mean(residuals**2))), slopes
