"""What the two ways of integrating the effects out share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmodels.catalogue.regression.groups.elimination import FactorRows
from bayesmodels.catalogue.regression.groups.terms import GroupTerm, column_sizes
from bayesmodels.catalogue.regression.solvers.coordinates import RegressionCoordinates
from bayesmodels.catalogue.regression.solvers.surface import Goal
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.data.grouped_rows import GroupedRows
from bayesmodels.engines.emulator import emulated
from bayesmodels.engines.squeeze import squeezed
from bayesmodels.numerics.newton import Peak
from bayesmodels.problem import Batched

BLOCK_CELLS = 2**17
HOPELESS_NATS = 500.0
ROUGH = 30.0
"""A search also starts with a smooth's sd this many times larger, as a wavy curve needs."""


def largest_factor(terms: Sequence[GroupTerm], most_width: int = 20) -> GroupTerm | None:
    """The grouping factor of the mean that has the most effects."""
    factors = (
        t
        for t in terms
        if not t.design.is_smooth and t.design.part == "mean" and t.width <= most_width
    )
    return max(factors, key=lambda term: term.size, default=None)


def factor_rows(term: GroupTerm, data: GroupedRows) -> FactorRows:
    rows = data.random_rows[term.place]
    return FactorRows(np.asarray(rows.codes), (rows.columns @ term.whitening).T.copy(), term.count)


@dataclass(frozen=True, eq=False)
class MarginalPosterior:
    """A point starts with the scales: the logs of the family's own parameters, then each term's."""

    coordinates: RegressionCoordinates
    data: GroupedRows
    terms: Sequence[GroupTerm]
    largest: GroupTerm | None
    plain: Array
    """The mode without these terms, in `coordinates`."""

    @cached_property
    def others(self) -> list[GroupTerm]:
        return [term for term in self.terms if term is not self.largest]

    @cached_property
    def own(self) -> Array:
        """The places of the family's own parameters in `coordinates`."""
        layout = self.coordinates.layout
        return layout.own_start + np.arange(len(layout.free))

    @cached_property
    def fixed(self) -> Array:
        """The places of all else."""
        return np.delete(np.arange(len(self.plain)), self.own)

    @cached_property
    def ends(self) -> Array:
        return np.cumsum([len(self.own), *(term.covariance.size for term in self.terms)])

    def scales(self, points: Array) -> dict[str, Array]:
        """The variables of every term's covariance."""
        parts = zip(self.terms, np.hsplit(points, self.ends)[1:], strict=False)
        return {
            name: each for term, part in parts for name, each in term.covariance.named(part).items()
        }

    def log_prior_of_terms(self, points: Array) -> Array:
        parts = zip(self.terms, np.hsplit(points, self.ends)[1:], strict=False)
        return sum((term.covariance.log_prior(part) for term, part in parts), np.zeros(len(points)))

    def roots(self, scales: Draws) -> tuple[Array, list[Array]]:
        """Of the largest factor, and of the other terms."""
        others = [term.root(scales) for term in self.others]
        return self.largest.root(scales) if self.largest else np.ones(
            (len(others[0]), 1, 1)
        ), others

    def joined(self, points: Array, fixed: Array) -> Array:
        """Rows of `coordinates`."""
        found = np.empty((len(points), len(self.plain)))
        found[:, self.own], found[:, self.fixed] = points[:, : len(self.own)], fixed
        return found

    def named(
        self, points: Array, fixed: Array, others: Array, largest: Array | None
    ) -> dict[str, Array]:
        """Every variable, from effects of the whitened columns. The largest's are as in `FactorRows`."""
        found = self.coordinates.named(self.joined(points, fixed)) | self.scales(points)
        parts = np.hsplit(others, np.cumsum([term.size for term in self.others], dtype=int))
        for term, part in zip(self.others, parts, strict=False):
            found[term.effect] = part.reshape(len(part), -1, term.width) @ term.whitening.T
        if self.largest and largest is not None:
            found[self.largest.effect] = np.einsum("ab,bpm->pma", self.largest.whitening, largest)
        return found

    @cached_property
    def starts(self) -> list[Array]:
        """Of the scales. The last has its smooths rough."""
        has_sigma = self.coordinates.layout.free[:1] == ("sigma",)
        unit = np.exp(self.plain[self.own[0]]) if has_sigma else 1.0

        def start(rough: float) -> Array:
            parts = [self.plain[self.own]]
            for term in self.terms:
                size = (
                    unit * (rough if term.design.is_smooth else 1)
                    if term.design.part == "mean"
                    else 1.0
                )
                parts.append(
                    term.covariance.start(
                        size / 2 / column_sizes(self.data.random_rows[term.place], self.data)
                    )
                )
            return np.concatenate(parts)

        return [
            start(rough)
            for rough in (1.0, ROUGH)[: 1 + any(t.design.is_smooth for t in self.terms)]
        ]

    # What each way gives

    @property
    def cells(self) -> int:
        """Held for each point."""
        raise NotImplementedError

    @property
    def cost(self) -> float:
        raise NotImplementedError

    @property
    def peaks(self) -> list[Peak]:
        raise NotImplementedError

    def log_density(self, points: Array, goal: Goal) -> Array:
        raise NotImplementedError

    def variables(
        self, points: Array, rng: np.random.Generator | None, goal: Goal
    ) -> dict[str, Array]:
        """With what is integrated out drawn or, without a generator, at its mode."""
        raise NotImplementedError

    def best(self, goal: Goal) -> Peak:
        raise NotImplementedError

    def batched(self) -> Batched | str:
        if not self.peaks[0].converged:
            return "the search for the posterior's mode did not settle"
        peaks = [(peak.point, peak.root) for peak in self.peaks if peak.converged]
        logs = [
            start + np.arange(t.width * bool(t.covariance.size))
            for start, t in zip(self.ends, self.terms, strict=False)
        ]
        whole = Batched(self.values, peaks, self.scales, self.cost, latent=self.draws)
        return squeezed(emulated(whole), np.concatenate(logs))

    # In blocks

    def values(self, points: Array, goal: Goal = "posterior") -> Array:
        """Far in the tails a factorisation may fail, and such a point is taken as impossible."""

        def some(points: Array) -> Array:
            try:
                return self.log_density(points, goal)
            except (np.linalg.LinAlgError, RuntimeError):
                halves = np.array_split(points, 2)
                return (
                    np.concatenate(list(map(some, halves)))
                    if len(points) > 1
                    else np.array([-np.inf])
                )

        found = np.full(len(points), -np.inf)
        with np.errstate(all="ignore"):
            likely = np.all(np.abs(points[:, len(self.own) :]) < 300, axis=1)
            likely &= (self.log_prior_of_terms(points) > -HOPELESS_NATS) | (goal == "mle")
            if likely.any():
                found[likely] = np.concatenate(self._in_blocks(some, points[likely]))
        return np.where(np.isnan(found), -np.inf, found)

    def draws(
        self, points: Array, rng: np.random.Generator | None, goal: Goal = "posterior"
    ) -> dict[str, Array]:
        found, done = dict[str, Array](), 0

        def fill(some: Array) -> None:  # in place, as the effects may be most of the memory
            nonlocal done
            for name, values in self.variables(some, rng, goal).items():
                if name not in found:
                    found[name] = np.empty((len(points), *values.shape[1:]))
                found[name][done : done + len(some)] = values
            done += len(some)

        with np.errstate(all="ignore"):
            self._in_blocks(fill, points)
        return found

    def _in_blocks[T](self, work: Callable[[Array], T], points: Array) -> list[T]:
        step = max(1, BLOCK_CELLS // self.cells)
        return [work(points[at : at + step]) for at in range(0, len(points), step)]
