"""A quick search for the posterior's modes, which sets the coordinates that samplers work in."""

from collections.abc import Sequence

import numpy as np

from bayesmodels.catalogue.kalman.kernel import log_likelihood
from bayesmodels.catalogue.kalman.layout import Layout, Unknown
from bayesmodels.core.arrays import Array, Point

STARTS = 6
STEP = 1e-5
MINOR_NATS = 8.0


def rough_modes(layout: Layout, data: Array) -> list[Point]:
    """The modes that matter, the highest first, with each sd on the log scale."""
    from scipy.optimize import minimize

    size = sum(np.size(unknown.guess) for unknown in layout.unknowns)
    shifts = STEP * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])

    def loss(x: Array) -> tuple[float, Array]:
        # The kernel has its own gradient; differences serve for the cheap steps around it.
        values, log_prior = _place(layout.unknowns, x + shifts)
        learned = layout.learned(values)
        value, slope = log_likelihood(layout.parameters(learned[0]), data, layout.sizes)
        near = (learned - learned[0]) @ slope[: learned.shape[1]] + log_prior
        if not np.isfinite(value + near.sum()):
            return 1e30, np.zeros(size)
        gradient = (near[1 : size + 1] - near[size + 1 :]) / (2 * STEP)
        return -(value + log_prior[0]) / len(data), -gradient / len(data)

    starts = np.random.default_rng(0).normal(0, 1.5, (STARTS, size))
    starts[0] = 0.0
    options = {"maxiter": 300, "gtol": 0.02 / len(data), "ftol": 1e-12}
    with np.errstate(all="ignore"):
        ends = [minimize(loss, x, jac=True, method="L-BFGS-B", options=options) for x in starts]
        ends.sort(key=lambda end: end.fun)
        modes = [ends[0]]
        for end in ends[1:]:
            above = (end.fun - modes[-1].fun) * len(data)
            if above > 0.01 and (end.fun - ends[0].fun) * len(data) < MINOR_NATS:
                modes.append(end)
        values = _place(layout.unknowns, np.array([end.x for end in modes]))[0]
    return [{name: value[i] for name, value in values.items()} for i in range(len(modes))]


def _place(unknowns: Sequence[Unknown], points: Array) -> tuple[dict[str, Array], Array]:
    """The variables at rows of free coordinates, and the log prior there, up to a constant."""
    values, log_prior, used = {}, np.zeros(len(points)), 0
    for unknown in unknowns:
        guess = np.asarray(unknown.guess)
        x = points[:, used : used + guess.size].reshape(len(points), *guess.shape)
        used += guess.size
        if unknown.kind == "correlation":
            value = np.tanh(np.arctanh(guess) + x / 3)
            jacobian = np.log1p(-(value**2))
        elif unknown.kind == "positive":
            value, jacobian = guess * np.exp(x), x
        else:
            value, jacobian = guess + unknown.scale * x, np.zeros_like(x)
            if unknown.folded is not None:
                value = np.where(unknown.folded, guess * np.exp(x), value)
                jacobian = x * unknown.folded
        shifted = unknown.kind == "correlation" and not unknown.prior.signed
        terms = unknown.prior.log_density((value + 1) / 2 if shifted else value) + jacobian
        values[unknown.name] = value
        log_prior += terms.reshape(len(points), -1).sum(axis=1)
    return values, log_prior
