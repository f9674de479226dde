"""The exact posterior of a selection in which every model can be listed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesmodels.catalogue.linear.selection.enumeration import decoded, every_model
from bayesmodels.catalogue.linear.selection.submodels import Solved, Submodels
from bayesmodels.catalogue.regression.problem import Regression
from bayesmodels.core.arrays import Array, Draws, log_sum_exp
from bayesmodels.numerics.marginals import Empirical, Marginals, Mixture
from bayesmodels.problem import Evidence, Predictive

EXACT_FIT = (
    "Some terms give the response exactly but for rounding, so there is no noise against which to "
    "weigh the others. If one of them was computed from the response, leave it out."
)
FOR_MOMENTS, FOR_SCORES, FOR_QUANTILES = 50_000, 8_000, 8_000
"""The most models that stand for all, and the number of draws."""
MOST_UNEVEN = 10.0
"""A row is refitted if leaving it out makes the weights' mean square so many times larger."""


@dataclass(frozen=True, eq=False)
class Averaged(Empirical):
    """Quantiles from draws, with moments that are known better."""

    means: Array
    sds: Array

    @property
    def mean(self) -> Array:
        return self.means

    @property
    def sd(self) -> Array:
        return self.sds


@dataclass(frozen=True, eq=False)
class Enumerated:
    problem: Regression
    submodels: Submodels

    @cached_property
    def _fits(self) -> tuple[Array, Array, Array]:
        return every_model(self.submodels)

    @cached_property
    def _weighed(self) -> tuple[Array, float]:
        codes, ranks, left = self._fits
        log_prior = self.submodels.space.log_weights[np.bitwise_count(codes)]
        logs = self.submodels.weighing.log_factors(ranks, left) + log_prior
        total = log_sum_exp(logs)
        return np.exp(logs - total), float(total - log_sum_exp(log_prior))

    @property
    def probabilities(self) -> Array:
        return self._weighed[0]

    def models(self, places: Array) -> Array:
        return decoded(self.submodels.space, self._fits[0][places])

    def models_with(self, term: int, count: int) -> Array:
        """A systematic sample of the posterior's models, given that they have this term."""
        chances = self.probabilities
        for bit in np.flatnonzero(self.submodels.space.free == term):  # a kept term has none
            chances = (chances + 1e-300) * (self._fits[0] >> bit & 1)
        totals = np.cumsum(chances)
        return self.models(np.searchsorted(totals, (np.arange(count) + 0.5) / count * totals[-1]))

    @cached_property
    def inclusion(self) -> Array:
        space, codes = self.submodels.space, self._fits[0]
        shares = space.kept.astype(float)
        shares[space.free] = [self.probabilities @ (codes >> i & 1) for i in range(len(space.free))]
        return np.minimum(shares, 1.0)

    @property
    def problems(self) -> tuple[str, ...]:
        best = np.argmax(self.probabilities)
        return exact_fit(self.submodels, self._fits[1][best], self._fits[2][best])

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        places = rng.choice(
            len(self.probabilities), size, p=self.probabilities / self.probabilities.sum()
        )
        g = self.submodels.weighing.draw_g(self._fits[1][places], self._fits[2][places], rng)
        return self.submodels.draw(self.models(places), g, rng)

    def marginals(self, name: str) -> Marginals | None:
        if name == "included":
            return Indicators("bernoulli", (self.inclusion,))
        return self._coef if name == "coef" else None

    def evidence(self) -> Evidence:
        note = " ".join([f"A sum over {len(self.probabilities):,} models.", *self.problems])
        return Evidence(
            self.submodels.log_null + self._weighed[1], 0.0, "exact", not self.problems, note
        )

    def predictive(self, draws: Draws, new: Any = None) -> Predictive:
        """From the draws, moved to have the exact mean."""
        coef = draws["coef"] + (self._coef.mean - draws["coef"].mean(axis=0))
        return self.problem.predictive({**draws, "coef": coef}, new)

    def loo(self) -> Array:
        """Given a model and g, leaving out a row has a closed form; their weights follow from it."""
        from scipy.special import betaln

        data, rows = self.problem.data, self.submodels.data.rows
        first, second = np.full((2, len(data.y)), -np.inf)
        for weights, gaps, leverage, squares in self._residuals(data):
            free = np.maximum(1 - leverage, 1e-15)
            rest = np.maximum(1 - gaps**2 / free / squares, 1e-15)
            logs = (np.log(free / squares) + (rows - 2) * np.log(rest)) / 2
            first = np.logaddexp(first, log_sum_exp(np.log(weights) - logs, axis=0))
            second = np.logaddexp(second, log_sum_exp(np.log(weights) - 2 * logs, axis=0))
        terms = -first - betaln((rows - 2) / 2, 0.5)
        for row in np.flatnonzero(second - 2 * first > np.log(MOST_UNEVEN)):
            terms[row] = self._refitted(int(np.searchsorted(data.cases, row)))
        return terms[data.cases]

    def log_predictive(self, held_out: Any) -> Array:
        from scipy.special import betaln

        rows, terms = self.submodels.data.rows, np.full(len(held_out.data.y), -np.inf)
        for weights, gaps, leverage, squares in self._residuals(held_out.data):
            spread = squares * (1 + leverage)
            logs = np.log(weights) - (np.log(spread) + rows * np.log1p(gaps**2 / spread)) / 2
            terms = np.logaddexp(terms, log_sum_exp(logs, axis=0))
        return terms[held_out.data.cases] - betaln((rows - 1) / 2, 0.5)

    def _refitted(self, case: int) -> float:
        others = np.delete(np.arange(self.problem.data.n_cases), case)
        rest = self.problem.subset(others).exact
        assert not isinstance(rest, str)
        return float(rest.log_predictive(self.problem.subset(np.array([case])))[0])

    @cached_property
    def _coef(self) -> Averaged:
        """Of each slope and of the fitted surface at the origin, the first two moments."""
        data, submodels = self.submodels.data, self.submodels
        first, second, noise = np.zeros(len(data.center)), np.zeros(len(data.center)), 0.0
        # About a draw, so that a precise coefficient loses no digits.
        draws = self.sample(FOR_QUANTILES, np.random.default_rng(0))["coef"]
        origin = np.median(draws, axis=0)
        for solved, weights, pulls in self._components(FOR_MOMENTS, 3):
            slopes, variances = np.zeros((2, len(weights), len(first)))
            cells = np.arange(len(weights))[:, None], 1 + solved.columns
            slopes[cells], variances[cells] = solved.slopes, np.sum(solved.roots**2, axis=2)
            lever = np.einsum("mi,mij->mj", data.center[1 + solved.columns], solved.roots)
            variances[:, 0] = np.sum(lever**2, axis=1)
            for weight, pull in zip(weights.T, pulls.T[:, :, None], strict=True):
                centred = (1 - pull) * slopes
                centred[:, 0] = submodels.levels(centred[:, 1:])
                gaps = data.uncentred(centred) - origin
                squares = submodels.total * (pull + (1 - pull) * solved.left[:, None])
                first += weight @ gaps
                second += weight @ gaps**2
                noise = noise + weight @ (
                    squares * ((1 - pull) * variances + np.eye(1, len(first)) / data.rows)
                )
        spread = noise / (data.rows - 3) if data.rows > 3 else np.where(noise, np.inf, 0.0)
        return Averaged(draws, origin + first, np.sqrt(np.maximum(second - first**2, 0) + spread))

    def _residuals(self, data: Any) -> Iterator[tuple[Array, Array, Array, Array]]:
        """For each model, (values of g, rows): weights, residuals, leverages and the noise's squares."""
        fitted = self.submodels.data
        x, y = (data.matrix - fitted.center)[:, 1:].T.copy(), data.y - fitted.level
        most = int(np.clip(1e7 / fitted.rows, 100, FOR_SCORES))
        bins = int(np.clip(2 * most / len(self.probabilities), 4, 32 if fitted.rows < 1e4 else 4))
        for solved, weights, pulls in self._components(most, bins):
            for i, (columns, root) in enumerate(zip(solved.columns, solved.roots, strict=True)):
                whitened, used = root.T @ x[columns], weights[i] > 0
                pull = pulls[i, used, None]
                yield (
                    weights[i, used, None],
                    y - (1 - pull) * (solved.scores[i] @ whitened),
                    1 / fitted.rows + (1 - pull) * np.sum(whitened**2, axis=0),
                    self.submodels.total * (pull + (1 - pull) * solved.left[i]),
                )

    def _components(self, most: int, bins: int) -> Iterator[tuple[Solved, Array, Array]]:
        """Models that stand for all; and in each of some bins of g, the weight and mean 1 / (1 + g)."""
        places, chances = _representatives(self.probabilities, most)
        for solved in self.submodels.solve(self.models(places)):
            weights, pulls = np.zeros((2, len(solved.places), bins))
            for own, log_g, shares in self.submodels.weighing.posteriors(solved.ranks, solved.left):
                cell = np.minimum((shares.cumsum(axis=1) - shares / 2) * bins, bins - 1).astype(int)
                cell = (cell + bins * np.arange(len(own))[:, None]).ravel()
                for total, values in ((weights, shares), (pulls, shares / (1 + np.exp(log_g)))):
                    total[own] = np.bincount(cell, values.ravel(), len(own) * bins).reshape(
                        -1, bins
                    )
            yield (
                solved,
                weights * chances[solved.places, None],
                pulls / np.maximum(weights, 1e-300),
            )


@dataclass(frozen=True, eq=False)
class Indicators(Mixture):
    def quantile(self, q: float) -> Array:
        return (q > 1 - self.mean).astype(float)


def exact_fit(submodels: Submodels, rank: int, left: float) -> tuple[str, ...]:
    """The doubt, if the best model leaves only rounding though it has rows to spare."""
    return (EXACT_FIT,) * bool(
        left < 1e4 * submodels.floor < 1e-6 and rank < submodels.data.rows - 1
    )


def _representatives(chances: Array, most: int) -> tuple[Array, Array]:
    """The probable models with their own weights, and a systematic sample of the others."""
    possible = chances > 1e-14
    if possible.sum() <= most:
        return np.flatnonzero(possible), chances[possible]
    heavy = chances > 1 / most
    totals = np.cumsum(np.where(heavy, 0.0, chances))
    count = max(int(np.ceil(totals[-1] * most)), most // 20)
    light = np.searchsorted(totals, (np.arange(count) + 0.5) / count * totals[-1])
    light, repeats = np.unique(light, return_counts=True)
    return np.append(np.flatnonzero(heavy), light), np.append(
        chances[heavy], repeats * totals[-1] / count
    )
