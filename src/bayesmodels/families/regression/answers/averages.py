"""The mean response, averaged over the fitted rows while one input is set in all of them.

For the input x and a value v, the average at each posterior draw is

    m(v) = sum_i share_i E[y | x = v, the other inputs of row i].

`fit.means` reports m(v), and `fit.effects` its differences, ratios or average slope.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, Draws, blocks, count_draws, thin
from bayesmodels.core.executors import spread
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.data.regression.row_arrays import with_per_row
from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.data.tables.frames import with_columns
from bayesmodels.errors import DataError, MethodError, suggest
from bayesmodels.families.regression.answers import slopes
from bayesmodels.families.regression.answers.mean_response import MeanResponse
from bayesmodels.families.regression.answers.residuals import affordable_draws
from bayesmodels.families.regression.answers.row_groups import (
    FEW_VALUES,
    By,
    checked_values,
    grouping,
    input_named,
    numbered,
    quantiles,
)
from bayesmodels.families.regression.answers.tangents import RowShortcut, Tangent
from bayesmodels.families.regression.responses.base import MOST_LOG_MEAN
from bayesmodels.numerics.marginals import Fenced, Marginals
from bayesmodels.results.estimates import (
    Kind,
    contrast_labels,
    contrasts,
    is_ratio,
    ratio,
    require_pairs,
)

type Over = Literal["rows", "population"]
type ClosedForm = Callable[[Array], Marginals]
"""A function from (quantities, terms) weights to the exact posterior of `weights @ coef`."""

DECILES = 10
SHORTCUT_ROWS = (64, 256, 1024, 2048, 4096)
"""The rows of each group that are tried in turn for a shortcut. Each number halves its error."""
LEAST_SAVING = 3
"""A shortcut is tried only if it leaves this many times less to evaluate."""
LEAST_CELLS = 2_000_000
"""An average over rows is computed in full if it takes at most this many evaluations of the mean:
one for each posterior draw, row, and quadrature node, over the groups' effects or over time."""
CHECKED_DRAWS = 32
"""The draws at which a shortcut is compared with all the rows. They measure its error to about 12%."""
SHORTCUT_ERROR = 0.09
"""The sd that a shortcut's error may have, as a share of the posterior's. It widens an interval by
0.4%, and moves a mean by 1.6% of an sd, which is the Monte Carlo error of 4,000 draws."""
CACHED_COST = 4
"""Blocks this many times smaller than usual are faster, as their temporaries stay in a cache."""
QUARTILE_SCORE = 0.6745
"""The distance from a normal's median to a quartile, in sds."""


@dataclass(frozen=True, eq=False)
class Averages:
    """One model's fitted rows, in the groups of `by`, ready to have the input `name` changed."""

    response: MeanResponse
    name: str
    rows: RegressionData
    """One row for each distinct pattern of inputs."""
    shares: Array
    """The weight of each of `rows`. They sum to one within a group."""
    groups: Array
    """The group of each of `rows`, as a position in `labels`."""
    labels: pd.DataFrame
    """The values of the `by` columns, with a row for each group."""
    group_of_row: Array
    """The group of every fitted row, and not only of the distinct ones."""
    draws: Draws
    closed_form: ClosedForm | None = None
    """It is given if the averages are linear in `coef`, and `coef` has an exact posterior."""
    shortcut: RowShortcut | None = None
    """If it is given, only some rows are evaluated at every draw, and the rest along a tangent."""

    @classmethod
    def of(
        cls,
        response: MeanResponse,
        draws: Draws,
        name: object,
        by: By,
        over: Over = "rows",
        closed_form: ClosedForm | None = None,
        held: Mapping[str, Sequence[Any]] = {},
    ) -> "Averages":
        """Prepare the averages along the input `name`. `by` and `over` are as in `fit.means`.

        Other inputs are `held` at these checked values, in every row.
        """
        if over not in (choices := get_args(Over.__value__)):
            raise MethodError(f"There is no over={over!r}. {suggest(over, choices)}")
        data = response.problem.data
        name = input_named(data, name)
        keys, weights, patterns = grouping(data, by), data.frequencies, data.input_patterns
        if data.trials is not None:  # average the chance of one trial, as if each trial had a row
            weights = weights * data.trials
            data = with_per_row(data, {"trials": np.ones(len(weights))})
        keys = keys.drop(columns=list(held), errors="ignore")
        group_of_row, labels = numbered(keys)
        if over == "population":
            population = response.problem.population({name, *keys, *held}, response.is_linear)
            response = replace(response, population=population)
        distinct = np.unique(patterns, return_index=True)[1]
        groups, weights = group_of_row[distinct], np.bincount(patterns, weights)
        averages = cls(
            response,
            name,
            rows=data.take(distinct),
            shares=weights / np.bincount(groups, weights)[groups],
            groups=groups,
            labels=labels,
            group_of_row=group_of_row,
            draws=affordable_draws(draws, len(distinct) * max(len(response.population), 1)),
            closed_form=closed_form if response.is_linear else None,
        )
        for other, values in held.items():
            averages = averages._holding(other, values)
        return averages

    def _holding(self, name: str, values: Sequence[Any]) -> "Averages":
        """Set another input in all the rows. Several values each get a copy of every group."""
        count, size = len(values), len(self.shares)
        rows, column = self.rows.take(np.tile(np.arange(size), count)), self.rows.held_inputs[name]
        stated = pd.Series(values, dtype=column.dtype)
        labels = self.labels
        if count > 1:
            labels = labels.iloc[np.repeat(np.arange(len(labels)), count)]
            labels = with_columns(labels, {name: stated.array[np.arange(len(labels)) % count]})
        return replace(
            self,
            rows=self._set(
                rows, name, with_columns(rows.held_inputs, {name: stated.array.repeat(size)})
            ),
            shares=np.tile(self.shares, count),
            groups=(count * self.groups + np.arange(count)[:, None]).ravel(),
            labels=labels,
        )

    @property
    def by_coefficient(self) -> "Averages":
        """The same with unit vectors as draws, so that a linear average gives its weights on `coef`."""
        count = len(self.rows.terms)
        return replace(self, draws={"coef": np.eye(count), "sigma": np.ones(count)})

    def sampled(self, size: int) -> "Averages":
        """Keep a systematic sample of about `size` rows. Its error is not checked, so it suits a sketch."""
        if len(self.shares) <= size:
            return self
        kept, shares = self._sample(size // len(self.labels))
        return replace(self, rows=self.rows.take(kept), shares=shares, groups=self.groups[kept])

    def evaluated(self, quantities: "Callable[[Averages], Array]") -> Array:
        """Return `quantities(self)`, of shape (draws, ...), by the shortest shortcut that proves accurate.

        Each is compared with all the rows at a few draws, and its mean error there is taken off.
        """
        count, rows = count_draws(self.draws), len(self.shares)
        sizes = [size for size in SHORTCUT_ROWS if LEAST_SAVING * size * len(self.labels) <= rows]
        nodes = max(len(self.response.population), 1) * self.response.problem.response.mean_nodes
        cells = count * rows * nodes
        if not sizes or cells <= LEAST_CELLS or count < LEAST_SAVING * CHECKED_DRAWS:
            return quantities(self)
        tangent = Tangent.of(self.response.problem, self.draws)
        if LEAST_SAVING * count_draws(tangent.points) > count:
            return quantities(self)
        checked = replace(self, draws=thin(self.draws, CHECKED_DRAWS))
        exact = quantities(checked)
        # The nearer quartile gives the scale, so that a long tail does not excuse errors in the bulk.
        lower, median, upper = np.quantile(exact, [0.25, 0.5, 0.75], axis=0)
        sd = np.minimum(
            2 * np.minimum(median - lower, upper - median) / QUARTILE_SCORE, exact.std(0)
        )
        for size in sizes:
            kept, shares = self._sample(size)
            shortcut = RowShortcut(np.bincount(kept, shares, rows) / self._positive_shares, tangent)
            errors = quantities(replace(checked, shortcut=shortcut)) - exact
            if np.all(errors.std(axis=0) <= SHORTCUT_ERROR * sd + 1e-12 * np.abs(median)):
                return quantities(replace(self, shortcut=shortcut)) - errors.mean(axis=0)
        return quantities(self)

    @property
    def _positive_shares(self) -> Array:
        return np.maximum(self.shares, np.finfo(float).tiny)

    def _sample(self, per_group: int) -> tuple[Array, Array]:
        """Choose rows spread over each group's fitted values. Return their positions and new shares.

        Rows with large fitted values are taken more often and weigh less, since a few of them may
        make up most of the average.
        """
        fitted = self.response.at(thin(self.draws, 1), self.rows)[0, :, 0]
        magnitudes = np.abs(fitted) + np.finfo(float).tiny
        oversampling = (
            1 + magnitudes / np.bincount(self.groups, self.shares * magnitudes)[self.groups]
        ) / 2
        order = np.lexsort([fitted, *self._levels_to_balance(per_group), self.groups])
        midpoints = (np.arange(per_group * len(self.labels)) + 0.5) / per_group
        kept = order[np.searchsorted(np.cumsum((self.shares * oversampling)[order]), midpoints)]
        groups, shares = self.groups[kept], 1 / oversampling[kept]
        return kept, shares / np.bincount(groups, shares)[groups]

    def _levels_to_balance(self, per_group: int) -> list[Array]:
        """Return the rows' codes in each grouping whose levels a sample can cover, the largest last."""
        terms = self.rows.random_rows if isinstance(self.rows, GroupedRows) else ()
        codes = [term.codes for term in terms if term.codes is not None]
        return sorted((levels for levels in codes if levels.max() < per_group), key=np.max)

    @property
    def column(self) -> pd.Series:
        """The input's values in `rows`."""
        return self.rows.held_inputs[self.name]

    @property
    def has_levels(self) -> bool:
        """Whether the input is a factor, a number that is coded as one, or a dummy."""
        column = self.column
        if column.dtype == "category" or (column.nunique() == 2 and np.ptp(column) == 1):
            return True
        return any(
            expression.coded_column == self.name
            for expression in slopes.formula_expressions(self.rows)
        )

    def values(self, at: Any = None) -> list[Any]:
        """Return the values in `at`, checked. By default, all the input's values or its deciles."""
        column = self.column
        if at is not None:
            return checked_values(self.rows, self.name, at)
        if self.has_levels or column.nunique() <= FEW_VALUES:
            return column.drop_duplicates().sort_values().tolist()
        data = self.response.problem.data
        return quantiles(data.held_inputs[self.name], data.frequencies, DECILES).tolist()

    def means(self, values: Sequence[Any]) -> Array:
        """Return the average at each value of the input. Shape (draws, values, groups, categories)."""
        inputs, dtype = self.rows.held_inputs, self.column.dtype

        def mean(value: Any) -> Array:
            column = pd.Series([value], dtype=dtype).array.repeat(len(inputs))
            return self._total(with_columns(inputs, {self.name: column}), self.shares)

        return np.stack(spread(mean, values, None, "Averaging", False), axis=1)

    def effect_labels(self, kind: Kind, at: Any) -> list[str]:
        """Return a label for each of the `effects`."""
        if at is not None or self.has_levels:
            require_pairs(self.name, values := self.values(at))
            return contrast_labels(values, kind)
        return [f"{kind.replace('_', ' ')} for each unit" if is_ratio(kind) else "slope"]

    def effects(self, kind: Kind, at: Any) -> Array:
        """Return the contrasts of the values, or the slope. Shape (draws, effects, groups, categories)."""
        if at is not None or self.has_levels:
            return contrasts(self.means(self.values(at)), kind)
        low, high = slopes.either_side(self.rows, self.name, self.shares)
        weights = self.shares / (high[self.name] - low[self.name]).to_numpy()
        mean_slopes = self._total(high, weights, minus=low)
        if not is_ratio(kind):
            return mean_slopes[:, None]
        means = self._total(self.rows.held_inputs, self.shares)
        growth_rates = ratio(mean_slopes, means * (1 - means) if kind == "odds_ratio" else means)
        return np.exp(np.minimum(growth_rates, MOST_LOG_MEAN))[:, None]

    def index(self, name: str, labels: Sequence[Any]) -> pd.Index:
        """Return the index of a table by (labels, groups, categories), whose first level is `name`."""
        data, keys = self.rows, pd.DataFrame({0: labels})
        keys = keys.merge(
            self.labels.set_axis(range(1, self.labels.shape[1] + 1), axis=1), how="cross"
        )
        names = [name, *self.labels.columns]
        if categories := self.response.categories:
            keys = keys.merge(pd.DataFrame({-1: categories}), how="cross")
            names.append(data.response)
        if len(names) == 1:
            return pd.Index(labels, name=name)
        return pd.MultiIndex.from_frame(keys, names=names)

    def _total(
        self, inputs: pd.DataFrame, weights: Array, minus: pd.DataFrame | None = None
    ) -> Array:
        """Sum the weighted mean responses at `inputs`, less those at any inputs in `minus`.

        The result has shape (draws, groups, categories).
        """
        if minus is None:
            sides = [self._set(self.rows, self.name, inputs)]
        else:
            # A tiny step keeps each row in all its groups, as year + (1 | year) needs.
            sides = [
                _changed(self.rows, self.name, side, lambda keys: True) for side in (inputs, minus)
            ]
        groups, categories = len(self.labels), len(self.response.categories) or 1
        total = np.zeros((count_draws(self.draws), groups, categories))

        def terms(draws: Draws, row_weights: Array) -> Iterator[tuple[Array, Array, Array]]:
            """Yield blocks of rows that count: their positions, means and weights in each group."""
            counted = np.flatnonzero(row_weights)
            for part in blocks(
                len(counted), max(CACHED_COST * count_draws(draws) * categories, groups)
            ):
                rows = counted[part]
                means = reduce(
                    np.subtract, (self.response.at(draws, side.take(rows)) for side in sides)
                )
                yield (
                    rows,
                    means,
                    row_weights[rows, None] * (self.groups[rows, None] == np.arange(groups)),
                )

        evaluated = weights * self.shortcut.inflation if self.shortcut else weights
        for _, means, in_group in terms(self.draws, evaluated):
            total += np.moveaxis(np.moveaxis(means, -1, 0) @ in_group, 0, -1)
        if self.shortcut:
            tangent = self.shortcut.tangent
            total += tangent.total(self.draws, sides[0], terms(tangent.points, weights - evaluated))
        return total

    def _set(self, rows: RegressionData, name: str, inputs: pd.DataFrame) -> RegressionData:
        """Give the rows other values of a predictor, without moving them to other experimental units.

        In variety + (1 | block/variety), a plot is named by its block and its variety. Another variety
        sown there would keep that plot's effect. Swapping in another plot's would leave the plots'
        noise out of the comparison. It is swapped only if the blocks are asked for one by one.
        """
        is_predictor = isinstance(rows, GroupedRows) and name in rows.design.input_names
        named = {name, self.name, *self.labels.columns}
        return _changed(rows, name, inputs, lambda keys: is_predictor and not {*keys} <= named)


def _changed(
    rows: RegressionData, name: str, inputs: pd.DataFrame, stays: Callable[[Sequence[str]], bool]
) -> RegressionData:
    """Give the rows other values of the input `name` in every role, as an offset or exposure too.

    `stays` says, of the columns that name a term's groups, whether each row keeps its fitted group.
    """
    changed = rows.with_inputs(inputs)
    if isinstance(rows, GroupedRows) and isinstance(changed, GroupedRows):
        terms = zip(rows.random, changed.random_rows, rows.random_rows, strict=True)
        random_rows = tuple(
            replace(moved, codes=fitted.codes) if stays(design.written.keys) else moved
            for design, moved, fitted in terms
        )
        changed = replace(changed, random_rows=random_rows)
    for role, to_offset in (("offset", np.asarray), ("exposure", np.log)):
        if rows.sources.get(role) == name:
            new, old = (frame[name].to_numpy(float) for frame in (inputs, rows.held_inputs))
            if role == "exposure" and new.min() <= 0:
                raise DataError(f"{name!r} is the exposure, so it must be above zero.")
            changed = replace(changed, offset=changed.offsets + to_offset(new) - to_offset(old))
    return changed


def posterior_of(
    models: Sequence[Averages], quantities: Callable[[Averages], Array], kind: Kind = "difference"
) -> Marginals:
    """Return the posterior of some averages, or of their differences or ratios, in row-major order.

    `quantities` gives their (draws, ...) array under one model. The draws of all the `models`
    together are the posterior.
    """
    first = models[0]
    if first.closed_form and not is_ratio(kind):
        weights = quantities(first.by_coefficient)
        return first.closed_form(weights.reshape(len(weights), -1).T)
    draws = np.concatenate([model.evaluated(quantities) for model in models])
    if is_ratio(kind):
        return Fenced(draws.reshape(len(draws), -1))
    return first.response.summarised(draws)


def thinned_together(models: Sequence[Averages], size: int) -> list[Averages]:
    """Thin the models to about `size` draws in all, keeping each one's share of the posterior."""
    total = sum(count_draws(model.draws) for model in models)
    return [
        replace(model, draws=thin(model.draws, 1 + size * count_draws(model.draws) // total))
        for model in models
    ]
