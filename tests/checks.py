"""Assertions whose tolerances come from Monte Carlo error."""

import numpy as np
from arviz_stats.base import array_stats

# A suite makes thousands of these comparisons; a normal error passes 5 sds once in two million.
SIGMAS = 5


def series(fit, name):
    """A variable's draws as (element, chain, draw)."""
    values = fit.idata.posterior[name].to_numpy()
    return np.moveaxis(values.reshape(*values.shape[:2], -1), -1, 0).astype(float)


def assert_same_posterior(fit, reference):
    """Each element has the same mass below the reference's 16%, 50% and 84% points."""
    for name in reference.draws:
        for element, (ours, theirs) in enumerate(
            zip(series(fit, name), series(reference, name), strict=True)
        ):
            if np.ptp(theirs) <= 1e-12 * np.abs(theirs).max():
                np.testing.assert_allclose(np.median(ours), theirs.mean(), rtol=1e-8, atol=1e-300)
                continue
            for cut in np.quantile(theirs, [0.16, 0.5, 0.84]):
                below = [(draws <= cut).astype(float) for draws in (ours, theirs)]
                share = np.mean([each.mean() for each in below])
                sizes = [array_stats.ess(b, method="mean") if np.ptp(b) else b.size for b in below]
                error = np.sqrt(share * (1 - share) * sum(1 / size for size in sizes))
                gap = abs(below[0].mean() - below[1].mean())
                assert gap <= SIGMAS * error, f"{name}[{element}]: off by {gap:.3f} ± {error:.3f}"


def assert_mean(draws, expected, effective=None):
    """The mean of (draws, ...) is as expected, given their effective number."""
    error = np.std(draws, axis=0) / np.sqrt(effective or len(draws))
    assert np.all(
        np.abs(np.mean(draws, axis=0) - expected) <= SIGMAS * error + 1e-12 * np.abs(expected)
    )


def assert_evidence(evidence, expected, known_to=0.0):
    """A reliable estimate, within its own stated error of the answer."""
    assert evidence.reliable, evidence.note
    assert abs(evidence.log - expected) <= 4 * np.hypot(evidence.se, known_to) + 1e-8, evidence


def held_out(problem, new):
    """The problem on new rows, without the cost of a fit."""
    return problem.with_data(problem.read(new))
