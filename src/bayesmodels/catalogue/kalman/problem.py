"""A state-space model bound to its series."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.kalman.general import General
from bayesmodels.catalogue.kalman.layout import Layout
from bayesmodels.catalogue.kalman.structural import Components, modelled
from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Draws, Point, Rows, count_draws
from bayesmodels.data.series import Series
from bayesmodels.data.steps import fixed_length
from bayesmodels.errors import DataError, listing
from bayesmodels.problem import (
    Batched,
    Density,
    Description,
    Evidence,
    Objective,
    Observed,
    Optimum,
    Predictive,
    Problem,
)
from bayesmodels.scores.future import Sequential

if TYPE_CHECKING:
    import pymc as pm

    from bayesmodels.catalogue.kalman.averaging import Passes

MOST_STEPS = 100_000


@dataclass(frozen=True, eq=False)
class KalmanProblem(Sequential):
    """Its rows are the times at which something was observed."""

    data: Series
    form: Components | General
    prior: Mapping[str, Any]
    block_cells = 2**25

    @cached_property
    def layout(self) -> Layout:
        return self.form.layout(self.prior, self.data)

    @cached_property
    def passes(self) -> "Passes":
        from bayesmodels.catalogue.kalman.averaging import Passes
        from bayesmodels.catalogue.kalman.clocks import Clock, LocalPasses

        layout, table = self.layout, self.data.table
        data = np.hstack(
            [modelled(self.data, layout.log).table.values, self.data.inputs - layout.centre]
        )
        passes = Passes(layout, np.ascontiguousarray(data))
        if layout.local_seasons and (step := fixed_length(self.data.step)):
            return LocalPasses.spread(passes, Clock(table.index, step))
        return passes

    @cached_property
    def description(self) -> Description:
        layout = self.layout
        improper = [name for name, prior in self.prior.items() if not prior.proper]
        return Description(
            name=f"kalman {self.form.name}",
            equation=self.form.equation,
            variables={each.name: tuple(each.coords) for each in layout.variables},
            n_parameters=int(sum(np.size(each.guess) for each in layout.unknowns)),
            coords=layout.coords,
            prior=self.prior,
            notes=(*self.data.notes, *layout.notes),
            no_evidence=f"the prior of {listing(improper)} is improper" if improper else "",
        )

    @cached_property
    def observed(self) -> Observed:
        table = self.data.table.without_empty_rows()
        return Observed(table.values, table.index, table.columns)

    @cached_property
    def exact(self) -> "KnownSystem | str":
        if self.layout.unknowns:
            return "only a System with every part known has a closed form"
        return KnownSystem(self)

    def build(self, rivals: tuple[str, ...] = ()) -> "pm.Model":
        from bayesmodels.catalogue.kalman import model

        return model.build(self.passes, self.observed, self._modes[0], rivals)

    @property
    def density(self) -> Density:
        def model() -> "pm.Model":
            return self.build(self._rivals)

        def log_likelihood(built: "pm.Model") -> Any:
            from bayesmodels.catalogue.kalman.model import summed_log_likelihood

            return summed_log_likelihood(built, self.passes)

        def batched() -> Batched | str:
            from bayesmodels.catalogue.kalman.posterior import batched

            return batched(self.passes)

        return Density(
            model, log_likelihood, self._starts, cost=lambda: self.passes.cost, batched=batched
        )

    def _starts(self, count: int, rng: np.random.Generator) -> Sequence[Point]:
        rivals = self._rivals
        return [
            {**mode, " or ".join(rivals): np.array([mode[name] for name in rivals])}
            if rivals
            else mode
            for mode in self._modes[:count]
        ]

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum | None:
        return None if self.layout.unknowns else Optimum({})

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        return self.passes.leave_one_out(draws, self.times[rows])

    def ahead(self, draws: Draws, rows: Rows, horizon: int = 1) -> Array:
        return self.passes.ahead(draws, self.times[rows], horizon)

    def joint_log_likelihood(self, draws: Draws) -> Array:
        return self.passes.log_likelihood(draws)

    def predictive(
        self, draws: Draws, new: Any = None, *, steps: Any = None, regressors: Any = None
    ) -> Predictive:
        """`new` is a number of steps to forecast, or the regressors at those steps."""
        series, table = self.data, self.data.table
        if isinstance(new, numbers.Number) or (new is not None and series.regressors is None):
            steps = new
        elif new is not None:
            regressors = new
        if steps is None and regressors is None:
            times = np.flatnonzero(~np.isnan(series.inputs).any(axis=1))
            return self.passes.repeated(draws, times, table.index[times], table.columns)
        if steps is not None:
            steps = limits.whole_number("steps, the length of the forecast,", steps, 1, MOST_STEPS)
        inputs = series.future_inputs(regressors, steps)
        if np.isnan(inputs).any():
            raise DataError("The new regressors have missing values. A forecast needs them all.")
        return self.passes.forecast(draws, inputs, series.following(len(inputs)), table.columns)

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        values = self.passes.replicate(draws, self.times, rng, count_draws(draws))
        return self.passes.in_units(self.passes.as_observed(values, self.observed.index))

    def read(self, y: Any, regressors: Any = None) -> Series:
        return self.data.later(y, regressors)

    @cached_property
    def _modes(self) -> list[Point]:
        from bayesmodels.catalogue.kalman.posterior import modes_by_gradient

        if self.layout.breaks or not self.layout.unknowns:  # there is no gradient
            return [{each.name: each.guess for each in self.layout.unknowns}]
        return modes_by_gradient(self.passes.layout, self.passes.data)

    @cached_property
    def _rivals(self) -> tuple[str, ...]:
        """The sds that are sampled as one variable, the smallest first, if any are.

        A weak autoregression is much like noise, and a strong one much like a level.
        """
        rivals = ("sigma_obs", "sigma_level", "sigma_ar")
        kinds = {type(self.prior[name]) for name in rivals} if self.layout.lags else set()
        if kinds not in ({priors.HalfCauchy}, {priors.HalfNormal}):
            return ()
        return tuple(sorted(rivals, key=lambda name: float(self._modes[0][name])))


@dataclass(frozen=True, eq=False)
class KnownSystem:
    """The posterior of a model with no unknowns: its evidence is its likelihood."""

    problem: KalmanProblem
    problems = ()

    def __post_init__(self) -> None:
        terms = self.problem.ahead({}, slice(None))[0]
        if not np.isfinite(terms).all():
            raise DataError(
                f"The system gives row {self.problem.observed.index[np.argmin(np.isfinite(terms))]} "
                "no density: its variance is zero, or has overflowed. Give observation_cov some "
                "noise, and check that the transition does not explode."
            )

    def sample(self, size: int, rng: np.random.Generator) -> Draws:
        return {}

    def marginals(self, name: str) -> None:
        return None

    def evidence(self) -> Evidence:
        log = float(self.problem.joint_log_likelihood({})[0])
        return Evidence(log, 0.0, "exact", note="The likelihood, since nothing is learned.")

    def loo(self) -> Array:
        return self.log_predictive(self.problem)

    def log_predictive(self, held_out: Problem) -> Array:
        return held_out.log_likelihood({}, slice(None))[0]

    @property
    def predictive(self) -> Callable[..., Predictive]:
        """The problem's own, whose signature shows which options it takes."""
        return self.problem.predictive
