"""A structure for counts: the unit that it counts in, and its default priors."""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.times.series import Series
from bayesmodels.errors import DataError, counted, listing
from bayesmodels.families.series.fixed_effects import FixedEffects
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
class CountModel(FixedEffects):
    """A discounted level, times the seasons, regressors and calendar of a `structure` without a trend."""

    unit: float
    """The amount that counts as one."""

    @property
    def name(self) -> str:
        return " x ".join(["count level", *(part.label for part in self.structure.parts[1:])])

    @property
    def log(self) -> bool:
        return True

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

    def default_priors(self, series: Series) -> dict[str, ScalarPrior]:
        counts = self.counts(series)[series.table.has_data]
        usual_lump = float(np.median(counts[counts > 0])) if counts.any() else 1.0
        priors: dict[str, ScalarPrior] = {
            "long_run_mean": LogNormal(np.log((counts.sum() + 0.5) / len(counts)), 1.0),
            "anchor": ANCHOR_PRIOR,
            "discount": DISCOUNT_PRIOR,
            "lumpiness": HalfCauchy(usual_lump / 2),
            **self.season_prior(SEASON_SD),
        }
        if terms := self.structure.terms:
            unit = len(terms) ** -0.5 if self.structure.shrinks else 1.0
            priors["coef"] = Normal(0, unit / series.inputs[series.table.has_data].std(axis=0))
        if self.structure.calendar.terms:
            priors["calendar"] = Normal(0, CALENDAR_SD)
        return priors
