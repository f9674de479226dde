"""A regression with serial errors, and perhaps group terms and smooths too."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from types import ModuleType
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmodels import priors
from bayesmodels.core.arrays import (
    Array,
    Draws,
    Point,
    Rows,
    blocks,
    count_draws,
    normal_log_density,
    take,
)
from bayesmodels.core.records import field_values
from bayesmodels.data.formulas.serial_design import Links, SerialDesign
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.errors import DataError
from bayesmodels.families.regression.default_priors.defaults import Defaults
from bayesmodels.families.regression.groups.problem import (
    GroupedRegression,
    known_arguments,
)
from bayesmodels.families.regression.groups.shifts import new_group_variance
from bayesmodels.families.regression.groups.solver.marginal import MarginalPosterior
from bayesmodels.families.regression.groups.solver_choice import integrates_exactly, unsolved
from bayesmodels.families.regression.problem import Regression
from bayesmodels.families.regression.responses import NORMAL, Response
from bayesmodels.families.regression.responses.arithmetic import Arithmetic, Operand
from bayesmodels.families.regression.serial import errors
from bayesmodels.families.regression.serial.errors import CorrelationPrior, at_gaps
from bayesmodels.families.regression.serial.marginal import SerialMarginal
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.priors.named import Hyper
from bayesmodels.problem import Description, Predictive, Unavailable


def kind_for(data: RegressionData) -> type[Regression]:
    """Return the class of regression that these rows need, unless they have a closed form."""
    if isinstance(data, GroupedRows):
        return SerialRegression if data.serial else GroupedRegression
    return Regression


@dataclass(frozen=True, eq=False)
class SerialRegression(GroupedRegression):
    """Its `distribution` is that of a row alone. Its likelihood and predictions allow for the neighbours."""

    independent = False

    @classmethod
    def checked(
        cls,
        data: RegressionData,
        family: Response,
        prior: Any,
        hyper: Hyper = "integrate",
        *,
        defaults: Defaults | None = None,
        centers: Mapping[str, Array] | None = None,
    ) -> Self:
        if family is not NORMAL or data.parts or data.weights is not None:
            raise DataError(
                "ar1() needs a normal response, with no noise=, weights=, se= or bounds=. Otherwise "
                "give each series effects of its own, as in (time | id), or use s(time)."
            )
        stated = {}
        if isinstance(prior, Mapping) and "rho" in prior:
            prior = dict(prior)
            stated["rho"] = rho = prior.pop("rho")
            if not (isinstance(rho, priors.Beta) and np.ndim(rho.alpha) == np.ndim(rho.beta) == 0):
                raise DataError(
                    f"The prior for 'rho' must be such as priors.Beta(2, 2), not {rho!r}."
                )
        problem = super().checked(data, family, prior, hyper, defaults=defaults, centers=centers)
        return replace(problem, prior=problem.prior | stated)

    @property
    def serial(self) -> SerialDesign:
        assert self.data.serial
        return self.data.serial

    @property
    def rho_prior(self) -> CorrelationPrior:
        """The stated Beta prior, or else a uniform one over the correlations that the gaps allow."""
        if "rho" in self.prior:
            return CorrelationPrior(self.prior["rho"], 0.0)
        return CorrelationPrior(priors.Beta(1.0, 1.0), -1.0 if self.serial.is_even else 0.0)

    @cached_property
    def neighbours(self) -> tuple[Links, Links]:
        """The row before each fitted row, and the row after it."""
        return self.serial.neighbours(self.data.frame, self.data.frame)

    @cached_property
    def marginal(self) -> MarginalPosterior | Unavailable:
        if reason := self.surface.unsuited:
            return reason
        if not integrates_exactly(self, self.random):
            return Unavailable("with serial errors it needs a normal prior for the coefficients")
        earlier, is_linked = self.neighbours[0].rows, np.isfinite(self.neighbours[0].gaps)
        for design, rows in zip(self.data.random, self.data.random_rows, strict=True):
            if rows.codes is not None and np.any((rows.codes != rows.codes[earlier]) & is_linked):
                return Unavailable(f"the grouping {design.name!r} changes within a series")
        return self._rough_marginal

    @property
    def _rough_marginal(self) -> SerialMarginal:
        return SerialMarginal(
            **field_values(unsolved(self, self.random, self._integrated)), rho_prior=self.rho_prior
        )

    # The contract

    @cached_property
    def description(self) -> Description:
        plain, serial = super().description, self.serial
        unit = " days" if self.data.held_inputs[serial.time].dtype.kind in "mM" else ""
        gap = f"{serial.step:.4g}{unit}"
        note = f"'rho' is the correlation of two errors that are {gap} apart in {serial.time!r}."
        if not serial.is_even:
            note += " The gaps are uneven, so it cannot be negative."
        return replace(
            plain,
            equation=f"{plain.equation}, with errors that follow {serial.written.text}",
            variables={**plain.variables, "rho": ()},
            n_parameters=plain.n_parameters + 1,
            notes=(*plain.notes, note),
            predicted="It scores a row given the rest of its series, before and after it.",
        )

    def observe(
        self, pm: ModuleType, xp: Arithmetic, eta: Operand, params: Point, **arguments: object
    ) -> None:
        from bayesmodels.families.regression.serial.model import observe_series

        observe_series(self.rho_prior, self.neighbours[0], eta, params["sigma"], **arguments)

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        """Condition on the row's two neighbours and on the effects. A new group's are integrated out."""
        fitted = self._with_levels_of(draws)
        chosen = fitted.data.take(rows)
        links = [Links(side.rows[rows], side.gaps[rows]) for side in self.neighbours]
        shift, sd = fitted.given_neighbours(draws, *links)
        sd = np.sqrt(sd**2 + new_group_variance(fitted.random, draws, chosen))
        return normal_log_density(chosen.y, known_arguments(fitted, draws, chosen)[0] + shift, sd)

    def left_out_log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        return self.log_likelihood(draws, rows)

    @cached_property
    def repeats(self) -> tuple[Array, Array]:
        return np.arange(len(self.data.y)), np.arange(len(self.data.y))

    def joint_log_likelihood(self, draws: Draws) -> Array:
        return super().joint_log_likelihood(draws) if self.random else self.given_effects(draws)

    def given_effects(self, draws: Draws) -> Array:
        """Return the log likelihood of all the rows, with any effects at their draws. Shape (draws,)."""
        parts = (take(draws, part) for part in blocks(count_draws(draws), len(self.data.y)))
        terms = (
            normal_log_density(self.data.y, *self.for_residuals(some).arguments) for some in parts
        )
        return np.concatenate([by_row.sum(axis=1) for by_row in terms])

    def for_residuals(self, draws: Draws) -> Mixture:
        """Return the distribution of each row given the previous one."""
        previous = self.neighbours[0]
        shift, sd = self.given_neighbours(
            draws, previous, previous._replace(gaps=previous.gaps + np.inf)
        )
        return Mixture("norm", (self.mean_response(draws) + shift, sd))

    def given_neighbours(self, draws: Draws, before: Links, after: Links) -> tuple[Array, Array]:
        """Return the mean and sd of some errors, given those of these fitted rows. Shape (draws, rows)."""
        *weights, sd = errors.between(
            *(at_gaps(draws["rho"], side.gaps) for side in (before, after))
        )
        mean = np.zeros(sd.shape)
        for weight, side in zip(weights, (before, after), strict=True):
            if np.isfinite(side.gaps).any():
                rows = self.data.take(side.rows)
                mean += weight * (rows.y - known_arguments(self, draws, rows)[0])
        return mean, draws["sigma"][:, None] * sd

    def information_times(self, part: str, point: Point, rows: Array, changes: Array) -> Array:
        """Multiply by the precision matrix of these rows' errors, which links only neighbours."""
        before, after = self.subset(rows).neighbours
        rho = np.atleast_1d(point["rho"])
        on_before, on_after, sd = errors.between(
            at_gaps(rho, before.gaps), at_gaps(rho, after.gaps)
        )
        surprises = (
            changes - on_before * changes[:, before.rows] - on_after * changes[:, after.rows]
        )
        return surprises / (point["sigma"] * sd) ** 2

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        noise = errors.simulate(draws["rho"], self.neighbours[0], rng)
        return self.mean_response(draws) + draws["sigma"][:, None] * noise

    @cached_property
    def predicting(self) -> "SerialForecast":
        return SerialForecast(
            **{field.name: getattr(self, field.name) for field in fields(Regression)}
        )

    def predictive(self, draws: Draws, new: Any = None, **per_row: Any) -> Predictive:
        return self.predicting.predictive(draws, new, **per_row)

    def without(self, term: str) -> Regression:  # type: ignore[override]
        data, prior = self.smaller(term)
        kind = kind_for(data)
        if kind is not SerialRegression:
            prior.pop("rho", None)
        return replace(kind.checked(data, self.response, prior), evidence_model=self.evidence_model)

    def _with_levels_of(self, draws: Draws) -> "SerialRegression":
        """Mark as new the groups that were added after these draws were made, as by rows to be scored."""
        counts = [draws[term.effect].shape[1] for term in self.random]
        if counts == [term.count for term in self.random]:
            return self
        pairs = zip(self.data.random, counts, strict=True)
        designs = tuple(replace(design, levels=design.levels[:count]) for design, count in pairs)
        return self.with_data(replace(self.data, random=designs))


class SerialForecast(SerialRegression):
    """The model of new rows, each given the nearest fitted rows of its series.

    A row at the time of a fitted one is taken for a fresh copy of it, and so is given none.
    """

    def distribution(self, draws: Draws, rows: RegressionData | None = None) -> Mixture:
        rows = rows or self.data
        shift, sd = self.given_neighbours(draws, *self._links(rows))
        return Mixture("norm", (self.mean_response(draws, rows) + shift, sd))

    def predictive(self, draws: Draws, new: Any = None, **per_row: Any) -> Predictive:
        rows = self.rows_at(new, **per_row)
        repeated = self.draws_for(draws, rows)
        predictive = GroupedRegression.predictive(self, draws, new, **per_row)
        return replace(predictive, simulate=lambda rng: self._paths(repeated, rows, rng))

    def _paths(self, draws: Draws, rows: RegressionData, rng: np.random.Generator) -> Array:
        """Draw the rows jointly. Shape (draws, rows).

        Errors are simulated for them and their fitted neighbours together, and then moved by the
        conditional mean of how far those neighbours' are from the real ones (Matheron's rule).
        """
        links, count = self._links(rows), len(rows.y)
        nearest = np.unique(np.concatenate([side.rows[np.isfinite(side.gaps)] for side in links]))
        both = pd.concat([rows.held_inputs, self.data.held_inputs.iloc[nearest]])
        both = both.astype(dict.fromkeys(self.serial.written.keys, "category"))
        noise = draws["sigma"][:, None] * errors.simulate(
            draws["rho"], self.serial.previous(both), rng
        )
        paths = self.distribution(draws, rows).arguments[0] + noise[:, :count]
        weights = errors.between(*(at_gaps(draws["rho"], side.gaps) for side in links))[:2]
        for weight, side in zip(weights, links, strict=True):
            places = np.minimum(count + np.searchsorted(nearest, side.rows), noise.shape[1] - 1)
            paths -= weight * noise[:, places]
        return paths

    def _links(self, rows: RegressionData) -> list[Links]:
        new, fitted = rows.held_inputs, self.data.held_inputs
        is_copy = self.serial.is_among(new, fitted)
        sides = self.serial.neighbours(new, fitted)
        return [side._replace(gaps=np.where(is_copy, np.inf, side.gaps)) for side in sides]
