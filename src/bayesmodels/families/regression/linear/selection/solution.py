"""The exact posterior of a selection in which every model can be listed.

Given a model and g, the slopes are their least-squares values times 1 - `prior_share`, where
`prior_share` = 1 / (1 + g), and the predictive is Student's t. Everything here is a weighted sum of
those over the models and over a few bins of g.

A model's `unexplained` is its 1 - R^2, and its *code* has one bit for each term that may be left
out. A *case* is one observation, so a row of weight three is three cases.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array, Draws, log_sum_exp
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.families.regression.linear.selection.enumeration import (
    ListedModels,
    decoded,
    every_model,
)
from bayesmodels.families.regression.linear.selection.submodels import Submodels, SubsetFits
from bayesmodels.families.regression.problem import Regression
from bayesmodels.numerics.marginals import Empirical, Marginals, Mixture
from bayesmodels.problem import Evidence, Predictive, Unavailable

EXACT_FIT = (
    "Some terms give the response exactly but for rounding, so there is no noise against which to "
    "weigh the others. If one of them was computed from the response, leave it out."
)
MODELS_FOR_MOMENTS = 50_000
"""The most models over which the coefficients' moments are summed. Beyond it, rare ones are sampled."""
BINS_FOR_MOMENTS = 3
"""The bins of g for those moments. They are nearly linear in 1 / (1 + g), so few will do."""
MODELS_FOR_SCORES = (100, 8_000)
"""The fewest and the most models for a predictive score, in which each costs a pass over the rows."""
SCORE_CELLS = 1e7
"""The models times rows that a predictive score aims for, which bounds its time."""
BINS_FOR_SCORES = (4, 32)
"""The fewest and the most bins of g for a score. Few models leave time for more bins."""
MANY_ROWS = 1e4
"""With this many rows g is so large that its value hardly matters, and the fewest bins will do."""
QUANTILE_DRAWS = 8_000
"""The draws for the coefficients' quantiles, which leave 200 beyond each end of a 95% interval."""
NEGLIGIBLE_PROBABILITY = 1e-14
"""Even four million models that are each this improbable carry under 1e-7 of the posterior."""
ROUNDING_MARGIN = 1e4
"""A 1 - R^2 within this factor of that of rounding, or 100 in the sd, is an exact fit."""
EXACT_UNEXPLAINED = 1e-6
"""Unless the margin is below this, it is the response that has few digits, and not the fit exact."""
MOST_UNEVEN = 10.0
"""A row is refitted if leaving it out gives the models importance weights whose mean square is this
many times their squared mean. The sum would then rest on a tenth of them."""


@dataclass(frozen=True, eq=False)
class DrawsWithMoments(Empirical):
    """Marginals whose quantiles come from draws, and whose means and sds are known more exactly."""

    means: Array
    sds: Array

    @property
    def mean(self) -> Array:
        return self.means

    @property
    def sd(self) -> Array:
        return self.sds


@dataclass(frozen=True, eq=False)
class EnumeratedModels:
    """The `Solution` of a selection, as a sum over all its models."""

    problem: Regression
    submodels: Submodels

    @cached_property
    def _fits(self) -> ListedModels:
        return every_model(self.submodels)

    @cached_property
    def _posterior(self) -> tuple[Array, float]:
        """Each model's probability, and the log Bayes factor of the average against the intercept alone."""
        codes, ranks, unexplained = self._fits
        log_prior = self.submodels.space.log_weights[np.bitwise_count(codes)]
        log_joint = self.submodels.bayes_factors.log_factors(ranks, unexplained) + log_prior
        log_total = log_sum_exp(log_joint)
        return np.exp(log_joint - log_total), float(log_total - log_sum_exp(log_prior))

    @property
    def probabilities(self) -> Array:
        """The posterior probability of each listed model."""
        return self._posterior[0]

    def models(self, positions: Array) -> Array:
        """Return the models at these positions in the list. Shape (models, terms)."""
        return decoded(self.submodels.space, self._fits.codes[positions])

    def models_with(self, term: int, count: int) -> Array:
        """Return a systematic sample of the posterior's models, given that they have this term."""
        chances = self.probabilities
        for bit in np.flatnonzero(self.submodels.space.free == term):  # a kept term has none
            chances = (chances + 1e-300) * (self._fits.codes >> bit & 1)
        totals = np.cumsum(chances)
        return self.models(np.searchsorted(totals, (np.arange(count) + 0.5) / count * totals[-1]))

    @cached_property
    def inclusion(self) -> Array:
        """The posterior probability that each term is in."""
        space, codes = self.submodels.space, self._fits.codes
        shares = space.kept.astype(float)
        shares[space.free] = [self.probabilities @ (codes >> i & 1) for i in range(len(space.free))]
        return np.minimum(shares, 1.0)

    @property
    def problems(self) -> tuple[str, ...]:
        """A message if the most probable model fits exactly."""
        best = np.argmax(self.probabilities)
        return exact_fit(self.submodels, self._fits.ranks[best], self._fits.unexplained[best])

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        """Draw a model, then g given the model, and then the other variables given both."""
        positions = rng.choice(
            len(self.probabilities), size, p=self.probabilities / self.probabilities.sum()
        )
        g = self.submodels.bayes_factors.draw_g(
            self._fits.ranks[positions], self._fits.unexplained[positions], rng
        )
        return self.submodels.draw(self.models(positions), g, rng)

    def marginals(self, name: str) -> Marginals | None:
        """Return the posterior of `included` or `coef`, and None for any other variable."""
        if name == "included":
            return InclusionIndicators("bernoulli", (self.inclusion,))
        return self._coef if name == "coef" else None

    def evidence(self) -> Evidence:
        """Return the log of the prior-weighted sum of the models' evidences."""
        note = " ".join([f"A sum over {len(self.probabilities):,} models.", *self.problems])
        return Evidence(
            self.submodels.log_null + self._posterior[1], 0.0, "exact", not self.problems, note
        )

    def predictive(self, draws: Draws, new: Any = None) -> Predictive:
        """Return the predictive from the draws, which are first moved to have the exact mean."""
        coef = draws["coef"] + (self._coef.mean - draws["coef"].mean(axis=0))
        return self.problem.predictive({**draws, "coef": coef}, new)

    def loo(self) -> Array:
        """Return log p(y_i | the others) for each observation.

        Given a model and g it has a closed form, and 1 / p(y_i | others) is the posterior mean of
        that form's inverse.
        """
        from scipy.special import betaln

        data, rows = self.problem.data, self.submodels.data.rows
        log_mean_inverse, log_mean_inverse_square = np.full((2, len(data.y)), -np.inf)
        for weights, residuals, leverage, squares in self._residuals(data):
            one_minus_leverage = np.maximum(1 - leverage, 1e-15)
            remaining_share = np.maximum(1 - residuals**2 / one_minus_leverage / squares, 1e-15)
            log_given_model = (
                np.log(one_minus_leverage / squares) + (rows - 2) * np.log(remaining_share)
            ) / 2
            log_mean_inverse = np.logaddexp(
                log_mean_inverse, log_sum_exp(np.log(weights) - log_given_model, axis=0)
            )
            log_mean_inverse_square = np.logaddexp(
                log_mean_inverse_square, log_sum_exp(np.log(weights) - 2 * log_given_model, axis=0)
            )
        log_densities = -log_mean_inverse - betaln((rows - 2) / 2, 0.5)
        for row in np.flatnonzero(
            log_mean_inverse_square - 2 * log_mean_inverse > np.log(MOST_UNEVEN)
        ):
            log_densities[row] = self._refitted(int(np.searchsorted(data.cases, row)))
        return log_densities[data.cases]

    def log_predictive(self, held_out: Regression) -> Array:
        """Return log p(observation | fitted rows) for each observation of `held_out`."""
        from scipy.special import betaln

        rows, log_densities = self.submodels.data.rows, np.full(len(held_out.data.y), -np.inf)
        for weights, residuals, leverage, squares in self._residuals(held_out.data):
            spread = squares * (1 + leverage)
            log_terms = (
                np.log(weights) - (np.log(spread) + rows * np.log1p(residuals**2 / spread)) / 2
            )
            log_densities = np.logaddexp(log_densities, log_sum_exp(log_terms, axis=0))
        return log_densities[held_out.data.cases] - betaln((rows - 1) / 2, 0.5)

    def _refitted(self, case: int) -> float:
        """Return log p(one observation | the others), by listing the models again without it."""
        others = np.delete(np.arange(self.problem.data.n_cases), case)
        rest = self.problem.subset(others).exact
        assert not isinstance(rest, Unavailable)
        return float(rest.log_predictive(self.problem.subset(np.array([case])))[0])

    @cached_property
    def _coef(self) -> DrawsWithMoments:
        """The posterior of `coef`, whose variance is that between the models plus that within them."""
        data, submodels = self.submodels.data, self.submodels
        first_moment, second_moment, within_models = (
            np.zeros(len(data.center)),
            np.zeros(len(data.center)),
            0.0,
        )
        # About a draw, so that a precise coefficient loses no digits.
        draws = self.sample(QUANTILE_DRAWS, np.random.default_rng(0))["coef"]
        origin = np.median(draws, axis=0)
        for solved, weights, prior_shares in self._components(MODELS_FOR_MOMENTS, BINS_FOR_MOMENTS):
            slopes, variances = np.zeros((2, len(weights), len(first_moment)))
            cells = np.arange(len(weights))[:, None], 1 + solved.columns
            slopes[cells], variances[cells] = solved.slopes, np.sum(solved.roots**2, axis=2)
            intercept_roots = np.einsum("mi,mij->mj", data.center[1 + solved.columns], solved.roots)
            variances[:, 0] = np.sum(intercept_roots**2, axis=1)
            for weight, prior_share in zip(weights.T, prior_shares.T[:, :, None], strict=True):
                centred = (1 - prior_share) * slopes
                centred[:, 0] = submodels.levels(centred[:, 1:])
                deviations = data.uncentred(centred) - origin
                squares = submodels.total_squares * (
                    prior_share + (1 - prior_share) * solved.unexplained[:, None]
                )
                first_moment += weight @ deviations
                second_moment += weight @ deviations**2
                within_models = within_models + weight @ (
                    squares
                    * ((1 - prior_share) * variances + np.eye(1, len(first_moment)) / data.rows)
                )
        spread = (
            within_models / (data.rows - 3)
            if data.rows > 3
            else np.where(within_models, np.inf, 0.0)
        )
        return DrawsWithMoments(
            draws,
            origin + first_moment,
            np.sqrt(np.maximum(second_moment - first_moment**2, 0) + spread),
        )

    def _residuals(self, data: RegressionData) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Give what each model's Student's t predictive needs at the rows of `data`.

        That is the (bins, 1) weights of the bins of g, the (bins, rows) residuals and leverages,
        and the (bins, 1) sums of squares behind sigma.
        """
        fitted = self.submodels.data
        x, y = (data.matrix - fitted.center)[:, 1:].T.copy(), data.y - fitted.level
        max_models = int(np.clip(SCORE_CELLS / fitted.rows, *MODELS_FOR_SCORES))
        bins = BINS_FOR_SCORES[0]
        if fitted.rows < MANY_ROWS:
            bins = int(np.clip(2 * max_models / len(self.probabilities), *BINS_FOR_SCORES))
        for solved, weights, prior_shares in self._components(max_models, bins):
            for i, (columns, root) in enumerate(zip(solved.columns, solved.roots, strict=True)):
                whitened, used = root.T @ x[columns], weights[i] > 0
                prior_share = prior_shares[i, used, None]
                yield (
                    weights[i, used, None],
                    y - (1 - prior_share) * (solved.scores[i] @ whitened),
                    1 / fitted.rows + (1 - prior_share) * np.sum(whitened**2, axis=0),
                    self.submodels.total_squares
                    * (prior_share + (1 - prior_share) * solved.unexplained[i]),
                )

    def _components(self, max_models: int, bins: int) -> Iterator[tuple[SubsetFits, Array, Array]]:
        """Give batches of representative models, with their posterior of g cut into bins of equal mass.

        Each item has the fits, and then the (models, bins) joint probabilities and means of 1 / (1
        + g).
        """
        positions, chances = _representatives(self.probabilities, max_models)
        for solved in self.submodels.solve(self.models(positions)):
            weights, prior_shares = np.zeros((2, len(solved.positions), bins))
            for batch, log_g, shares in self.submodels.bayes_factors.posteriors(
                solved.ranks, solved.unexplained
            ):
                cell = np.minimum((shares.cumsum(axis=1) - shares / 2) * bins, bins - 1).astype(int)
                cell = (cell + bins * np.arange(len(batch))[:, None]).ravel()
                for total, values in (
                    (weights, shares),
                    (prior_shares, shares / (1 + np.exp(log_g))),
                ):
                    total[batch] = np.bincount(cell, values.ravel(), len(batch) * bins).reshape(
                        -1, bins
                    )
            yield (
                solved,
                weights * chances[solved.positions, None],
                prior_shares / np.maximum(weights, 1e-300),
            )


@dataclass(frozen=True, eq=False)
class InclusionIndicators(Mixture):
    """Bernoulli marginals, whose quantiles are exactly 0 or 1."""

    def quantile(self, q: float) -> Array:
        return (q > 1 - self.mean).astype(float)


def exact_fit(submodels: Submodels, rank: int, unexplained: float) -> tuple[str, ...]:
    """Return a doubt if the best model leaves only rounding error, though it has rows to spare."""
    is_exact = unexplained < ROUNDING_MARGIN * submodels.least_unexplained < EXACT_UNEXPLAINED
    return (EXACT_FIT,) if is_exact and rank < submodels.data.rows - 1 else ()


def _representatives(chances: Array, max_models: int) -> tuple[Array, Array]:
    """Return the positions and weights of about `max_models` models that represent them all.

    The probable ones keep their own weights. The rest are sampled systematically, with at least a
    twentieth of the places.
    """
    possible = chances > NEGLIGIBLE_PROBABILITY
    if possible.sum() <= max_models:
        return np.flatnonzero(possible), chances[possible]
    heavy = chances > 1 / max_models
    totals = np.cumsum(np.where(heavy, 0.0, chances))
    count = max(int(np.ceil(totals[-1] * max_models)), max_models // 20)
    light = np.searchsorted(totals, (np.arange(count) + 0.5) / count * totals[-1])
    light, repeats = np.unique(light, return_counts=True)
    return np.append(np.flatnonzero(heavy), light), np.append(
        chances[heavy], repeats * totals[-1] / count
    )
