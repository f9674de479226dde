"""What the families for times to an event share. Each gives only its hazard.

With the hazard h and its integral H, a row that enters at e and leaves at t has the log likelihood

    event * log h(t) - H(t) + H(e).

If the times are so coarse that many events tie, each event is taken to lie in the period that ends at
its time. Its term then has the probability of that period, over the period's length.

The `mean` of such a response is restricted to a horizon, since the data say nothing of later times.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from types import ModuleType
from typing import Any, Self

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array, Point
from bayesmodels.data.regression.per_row import CodedColumn
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.errors import DataError, counted
from bayesmodels.families.regression.default_priors.defaults import Defaults, LinkDefaults
from bayesmodels.families.regression.responses.arithmetic import NUMPY, Arithmetic, Operand
from bayesmodels.families.regression.responses.base import LOG_ODDS_NOISE, MOST_LOG_MEAN, Response
from bayesmodels.families.regression.survival.distribution import EventTimes, TimesMixture
from bayesmodels.families.regression.survival.risk_sets import RiskSets
from bayesmodels.numerics.marginals import Marginals, Mixture

KNOTS = (3, 8)
"""The fewest and the most knots. Between them, there is one more each time the events double."""
OUTER_SHARE = 0.02
"""This share of the events lies beyond each outer knot, so that no knot rests on one odd time."""
LEAST_KNOT_RATIO = 1.001
"""Knots that are closer than this are one, as when times are tied."""
HORIZON_SHARE = 0.9
"""By default, means are restricted to the time by which this share of the rows have left."""
PANEL_NODES = 5
"""The Gauss-Legendre nodes between two knots, which give a restricted mean to about four digits."""
COARSE_TIES = 0.02
"""Times are coarse if two events have this chance of a tie, and most events have one."""
LEVEL_SD = 5.0
"""The prior sd of eta at the centre of the data, about that of a constant hazard: a factor of 150."""


@dataclass(frozen=True)
class SurvivalResponse(Response):
    """A time, with the column "event" and perhaps "entry". Its fields are times, but for the last."""

    knots: tuple[float, ...] = ()
    """Quantiles of the events' times."""
    origin: float = 0.0
    """The first entry. No row shows the hazard before it, so curves are given survival until then."""
    horizon: float = 1.0
    least_time: float = 1.0
    """What stands in for a time of zero: half the least other one."""
    period: float = 0.0
    """If the times are coarse, the usual gap between them. Otherwise they are taken as exact."""
    zeros_end: float = 0.0
    """If there are times of zero, the end of their period, before which no other starts."""
    event_share: float = 1.0

    links = ("log",)
    is_in_glm = False
    columns = ("event",)
    optional_columns = ("entry",)

    # What each family gives

    def hazards(
        self, log_time: Operand, eta: Operand, params: Point, xp: Arithmetic
    ) -> tuple[Operand, Operand]:
        """Return log h and H at these times."""
        raise NotImplementedError

    def log_time_at(self, cumulative: Array, eta: Array, params: Point) -> Array:
        """Return the log of the time at which H reaches these values."""
        raise NotImplementedError

    def eta_of_rate(self, rate: float) -> float:
        """Return about the eta of a constant hazard."""
        raise NotImplementedError

    def log_hazard_ratios(self, coef: Array, draws: Point) -> Array | None:
        """Convert (draws, terms) coefficients, or return None if the hazards are not proportional."""
        return None

    # Settings

    def for_rows(self, data: RegressionData) -> Self:
        self.check(data)
        is_event, weights = data.response_columns["event"] > 0, data.frequencies
        if not is_event.any():
            raise DataError(
                "No row has an event, so every time is censored and there is no hazard to learn. "
                "Check event= and success=."
            )
        least = float(data.y[data.y > 0].min(initial=np.inf)) / 2
        times = np.maximum(data.y, least)
        if len(np.unique(times[is_event])) < 2:
            raise DataError(
                "All the events are at one time, so they show nothing of how the hazard changes. "
                "To model whether there is an event, use glm.fit."
            )

        def quantiles(rows: Array | slice, shares: Array | float) -> Array:
            return np.quantile(times[rows], shares, weights=weights[rows], method="inverted_cdf")

        count = int(np.clip(np.log2(weights @ is_event) - 2, *KNOTS))
        knots = quantiles(is_event, np.linspace(OUTER_SHARE, 1 - OUTER_SHARE, count))
        return replace(
            self,
            knots=tuple(knots[np.append(True, knots[1:] > LEAST_KNOT_RATIO * knots[:-1])].tolist()),
            origin=float(entries(data).min()),
            horizon=float(quantiles(slice(None), HORIZON_SHARE)),
            least_time=least,
            period=_period(data.y, weights * is_event),
            zeros_end=least if data.zero_cases else 0.0,
            event_share=float(np.average(is_event, weights=weights)),
        )

    @property
    def has_valid_settings(self) -> bool:
        has_knots = 0 < len(self.knots) <= KNOTS[1] and np.all(
            np.diff([self.origin, *self.knots, 1e300]) > 0
        )
        has_times = 0 <= self.origin < self.horizon < np.inf and 0 < self.least_time < np.inf
        has_periods = 0 <= self.period < np.inf and self.zeros_end in (0, self.least_time)
        return bool(has_knots and has_times and has_periods and 0 < self.event_share <= 1)

    @property
    def may_lack_mean(self) -> bool:
        return False

    @property
    def mean_qualifier(self) -> str:
        return f" (restricted to {self.horizon:.4g})"

    # The rows

    def check(self, data: RegressionData) -> None:
        if data.raw is not None:
            raise DataError(
                f"The response must be the times themselves, not {data.response}. Put them in a "
                "column. For a model of their log, use family='lognormal'."
            )
        self.refuse(
            data, data.y < 0, "times from zero up", "Count them from the start of the risk."
        )
        entry = entries(data)
        if (is_late := (entry > 0) & (entry >= data.y)).any():
            row = int(np.argmax(is_late))
            raise DataError(
                f"Row {data.index[row]} enters at {entry[row]:g} and leaves at {data.y[row]:g}, so it "
                "is never at risk. Entry must be before exit, on the same clock. Correct or leave "
                f"out the {counted(int(is_late.sum()), 'row')} like it."
            )

    def notes(self, data: RegressionData) -> tuple[str, ...]:
        events, source = (
            int(data.response_columns["event"] @ data.frequencies),
            data.sources["event"],
        )
        marked = (
            f" ({source} = {source.coding.success!r})" if isinstance(source, CodedColumn) else ""
        )
        censored = counted(data.n_cases - events, "row")
        others = (
            f"none was seen in {censored} (censored)"
            if events < data.n_cases
            else "none is censored"
        )
        notes = [f"There are {counted(events, 'event')}{marked}, and {others}."]
        if self.origin:
            notes.append(
                f"No row enters before {self.origin:g}, so curves, means and predictions are for "
                "those who survive until then."
            )
        if self.period:
            notes.append(
                f"Many events tie, so each is taken to lie in the period of {self.period:.4g} that ends "
                "at its time."
            )
        if zeros := data.zero_cases:
            notes.append(
                f"A time of zero, in {counted(zeros, 'row')}, is read as {self.least_time:g}, which is "
                "half the least other time."
            )
        return tuple(notes)

    def is_mass(self, data: RegressionData) -> Array:
        return data.response_columns["event"] == 0

    def times(self, y: Operand) -> Operand:
        """Return the times with a stand-in for each zero, at which a hazard may be zero or infinite."""
        return y + self.least_time * (y <= 0)

    def risk_sets(self, rows: RegressionData) -> RiskSets:
        events = rows.response_columns["event"]
        return RiskSets(entries(rows), self.times(rows.y), events, rows.frequencies)

    # The likelihood

    def log_kernel(self, y: Operand, eta: Operand, params: Point, xp: Arithmetic) -> Operand:
        times = self.times(y)
        log_hazard, cumulative = self.hazards(xp.log(times), eta, params, xp)
        entry = params.get("entry")

        def accumulated(until: Operand) -> Operand:
            """Return H. At zero, which has no log, it is evaluated at the exit and then masked."""
            return (until > 0) * self.hazards(
                xp.log(until + times * (until <= 0)), eta, params, xp
            )[1]

        event, at_entry = params["event"], 0.0 if entry is None else accumulated(entry)
        if not self.period:
            return event * log_hazard - (cumulative - at_entry)
        starts = self._period_starts(times, 0.0 if entry is None else entry)
        at_start = accumulated(starts)
        log_rate = xp.log1mexp(-abs(cumulative - at_start) - 1e-300) - xp.log(times - starts)
        return event * (log_rate - at_start) - (1 - event) * cumulative + at_entry

    def _period_starts(self, times: Operand, entry: Operand) -> Operand:
        """Return the start of the period that ends at each time."""
        starts = times - self.period
        for least in (self.zeros_end * (times > self.zeros_end), entry):
            starts = starts + (least - starts) * (starts < least)
        return starts

    def observe(
        self, pm: ModuleType, xp: Arithmetic, eta: Operand, params: Point, **arguments: object
    ) -> None:
        """Add the times as a variable whose random draws are uncensored."""
        names = sorted(params)

        def log_density(y: Operand, eta: Operand, *values: Operand) -> Operand:
            return self.log_kernel(y, eta, dict(zip(names, values, strict=True)), xp)

        def draw(eta: Array, *values: Array, rng: np.random.Generator, size: Any) -> Array:
            waits = rng.exponential(size=np.shape(eta) if size is None else size)
            return self.time_after(waits, eta, dict(zip(names, values, strict=True)))

        inputs = (params[name] for name in names)
        pm.CustomDist(
            "y", eta, *inputs, logp=log_density, random=draw, class_name=self.name, **arguments
        )

    def noise_sd(self, params: Point, mean: Operand) -> Operand:
        """A row's information is its chance of an event. Rare events get the unit of a yes-or-no outcome."""
        sigma = params["sigma"] if self.has_sigma else 1.0
        return sigma * (self.event_share + LOG_ODDS_NOISE**-2) ** -0.5

    def default_priors(self, data: RegressionData) -> Defaults:
        level = priors.Normal(self.eta_of_rate(self._rate(data)), LEVEL_SD)
        return LinkDefaults(
            data, level, 1.0, sigma=priors.HalfCauchy(1.0) if self.has_sigma else None
        )

    def _rate(self, data: RegressionData) -> float:
        """Return the events for each unit of time at risk."""
        events = data.response_columns["event"] @ data.frequencies + 0.5
        return float(events / ((self.times(data.y) - entries(data)) @ data.frequencies))

    # The distribution of a new time

    def since_origin(self, times: Array | float, eta: Array, params: Point) -> Array:
        """Return the hazard that has accumulated between the origin and these later times."""
        with np.errstate(over="ignore", invalid="ignore"):
            cumulative = self.hazards(np.log(times), eta, params, NUMPY)[1]
            return np.fmin(cumulative - self._at_origin(eta, params), np.inf)

    def time_after(self, cumulative: Array, eta: Array, params: Point) -> Array:
        """Return the time at which so much hazard has accumulated since the origin."""
        with np.errstate(over="ignore", divide="ignore"):
            log_times = self.log_time_at(cumulative + self._at_origin(eta, params), eta, params)
        return np.exp(np.minimum(log_times, MOST_LOG_MEAN))

    def _at_origin(self, eta: Array, params: Point) -> Array | float:
        return self.hazards(np.log(self.origin), eta, params, NUMPY)[1] if self.origin else 0.0

    def distribution(self, eta: Array, params: Point) -> Mixture:
        return TimesMixture(
            EventTimes(self), (eta, *(params[name] for name in self.parameter_names))
        )

    def mean(self, eta: Array, params: Point) -> Array:
        """Return the mean of the lesser of the time and the horizon: the area under the survival curve."""
        areas = (
            weight * np.exp(-self.since_origin(time, eta, params)) for time, weight in self._nodes()
        )
        return sum(areas, np.full(np.shape(eta), self.origin))

    @property
    def mean_nodes(self) -> int:
        return len(self._nodes())

    def _nodes(self) -> list[tuple[float, float]]:
        """Return the times and weights of a rule for integrals from the origin to the horizon.

        Between two knots it is even in the log of the time since the origin. From the origin, where
        the hazard may be infinite, it is even in the cube root.
        """
        nodes, weights = np.polynomial.legendre.leggauss(PANEL_NODES)
        shares, weights = (nodes + 1) / 2, weights / 2
        inner = [knot for knot in self.knots if self.origin < knot < self.horizon]
        rule: list[tuple[float, float]] = []
        for low, high in pairwise(np.array([self.origin, *inner, self.horizon]) - self.origin):
            times = low * (high / low) ** shares if low else high * shares**3
            slopes = times * (np.log(high / low) if low else 3 / shares)
            rule += zip(self.origin + times, weights * slopes, strict=True)
        return rule

    def cdf_range(self, distribution: Marginals, rows: RegressionData) -> tuple[Array, Array]:
        which = np.arange(len(rows.y))
        before = distribution.cdf(entries(rows), which) if "entry" in rows.response_columns else 0.0

        def share(times: Array) -> Array:
            return (distribution.cdf(times, which) - before) / np.maximum(1 - before, 1e-300)

        reached = share(times := self.times(rows.y))
        started = share(self._period_starts(times, entries(rows))) if self.period else reached
        is_censored = self.is_mass(rows)
        return np.where(is_censored, reached, started), np.where(is_censored, 1.0, reached)

    def recorded(
        self, distribution: Mixture, rows: RegressionData, rng: np.random.Generator
    ) -> Array:
        """Simulate times after each row's entry, censored as that row was or might have been."""
        eta, *values = np.broadcast_arrays(*distribution.arguments)
        params = dict(zip(self.parameter_names, values, strict=True))
        entry = entries(rows)
        spent = self.since_origin(np.maximum(entry, 1e-300), eta, params) * (entry > self.origin)
        times = self.time_after(spent + rng.exponential(size=eta.shape), eta, params)
        if self.period:
            times = self.period * np.ceil(times / self.period) * (times > self.zeros_end)
        return np.minimum(times, self.risk_sets(rows).censoring_times(len(eta), rng))


def _period(times: Array, events: Array) -> float:
    """Return the median gap between distinct times if the (rows,) numbers of events show them coarse."""
    distinct, places = np.unique(times, return_inverse=True)
    counts, total = np.bincount(places, events), events.sum()
    is_coarse = counts @ (counts - 1) > COARSE_TIES * total**2 and counts @ (counts > 1) > total / 2
    return float(np.median(np.diff(distinct))) if is_coarse else 0.0


def entries(data: RegressionData) -> Array:
    """Return each row's time of entry, which is zero if none was given."""
    return data.response_columns.get("entry", np.zeros(len(data.y)))
