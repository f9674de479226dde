"""Unbounded coordinates for the unknowns, in which a posterior is close to normal.

An sd is -s log(1 - Phi(x)), for a typical value s. Its posterior often reaches zero with a density
that is flat there. On the log scale that is a long tail; here it is a normal one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from bayesmodels.catalogue.kalman.layout import Unknown
from bayesmodels.core.arrays import Array, Draws, Point, normal_log_density

AT_GUESS = float(ndtri_exp(-1.0))
"""Where -log Phi is one."""


@dataclass(frozen=True, eq=False)
class Chart:
    """The origin is at the unknowns' guesses, and a unit is a large but plausible change."""

    unknowns: Sequence[Unknown]

    @cached_property
    def size(self) -> int:
        return sum(np.size(unknown.guess) for unknown in self.unknowns)

    def centred(self, point: Point) -> "Chart":
        return Chart([replace(each, guess=point[each.name]) for each in self.unknowns])

    def place(self, points: Array) -> tuple[dict[str, Array], Array]:
        """The variables at rows of coordinates, and the whole log prior of those rows."""
        values, log_prior, used = {}, np.full(len(points), -self._log_mass), 0
        for unknown in self.unknowns:
            guess, prior = np.asarray(unknown.guess), unknown.prior
            x = points[:, used : used + guess.size].reshape(len(points), *guess.shape)
            used += guess.size
            if unknown.kind == "correlation":
                share, jacobian = _bounded((guess + 1) / 2, x)
                value, jacobian = 2 * share - 1, jacobian + np.log(2) * prior.signed
                stated = value if prior.signed else share  # a beta is stretched over (-1, 1)
            else:
                if unknown.kind == "positive":
                    value, jacobian = (_bounded if unknown.bounded else _positive)(guess, x)
                else:
                    value, jacobian = guess + unknown.scale * x, np.log(0 * x + unknown.scale)
                if unknown.folded is not None:
                    both = _positive(np.abs(guess) + ~unknown.folded, x), (value, jacobian)
                    value, jacobian = np.where(unknown.folded, *both)
                stated = value
            values[unknown.name] = value
            log_prior += (prior.log_density(stated) + jacobian).reshape(len(x), -1).sum(axis=1)
        return values, log_prior

    def locate(self, values: Draws) -> Array:
        """The inverse of `place`."""
        found = []
        for unknown in self.unknowns:
            guess, value = np.asarray(unknown.guess), values[unknown.name]
            if unknown.kind == "correlation":
                x = 2 * (ndtri((value + 1) / 2) - ndtri((guess + 1) / 2))
            elif unknown.bounded:
                x = 2 * (ndtri(value) - ndtri(guess))
            else:
                x = AT_GUESS - ndtri_exp(-np.abs(value / np.where(guess == 0, 1, guess)))
                if unknown.kind == "real":
                    folded = False if unknown.folded is None else unknown.folded
                    x = np.where(folded, x, (value - guess) / unknown.scale)
            found.append(x.reshape(len(x), -1))
        return np.hstack(found)

    @cached_property
    def _log_mass(self) -> float:
        """What the priors give to the ranges that they are cut to."""
        total = 0.0
        for unknown in self.unknowns:
            prior, shape = unknown.prior, np.shape(unknown.guess)
            if unknown.kind == "positive":
                total += np.broadcast_to(prior.log_positive_mass, shape).sum()
            elif unknown.kind == "correlation" and prior.signed:
                mu, sigma = np.abs(prior.array("mu", shape)), prior.array("sigma", shape)
                total += np.log(ndtr((1 - mu) / sigma) - ndtr((-1 - mu) / sigma)).sum()
            elif unknown.folded is not None:
                total -= np.log(2) * unknown.folded.sum()
        return float(total)


def _positive(guess: Array, x: Array) -> tuple[Array, Array]:
    """The value, and the log of its slope."""
    tail = log_ndtr(AT_GUESS - x)
    return -guess * tail, np.log(guess) + normal_log_density(x, AT_GUESS, 1.0) - tail


def _bounded(guess: Array, x: Array) -> tuple[Array, Array]:
    """The same for a value between zero and one."""
    z = ndtri(guess) + x / 2
    return ndtr(z), normal_log_density(z, 0.0, 1.0) - np.log(2)
