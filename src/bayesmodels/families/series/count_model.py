"""A structure for counts: the columns whose coefficients multiply its level, and its default priors."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.times.series import Series
from bayesmodels.data.times.steps import fixed_length
from bayesmodels.errors import DataError, counted, listing
from bayesmodels.families.series.components import Harmonics
from bayesmodels.families.series.local_clock import LocalClock
from bayesmodels.families.series.structural import StructuralModel
from bayesmodels.priors import Beta, HalfCauchy, LogNormal, Normal, ScalarPrior

DISCOUNT_PRIOR = Beta(9, 1.5)
"""Most levels remember from a few steps to a few dozen."""
ANCHOR_PRIOR = Beta(1, 1)
"""The long-run mean counts for anything from a small part of a step, in a level that wanders freely,
to dozens of steps, in one that hardly moves."""
SEASON_SD = 0.7
"""The prior sd of a season, in the log of the mean: a factor of two."""
CALENDAR_SD = 1.5
"""The same for a holiday, which may close a shop or fill it."""


@record()
class CountModel:
    """A discounted level, times the seasons, regressors and calendar of a `structure` without a trend."""

    structure: StructuralModel
    unit: float
    """The amount that counts as one."""

    @property
    def name(self) -> str:
        return " x ".join(["count level", *(part.label for part in self.structure.parts[1:])])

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
        calendar = [term.label for term in self.structure.calendar.terms]
        vectors = {"seasonal": waves, "coef": list(self.structure.terms), "calendar": calendar}
        return {name: terms for name, terms in vectors.items() if terms}

    def counts(self, series: Series) -> Array:
        """Return the series in whole units, with NaN for a gap: (times,). Only zero counts as zero."""
        values = series.table.values[:, 0]
        if (is_negative := values < 0).any():
            raise DataError(
                f"{series.table.columns[0]!r} was taken for a series that cannot be negative, but it is at "
                f"{counted(int(is_negative.sum()), 'time')} ({listing(series.table.index[is_negative], 3)}). "
                "Fit it with may_be_negative=True."
            )
        return np.maximum(np.round(values / self.unit), values > 0)

    def columns(self, series: Series, times: Array, index: pd.Index, inputs: Array) -> Array:
        """Return the design at these positions, which have these labels and regressors: (times, terms)."""
        structure = self.structure
        if structure.local_clock and (step := fixed_length(series.step)):
            times = times - LocalClock(series.table.index, step).lags(index)
        waves = [part.columns(times) for part in self._seasons]
        centred = np.nan_to_num(inputs - structure.centre)
        return np.hstack([*waves, centred, structure.calendar.columns(index, log=True)])

    def default_priors(self, series: Series) -> dict[str, ScalarPrior]:
        counts = self.counts(series)[series.table.has_data]
        usual_lump = float(np.median(counts[counts > 0])) if counts.any() else 1.0
        return {
            "long_run_mean": LogNormal(np.log((counts.sum() + 0.5) / len(counts)), 1.0),
            "anchor": ANCHOR_PRIOR,
            "discount": DISCOUNT_PRIOR,
            "lumpiness": HalfCauchy(usual_lump / 2),
            **dict(self._coefficient_priors(series)),
        }

    def _coefficient_priors(self, series: Series) -> Iterator[tuple[str, Normal]]:
        if seasons := self._seasons:
            yield (
                "seasonal",
                Normal(0, SEASON_SD * np.hstack([part.relative_sds for part in seasons])),
            )
        if terms := self.structure.terms:
            unit = len(terms) ** -0.5 if self.structure.shrinks else 1.0
            yield "coef", Normal(0, unit / series.inputs[series.table.has_data].std(axis=0))
        if self.structure.calendar.terms:
            yield "calendar", Normal(0, CALENDAR_SD)

    @property
    def _seasons(self) -> list[Harmonics]:
        return [part for part in self.structure.parts if isinstance(part, Harmonics)]
