"""A state-space model bound to its series."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmodels import priors
from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, Draws, Point, Rows, count_draws
from bayesmodels.data.times.series import Series
from bayesmodels.data.times.steps import fixed_length
from bayesmodels.errors import DataError, listing
from bayesmodels.families.series.layout import SystemLayout
from bayesmodels.families.series.structural import StructuralModel, on_model_scale
from bayesmodels.families.series.system_model import SystemModel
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
    Unavailable,
)
from bayesmodels.scores.future import Sequential

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable

    from bayesmodels.families.series.averaging import StateSpace

MOST_STEPS = 100_000
"""The longest forecast. It is over ten years of hours, and 4,000 paths of it would fill 3 GB."""


@dataclass(frozen=True, eq=False)
class KalmanProblem(Sequential):
    """A state-space model with its series and priors. Its rows are the times with an observation."""

    data: Series
    specification: StructuralModel | SystemModel
    prior: Mapping[str, Any]
    block_cells = 2**25  # any block of rows costs a pass over them all, so blocks are large

    @cached_property
    def layout(self) -> SystemLayout:
        return self.specification.layout(self.prior, self.data)

    @cached_property
    def state_space(self) -> "StateSpace":
        """The matrices with the data on the model's scale, ready to be filtered."""
        from bayesmodels.families.series.averaging import StateSpace
        from bayesmodels.families.series.local_clock import LocalClock, LocalClockStateSpace

        layout, table = self.layout, self.data.table
        data = np.hstack(
            [on_model_scale(self.data, layout.log).table.values, self.data.inputs - layout.centre]
        )
        state_space = StateSpace(layout, np.ascontiguousarray(data))
        if layout.local_seasons and (step := fixed_length(self.data.step)):
            return LocalClockStateSpace.spread(state_space, LocalClock(table.index, step))
        return state_space

    @cached_property
    def description(self) -> Description:
        layout = self.layout
        improper = [name for name, prior in self.prior.items() if not prior.proper]
        return Description(
            name=f"kalman {self.specification.name}",
            equation=self.specification.equation,
            variables={variable.name: tuple(variable.coords) for variable in layout.variables},
            n_parameters=int(sum(np.size(variable.guess) for variable in layout.unknowns)),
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
    def exact(self) -> "KnownSystem | Unavailable":
        if self.layout.unknowns:
            return Unavailable("only a System with every part known has a closed form")
        return KnownSystem(self)

    def build(self, rivals: tuple[str, ...] = ()) -> "pm.Model":
        from bayesmodels.families.series import model

        return model.build(self.state_space, self.observed, self._modes[0], rivals)

    @property
    def density(self) -> Density:
        def model() -> "pm.Model":
            return self.build(self._rivals)

        def log_likelihood(built: "pm.Model") -> "TensorVariable":
            from bayesmodels.families.series.model import summed_log_likelihood

            return summed_log_likelihood(built, self.state_space)

        def batched() -> Batched | Unavailable:
            from bayesmodels.families.series.posterior import batched

            return batched(self.state_space)

        return Density(
            model, log_likelihood, self._starts, cost=lambda: self.state_space.cost, batched=batched
        )

    def _starts(self, count: int, rng: np.random.Generator) -> Sequence[Point]:
        """Return the highest modes as starts for NUTS, with any rival sds joined as the model has them."""
        rivals = self._rivals
        return [
            {**mode, " or ".join(rivals): np.array([mode[name] for name in rivals])}
            if rivals
            else mode
            for mode in self._modes[:count]
        ]

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum | None:
        return None if self.layout.unknowns else Optimum({})

    @property
    def pass_cost(self) -> float:
        return self.state_space.cost

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        return self.state_space.leave_one_out(draws, self.times[rows])

    def ahead(self, draws: Draws, rows: Rows, horizon: int = 1) -> Array:
        return self.state_space.ahead(draws, self.times[rows], horizon)

    def joint_log_likelihood(self, draws: Draws) -> Array:
        return self.state_space.log_likelihood(draws)

    def predictive(
        self, draws: Draws, new: Any = None, *, steps: Any = None, regressors: Any = None
    ) -> Predictive:
        """Forecast or, with no arguments, predict fresh observations at the fitted times.

        `new` is a number of steps to forecast, or the regressors at those steps.
        """
        series, table = self.data, self.data.table
        if isinstance(new, numbers.Number) or (new is not None and series.regressors is None):
            steps = new
        elif new is not None:
            regressors = new
        if steps is None and regressors is None:
            times = np.flatnonzero(~np.isnan(series.inputs).any(axis=1))
            return self.state_space.repeated(draws, times, table.index[times], table.columns)
        if steps is not None:
            steps = limits.whole_number("steps, the length of the forecast,", steps, 1, MOST_STEPS)
        inputs = series.future_inputs(regressors, steps)
        if np.isnan(inputs).any():
            raise DataError("The new regressors have missing values. A forecast needs them all.")
        return self.state_space.forecast(
            draws, inputs, series.following(len(inputs)), table.columns
        )

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        values = self.state_space.replicate(draws, self.times, rng, count_draws(draws))
        return self.state_space.in_units(self.state_space.as_observed(values, self.observed.index))

    def read(self, y: Any, regressors: Any = None) -> Series:
        return self.data.later(y, regressors)

    @cached_property
    def _modes(self) -> list[Point]:
        """The posterior's modes, the highest first, or just the guess where there is no gradient."""
        from bayesmodels.families.series.posterior import modes_by_gradient

        if self.layout.breaks or not self.layout.unknowns:
            return [{unknown.name: unknown.guess for unknown in self.layout.unknowns}]
        return modes_by_gradient(self.state_space.layout, self.state_space.data)

    @cached_property
    def _rivals(self) -> tuple[str, ...]:
        """The names of the sds that NUTS samples as one variable, the smallest first, if there are any.

        A weak autoregression is much like noise, and a strong one much like a level, so the data
        may tell only the sum of their variances.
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
