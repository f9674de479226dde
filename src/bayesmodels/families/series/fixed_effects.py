"""The part of a structure that is a regression: unchanging seasons, regressors and the calendar."""

from functools import cached_property

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.times.series import Series
from bayesmodels.data.times.steps import fixed_length
from bayesmodels.families.series.components import Harmonics
from bayesmodels.families.series.local_clock import LocalClock
from bayesmodels.families.series.structural import StructuralModel
from bayesmodels.priors import Normal


@record()
class FixedEffects:
    """The columns of a `structure` whose seasons do not change. A subclass adds the moving part."""

    structure: StructuralModel

    @property
    def log(self) -> bool:
        """Whether the coefficients add to the log of the series, or of its mean."""
        return self.structure.log

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        """The terms of each vector of coefficients, in the order of the `columns`."""
        waves = [
            f"{wave} {order} of {part.period:g}"
            for part in self._seasons
            for wave, order in zip(
                ("cos", "sin") * part.states, np.repeat(part.orders, 2)[: part.states], strict=False
            )
        ]
        vectors = {
            "trend": ["each step"] if self.structure.trend else [],
            "seasonal": waves,
            "coef": list(self.structure.terms),
            "calendar": [term.label for term in self.structure.calendar.terms],
        }
        return {name: terms for name, terms in vectors.items() if terms}

    def columns(self, series: Series, times: Array, index: pd.Index, inputs: Array) -> Array:
        """Return the design at these positions, which have these labels and regressors: (times, terms)."""
        structure = self.structure
        drift = [times[:, None]] if structure.trend else []
        waves = [part.columns(self.on_clock(series, times, index)) for part in self._seasons]
        centred = np.nan_to_num(inputs - structure.centre)
        return np.hstack([*drift, *waves, centred, structure.calendar.columns(index, self.log)])

    def on_clock(self, series: Series, times: Array, index: pd.Index) -> Array:
        """Return the positions that the seasons see, which move when the local clocks change."""
        if self.structure.local_clock and (step := fixed_length(series.step)):
            return times - LocalClock(series.table.index, step).lags(index)
        return times

    @property
    def owners(self) -> list[str]:
        """The component that each of the `columns` is shown in."""
        structure = self.structure
        waves = [f"seasonal_{part.period:g}" for part in self._seasons for _ in range(part.states)]
        others = len(structure.terms) + len(structure.calendar.terms)
        regression = "regression" if structure.terms else "calendar"
        return ["level"] * bool(structure.trend) + waves + [regression] * others

    def season_prior(self, sd: float) -> dict[str, Normal]:
        """Return the prior of the waves, if there are any, under which each season has this sd."""
        relative_sds = [part.relative_sds for part in self._seasons]
        return {"seasonal": Normal(0, sd * np.hstack(relative_sds))} if relative_sds else {}

    @property
    def _seasons(self) -> list[Harmonics]:
        return [part for part in self.structure.parts if isinstance(part, Harmonics)]
