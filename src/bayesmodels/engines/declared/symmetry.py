"""Relabellings, as of a mixture's components, that change neither the prior nor the likelihood."""

from math import lgamma

import numpy as np

from bayesmodels.core.arrays import Array, Draws


class Symmetry:
    """A rule that picks one labelling, the canonical one, among the k! copies of every draw."""

    @property
    def k(self) -> int:
        """The number of things whose labels can be swapped."""
        raise NotImplementedError

    def orders(self, draws: Draws) -> Array:
        """Return the (draws, k) permutations that would make these draws canonical."""
        raise NotImplementedError

    def relabelled(self, draws: Draws, orders: Array) -> dict[str, Array]:
        """Make thing `orders[s, c]` of draw s its thing c."""
        raise NotImplementedError

    @property
    def log_copies(self) -> float:
        return lgamma(self.k + 1)

    def is_canonical(self, draws: Draws) -> Array:
        return np.all(self.orders(draws) == np.arange(self.k), axis=1)

    def canonical(self, draws: Draws) -> Draws:
        return self.relabelled(draws, self.orders(draws))
