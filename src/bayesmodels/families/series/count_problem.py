"""A structure for counts, bound to its series.

The probability of a count is also a density, which is flat over the unit around it. A normal density
with an sd above half a unit sums to one over the whole numbers, so the two evidences compare.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, Draws, blocks, count_draws, take
from bayesmodels.data.times.series import Series
from bayesmodels.engines.declared.parameters import Parameter, positive, real
from bayesmodels.families.series.count_model import CountModel
from bayesmodels.families.series.discounting import History, NextCount
from bayesmodels.families.series.observation_driven import (
    MOST_CELLS,
    SCORED_AHEAD,
    ObservationDriven,
)
from bayesmodels.families.series.seasons import periods_of
from bayesmodels.families.series.support import Counts
from bayesmodels.numerics.marginals import LEAST_TAIL, Mixture
from bayesmodels.problem import Description, Observed, Predictive

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

ROW_COST = 100.0
"""Roughly the nanoseconds that a row takes, for each draw."""
LARGEST_LOG_EXPOSURE = 30.0
"""Only the search for the mode goes so far, and beyond it the sums could overflow."""
PATHS_FOR_MARGINALS = 2000
"""A forecast's mean and quantiles average over at least this many simulated futures."""


@dataclass(frozen=True, eq=False)
class CountProblem(ObservationDriven):
    """See `discounting` for the model. Its level follows from the earlier rows, so nothing is latent."""

    data: Series
    specification: CountModel
    prior: Mapping[str, Any]

    @property
    def periods(self) -> list[float]:
        return periods_of(self.specification.structure.seasons)

    def allows(self, values: Array) -> Array:
        return values >= 0

    @cached_property
    def description(self) -> Description:
        unit = self.specification.unit
        equation = "y ~ NegativeBinomial(level_t exposure_t); level_t ~ Gamma(the discounted earlier counts)"
        in_parts = (f"The amounts are counted in parts of {unit:.3g}.",) if unit != 1 else ()
        return replace(
            self.describe(f"kalman {self.specification.name}", equation),
            notes=(*self.data.notes, *in_parts),
            predicted=SCORED_AHEAD,
        )

    @cached_property
    def observed(self) -> Observed:
        """The probabilities of parts of an amount are no density in its own units."""
        return replace(super().observed, discrete=self.specification.unit != 1)

    @cached_property
    def parameters(self) -> Sequence[Parameter]:
        prior = self.prior
        guesses = {
            "long_run_mean": prior["long_run_mean"].positive_quantile(0.5),
            "anchor": 0.5,
            "discount": 0.85,
            "lumpiness": prior["lumpiness"].positive_quantile(0.3),
        }
        declared = [positive(name, prior[name], np.array(guess)) for name, guess in guesses.items()]
        for name, terms in self.specification.labels.items():
            sds = prior[name].array("sigma", (len(terms),))
            dim = "term" if name == "coef" else f"{name}_term"
            declared.append(real(name, prior[name], 0 * sds, sds / 2, {dim: terms}))
        return declared

    @property
    def starts(self) -> Draws:
        """A level that hardly moves, and one that follows the last few counts."""
        starts = {p.name: np.array([p.guess] * 2) for p in self.parameters}
        return starts | {"anchor": np.array([0.85, 0.15]), "discount": np.array([0.9, 0.6])}

    @property
    def likelihood_cost(self) -> float:
        return ROW_COST * len(self.data)

    def observe(self, variables: Mapping[str, "TensorVariable"]) -> None:
        import pymc as pm
        import pytensor
        import pytensor.tensor as pt

        exposures, is_seen = self._exposures(variables, self._design, pt), ~np.isnan(self.modelled)
        start = pt.zeros((), "float64")
        sums = pytensor.scan(
            lambda count, exposure, a, b, discount: list(
                History(a, b).after(count, exposure, discount)
            ),
            sequences=[pt.as_tensor(np.nan_to_num(self.modelled)), exposures * is_seen],
            outputs_info=[start, start],
            non_sequences=[variables["discount"]],
            return_updates=False,
        )
        history = History(*(pt.concatenate([start[None], each])[self.times] for each in sums))
        mean, size = history.next_count(exposures[self.times], variables)
        counts = pm.Data("y_data", self.modelled[self.times].astype(int), dims="row")
        pm.NegativeBinomial("y", mu=mean, alpha=size, observed=counts, dims="row")

    def terms_ahead(
        self, draws: Draws, times: Array, values: Array, horizon: int
    ) -> Iterator[Array]:
        rng = np.random.default_rng(0)
        for block in blocks(count_draws(draws), 4 * len(self.data)):
            with np.errstate(all="ignore"):
                history, exposures, level = self._filtered(take(draws, block))
                history = history.at(times - horizon + 1)
                for lag in range(horizon - 1, 0, -1):
                    exposure = exposures[:, times - lag]
                    counts = history.next_count(exposure, level).sample(rng)
                    history = history.after(counts, exposure, level["discount"])
                terms = history.next_count(exposures[:, times], level).log_mass(values)
            yield np.where(np.isnan(terms), -np.inf, terms)

    # Predictions

    def at_fitted_times(self, draws: Draws, times: Array) -> Predictive:
        history, exposures, values = self._filtered(self._affordable(draws, len(self.data)))
        counts = history.at(times).next_count(exposures[:, times], values)
        return self._predictive(self.data.table.index[times], counts, counts.sample)

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        history, exposures, values = self._filtered(draws)
        counts = history.at(self.times).next_count(exposures[:, self.times], values)
        return self.specification.unit * counts.sample(rng)

    def simulated(self, draws: Draws, rng: np.random.Generator) -> Array:
        exposures = self._exposures(draws, self._design, np)
        counts, history = np.zeros(exposures.shape), History(*np.zeros((2, len(exposures))))
        for t, seen in enumerate(self.data.table.has_data):
            counts[:, t] = seen * history.next_count(exposures[:, t], draws).sample(rng)
            history = history.after(counts[:, t], seen * exposures[:, t], draws["discount"])
        return counts[:, self.times].astype(int)

    def forecast(self, draws: Draws, inputs: Array, index: pd.Index) -> Predictive:
        times = len(self.data) + np.arange(len(index))
        design = self.specification.columns(self.data, times, index, inputs)
        draws = self._affordable(draws, len(self.data) + len(index))
        history, _, values = self._filtered(draws)
        last, exposures = history.at(np.array([-1])), self._exposures(draws, design, np)

        def paths(rng: np.random.Generator, copies: int = 1) -> tuple[Array, NextCount]:
            """Simulate futures, with each count's distribution given those before it on its path."""
            history = History(*(np.repeat(each, copies, axis=1) for each in last))
            steps = np.empty((3, *history.counts.shape, len(index)))
            for t, exposure in enumerate(exposures.T[..., None]):
                following = history.next_count(exposure, values)
                steps[..., t] = following.sample(rng), *following
                history = history.after(steps[0, ..., t], exposure, values["discount"])
            counts, *distribution = steps.reshape(3, -1, len(index))
            return counts, NextCount(*distribution)

        wanted = min(PATHS_FOR_MARGINALS, MOST_CELLS / len(index))
        marginals = paths(np.random.default_rng(0), int(np.ceil(wanted / count_draws(draws))))[1]
        return self._predictive(index, marginals, lambda rng: paths(rng)[0])

    def _predictive(
        self, index: pd.Index, counts: NextCount, simulate: Callable[[np.random.Generator], Array]
    ) -> Predictive:
        unit, arguments = self.specification.unit, counts.arguments
        return Predictive(
            index,
            self.data.table.columns,
            lambda rows: Counts(Mixture("nbinom", tuple(a[:, rows] for a in arguments)), unit),
            lambda rng: unit * simulate(rng).astype(float),
        )

    # The level, and the checks

    def components(self, draws: Draws, smoothed: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Later counts tell nothing more of this level, so smoothing gives what filtering does."""
        history, exposures, values = self._filtered(self._affordable(draws, len(self.data)))
        sums = (each / values["discount"] for each in history.at(slice(1, None)))  # not yet aged
        shape, rate = History(*sums).level(values)
        levels, unit = shape / rate, self.specification.unit
        means = {"level": unit * levels.mean(axis=0)}
        sds = {"level": unit * np.sqrt(levels.var(axis=0) + np.mean(levels / rate, axis=0))}
        if self.specification.labels:
            means["factor"], sds["factor"] = exposures.mean(axis=0), exposures.std(axis=0)
        index = self.data.table.index
        return pd.DataFrame(means, index.copy()), pd.DataFrame(sds, index.copy())

    def innovations(self, draws: Draws, rng: np.random.Generator) -> tuple[Array, int]:
        """They are quantile residuals, jittered within each count's probability (Dunn and Smyth 1996)."""
        from scipy.special import ndtri
        from scipy.stats import nbinom

        history, exposures, values = self._filtered(draws)
        arguments = history.at(slice(None, -1)).next_count(exposures, values).arguments
        below, up_to = (nbinom.cdf(self.modelled - less, *arguments) for less in (1, 0))
        chances = below + rng.random(len(self.modelled)) * (up_to - below)
        return ndtri(np.clip(chances, LEAST_TAIL, 1 - LEAST_TAIL))[..., None], 0

    @cached_property
    def modelled(self) -> Array:
        return self.specification.counts(self.data)

    @cached_property
    def _design(self) -> Array:
        series = self.data
        times = np.arange(len(series))
        return self.specification.columns(series, times, series.table.index, series.inputs)

    def _exposures(self, values: Mapping[str, Any], design: Array, xp: Any) -> Any:
        """Return each time's factor: (draws, times) in NumPy, and (times,) in PyTensor."""
        none = xp.zeros_like(values["anchor"])[..., None][..., :0]
        vectors = (values[name] for name in self.specification.labels)
        effects = xp.concatenate([none, *vectors], axis=-1) @ design.T
        return xp.exp(xp.clip(effects, -LARGEST_LOG_EXPOSURE, LARGEST_LOG_EXPOSURE))

    def _filtered(self, draws: Draws) -> tuple[History, Array, dict[str, Array]]:
        """Return the history before each time, the exposures, and the level's parameters as columns."""
        exposures = self._exposures(draws, self._design, np)
        values = {name: value[:, None] for name, value in draws.items() if value.ndim == 1}
        return History.before_each(self.modelled, exposures, draws["discount"]), exposures, values
