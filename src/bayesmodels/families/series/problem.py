"""A state-space model bound to its series."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesmodels import priors
from bayesmodels.core.arrays import Array, Draws, Point, Rows, count_draws
from bayesmodels.data.times.series import Series
from bayesmodels.data.times.steps import fixed_length
from bayesmodels.engines.declared.peaks import THOROUGH, Effort
from bayesmodels.errors import listing
from bayesmodels.families.series.calendar import Calendar
from bayesmodels.families.series.layout import SystemLayout
from bayesmodels.families.series.seasons import periods_of
from bayesmodels.families.series.series_problem import AutoOptions, SeriesProblem
from bayesmodels.families.series.structural import StructuralModel, on_model_scale
from bayesmodels.families.series.system_model import SystemModel
from bayesmodels.problem import (
    Batched,
    Density,
    Description,
    Objective,
    Optimum,
    Predictive,
    Unavailable,
)

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable

    from bayesmodels.families.series.averaging import StateSpace
    from bayesmodels.families.series.known_system import KnownSystem


@dataclass(frozen=True, eq=False)
class KalmanProblem(SeriesProblem):
    """A state-space model with its series and priors."""

    data: Series
    specification: StructuralModel | SystemModel
    prior: Mapping[str, Any]
    block_cells = 2**25  # any block of rows costs a pass over them all, so blocks are large

    @property
    def chosen_with(self) -> AutoOptions | None:
        model = self.specification
        return model.chosen_with if isinstance(model, StructuralModel) else None

    @property
    def calendar(self) -> Calendar:
        model = self.specification
        return model.calendar if isinstance(model, StructuralModel) else Calendar()

    @property
    def periods(self) -> list[float]:
        model = self.specification
        return (
            periods_of(model.seasonal or model.seasons)
            if isinstance(model, StructuralModel)
            else []
        )

    @property
    def log(self) -> bool:
        return self.layout.log

    @property
    def has_breaks(self) -> bool:
        return self.layout.breaks

    def allows(self, values: Array) -> Array:
        return (values > 0) | (not self.log)

    @cached_property
    def layout(self) -> SystemLayout:
        return self.specification.layout(self.prior, self.data)

    @cached_property
    def state_space(self) -> "StateSpace":
        """The matrices with the data on the model's scale, ready to be filtered."""
        from bayesmodels.families.series.averaging import StateSpace
        from bayesmodels.families.series.local_clock import LocalClock, LocalClockStateSpace

        layout, table = self.layout, self.data.table
        inputs = self._with_calendar(self.data.inputs, table.index) - layout.centre
        data = np.hstack([on_model_scale(self.data, layout.log).table.values, inputs])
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
            latent=tuple(p.name for p in layout.unknowns if p.name.endswith("_score")),
            no_evidence=f"the prior of {listing(improper)} is improper" if improper else "",
        )

    @cached_property
    def exact(self) -> "KnownSystem | Unavailable":
        if self.layout.unknowns:
            return Unavailable("only a System with every part known has a closed form")
        from bayesmodels.families.series.known_system import KnownSystem

        return KnownSystem.of(self, self.layout)

    def followed_by(self, later: Series) -> Self:
        """A known system filters only the later rows."""
        longer = super().followed_by(later)
        if not isinstance(self.exact, Unavailable):
            vars(longer)["exact"] = self.exact.continued(longer)  # in place of the cached property
        return longer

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

        return Density(
            model,
            log_likelihood,
            self._starts,
            cost=lambda: self.state_space.cost,
            batched=self.batched,
        )

    def batched(self, effort: Effort = THOROUGH) -> Batched | Unavailable:
        from bayesmodels.families.series.posterior import batched

        return batched(self.state_space, effort)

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

    def at_fitted_times(self, draws: Draws, times: Array) -> Predictive:
        table = self.data.table
        return self.state_space.repeated(draws, times, table.index[times], table.columns)

    def forecast(self, draws: Draws, inputs: Array, index: pd.Index) -> Predictive:
        inputs = self._with_calendar(inputs, index)
        state_space = self.state_space
        if not isinstance(self.exact, Unavailable):
            state_space = replace(state_space, layout=self.exact.onward, data=state_space.data[:0])
        return state_space.forecast(draws, inputs, index, self.data.table.columns)

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        values = self.state_space.replicate(draws, self.times, rng, count_draws(draws))
        return self.state_space.in_units(self.state_space.as_observed(values, self.observed.index))

    def components(self, draws: Draws, smoothed: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
        names, index = list(self.layout.components), self.data.table.index
        if len(self.layout.centre):
            names.append("regression" if self.data.regressors else "calendar")
        mean, sd = self.state_space.components(draws, smoothed)
        return pd.DataFrame(mean, index.copy(), names), pd.DataFrame(sd, index.copy(), names)

    def innovations(self, draws: Draws, rng: np.random.Generator) -> tuple[Array, int]:
        from bayesmodels.families.series import states

        state_space, layout = self.state_space, self.layout
        errors = np.array([states.innovations(*pair) for pair in state_space.given(draws)])
        # The first rows only settle the states, whose prior is wide.
        is_structural = isinstance(self.specification, StructuralModel)
        settling = len(layout.known.start) - layout.lags if is_structural else 1
        return state_space.as_observed(errors, self.data.table.index), settling

    def _with_calendar(self, inputs: Array, index: pd.Index) -> Array:
        return np.hstack([inputs, self.calendar.columns(index, self.log)])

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
