"""A factor analysis of items, with k factors, bound to its data."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bayesmodels.core.arrays import Array, Draws, Rows, thin
from bayesmodels.data.tables.table import Table
from bayesmodels.errors import DataWarning, listing, warn
from bayesmodels.families.factors.factor.coordinates import FactorCoordinates
from bayesmodels.families.factors.factor.estimates import FactorEstimate, Maximiser
from bayesmodels.families.factors.factor.ordinal import rows as by_row
from bayesmodels.families.factors.factor.ordinal.gibbs import OrdinalSampler
from bayesmodels.families.factors.factor.ordinal.items import Ratings
from bayesmodels.families.factors.factor.ordinal.posterior import (
    PROPAGATION_COST,
    DistinctRows,
    OrdinalPosterior,
    log_likelihoods,
)
from bayesmodels.families.factors.factor.problem import FactorProblem
from bayesmodels.families.factors.gaussian.em import iterate
from bayesmodels.families.factors.gaussian.parameters import FactorParameters
from bayesmodels.families.factors.gaussian.spectrum import Spectrum
from bayesmodels.multivariate.result import ROUGH_SE
from bayesmodels.numerics.gap_patterns import CompressedRows
from bayesmodels.numerics.marginals import Marginals
from bayesmodels.problem import Description, Evidence, Observed

if TYPE_CHECKING:
    import pymc as pm

GIBBS_ROUNDS = 2
"""The rounds over the parameters in a sweep. More would not help, as the censoring sets the pace."""
EM_TOLERANCE = 1e-4
"""The least tolerance of EM in nats. The likelihood itself is not more accurate."""
EM_COST = 3e10
"""The nanoseconds that EM may take, within `EM_STEP_LIMITS`."""
EM_STEP_LIMITS = (10, 500)
PROPAGATION_TOLERANCE = 1e-3
"""That of each E step, which is far finer than the posterior's spread."""
THRESHOLDS_NOTE = (
    "The thresholds are set from the answers' shares, at no charge. That is the same for every k, "
    "but flatters it against other kinds of model."
)


@dataclass(frozen=True, eq=False)
class OrdinalFactorProblem(FactorProblem):
    """Each item is cut from a variable, and a row's variables are N(mean, loadings loadings' + Psi)."""

    data: Ratings
    typical_nats: ClassVar[float] = 0.15
    rivals_cost: ClassVar[float] = 5e9
    winners_se: ClassVar[float] = ROUGH_SE

    @cached_property
    def description(self) -> Description:
        normal, items = super().description, self.data.items
        sizes = np.array([len(item.answers) for item in items if item])
        names = [name for name, item in zip(self.table.columns, items, strict=True) if item]
        which = "Every column" if len(names) == len(items) else listing(names)
        verb = "are" if 1 < len(names) < len(items) else "is"
        note = (
            f"{which} {verb} read as ordered answers, whose spacing means nothing. items='normal' "
            "takes the values as measurements. The loadings are of polychoric correlations."
        )
        return replace(
            normal,
            name=f"{normal.name} ordinal",
            equation=normal.equation.replace("x ~", "variables ~")
            + "; each item is its variable cut at thresholds",
            n_parameters=normal.n_parameters
            + int(np.sum(sizes - 3)),  # a mean and an sd stand for two
            caption=normal.caption.replace(
                "the data's units", "the units of the items' normal variables"
            ),
            notes=(*normal.notes, note),
            evidence_note=THRESHOLDS_NOTE if sizes.max() > 3 else "",
        )

    def build(self) -> "pm.Model":
        from bayesmodels.families.factors.factor.ordinal import model

        return model.build(self._posterior, self.description.coords)

    # The rows

    @property
    def all_rows(self) -> Table:
        return self.data.given

    @cached_property
    def table(self) -> Table:
        return self.data.given.without_empty_rows()

    @cached_property
    def observed(self) -> Observed:
        is_item = [item is not None for item in self.data.items]
        cells = int(self.table.counts @ is_item)
        return replace(super().observed, discrete=all(is_item), discrete_cells=cells)

    def read(self, x: Any) -> Ratings:
        rows = self.data.with_rows(self.all_rows.matching(x))
        if unseen := rows.unseen_answers():
            warn(f"{unseen} Each counts as the nearest fitted answer.", DataWarning)
        return rows

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        values = self.table.values[rows]
        terms = log_likelihoods(*self.data.intervals(values), self.parameters(draws))
        return terms - ~np.isnan(values) @ np.log(self.data.scale)

    def gap_marginals(self, draws: Draws, values: Array) -> Marginals:
        return by_row.gap_marginals(
            self.data, self.parameters(self._to_average(draws, values)), values
        )

    def draw_gaps(self, draws: Draws, values: Array, rng: np.random.Generator) -> Array:
        return by_row.draw_gaps(self.data, self.parameters(draws), values, rng)

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        return self.data.answers(self.parameters(draws).simulate(self.data.shape[0], rng))

    def expected_scores(self, draws: Draws, values: Array) -> Array:
        draws = self._to_average(draws, values)
        return by_row.expected_scores(
            self.data, self.parameters(draws), values, self.score_root(draws)
        )

    def expected_rows(self, draws: Draws, values: Array) -> Array:
        return by_row.expected_rows(
            self.data, self.parameters(self._to_average(draws, values)), values
        )

    @staticmethod
    def _to_average(draws: Draws, values: Array) -> Draws:
        return thin(draws, by_row.draws_to_average(values))

    # Inference

    @cached_property
    def sampler(self) -> OrdinalSampler:
        data, count = self.data, self.data.shape[0]
        counts, zeros = np.zeros(count), np.zeros(count)
        counts[0] = count
        start = np.nan_to_num(data.scaled(data.nonempty.values))
        rows = CompressedRows(start, np.ones(count), counts, zeros.astype(np.int64), zeros)
        rows = rows.with_prior_mean(self.prior.scaled_centre(data), self.prior.kappa)
        model = self.k, self.prior.for_gibbs, GIBBS_ROUNDS, self._posterior
        return OrdinalSampler(rows, *model, *data.intervals(self.table.values), data.pivots)

    @property
    def density_cost(self) -> float:
        return self._distinct_rows.lower.size * (PROPAGATION_COST + 4 * self.k**2)

    def approximate_evidence(self) -> Evidence:
        evidence = super().approximate_evidence()
        hidden = (self.k + 1) * self.data.shape[1] * (1 - self._information_share) / 3
        return replace(evidence, se=evidence.se + hidden)

    def _sampler_model(self) -> "pm.Model":
        from bayesmodels.families.factors.factor.ordinal.model import sampler_model

        return sampler_model(self._posterior)

    def _maximised(self, maximise: Maximiser, tolerance: float) -> FactorEstimate:
        """Run EM over the censored variables, from the estimate for their normal scores."""
        steps = int(np.clip(EM_COST / self.density_cost, *EM_STEP_LIMITS))
        estimate, _, converged = iterate(
            self._expected_spectrum,
            maximise(self.data.spectrum, None),
            lambda spectrum, last: maximise(spectrum, last.noise),
            max(tolerance, EM_TOLERANCE),
            steps,
        )
        return replace(estimate, converged=estimate.converged and converged)

    def _expected_spectrum(self, parameters: FactorParameters) -> tuple[Spectrum, float]:
        """Take the E step: give the variables' expected scatter, and the log likelihood.

        By Fisher's identity, the expected statistics follow from the gradients. The variable of a
        yes-or-no item has no scale of its own, and is given the one that the prior expects.
        """
        from bayesmodels.families.factors.factor.ordinal.propagation import gradients

        rows, count = self._distinct_rows, self.data.shape[0]
        parts = parameters.mean[0], parameters.loadings[0], parameters.noise_variances[0, 0]
        mean, loadings, noise = (np.array(part, order="C") for part in parts)
        total, by_mean, by_covariance = gradients(
            rows.lower, rows.upper, rows.counts, mean, loadings, noise, PROPAGATION_TOLERANCE
        )
        covariance = loadings @ loadings.T + np.diag(noise)
        shift = covariance @ by_mean / count
        scatter = (
            count * (covariance - np.outer(shift, shift))
            + 2 * covariance @ by_covariance @ covariance
        )
        pivots = self.data.pivots
        usual_noise = self.prior.noise_shape / self.prior.noise_rate
        stretches = np.where(np.isnan(pivots), 1.0, np.sqrt(usual_noise / noise))
        mean = mean + shift + (stretches - 1) * (mean + shift - np.nan_to_num(pivots))
        return Spectrum.from_scatter(mean, scatter * np.outer(stretches, stretches), count), total

    @cached_property
    def _distinct_rows(self) -> DistinctRows:
        return DistinctRows.of(self.data)

    @property
    def _information_share(self) -> float:
        """Roughly what the answers say of the loadings, as a share of what the variables would."""
        shares = self.data.nonempty.column_means(self.data.origin, power=2) / self.data.scale**2
        return float(np.mean(shares) ** 1.5)

    @cached_property
    def _posterior(self) -> OrdinalPosterior:  # type: ignore[override]
        effective_rows = self.data.share_present * self._information_share * self.data.shape[0]
        coordinates = FactorCoordinates.around(self.typical, self.prior, effective_rows)
        return OrdinalPosterior(
            self.data,
            self._distinct_rows,
            self.prior,
            coordinates,
            self.typical.parameters.column_sds[0, :, 0],
        )
