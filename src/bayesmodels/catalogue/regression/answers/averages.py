"""The mean response, averaged over the fitted rows while one input is changed in all of them."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from bayesmodels.catalogue.regression.answers.mean_response import MeanResponse
from bayesmodels.catalogue.regression.answers.residuals import affordable, width
from bayesmodels.catalogue.regression.responses.base import MOST_LOG_MEAN
from bayesmodels.core.arrays import Array, Draws, blocks, count_draws, thin
from bayesmodels.data.design import FormulaDesign
from bayesmodels.data.expressions import columns_of, function_of
from bayesmodels.data.grouped_rows import GroupedRows
from bayesmodels.data.row_arrays import with_per_row
from bayesmodels.data.rows import RegressionData
from bayesmodels.errors import DataError, MethodError, suggest
from bayesmodels.numerics.marginals import Fenced, Marginals
from bayesmodels.results.estimates import Kind, contrast_labels, contrasts, ratio, require_pairs

type By = str | Sequence[str] | None
type Over = Literal["rows", "population"]
type ClosedForm = Callable[[Array], Marginals]
"""From (quantities, terms) weights, the exact posterior of those weighted sums of `coef`."""

FEW_VALUES, FEW_GROUPS, BINS = 20, 10, 4
STEP = 1e-4
_JUMPS = (ast.Compare, ast.FloorDiv, ast.Mod, "floor", "ceil", "sign")


@dataclass(frozen=True, eq=False)
class Averages:
    """The fitted rows, in groups, ready to have the input `name` changed."""

    response: MeanResponse
    name: str
    rows: RegressionData
    """Those that differ in more than their response."""
    shares: Array
    """Of each row in its group."""
    groups: Array
    labels: pd.DataFrame
    """A row for each group."""
    group_of_row: Array
    """For all the fitted rows."""
    draws: Draws
    closed_form: ClosedForm | None = None
    """Given if the averages are linear in `coef`, and that has an exact posterior."""

    @classmethod
    def of(
        cls,
        response: MeanResponse,
        draws: Draws,
        name: Any,
        by: By,
        over: Over = "rows",
        closed_form: ClosedForm | None = None,
    ) -> "Averages":
        if over not in (choices := get_args(Over.__value__)):
            raise MethodError(f"There is no over={over!r}. {suggest(over, choices)}")
        data = response.problem.data
        name = input_named(data, name)
        keys, weights = grouping(data, by), data.frequencies
        if data.trials is not None:  # a chance for each trial, as if each had a row
            data, weights = (
                with_per_row(data, {"trials": np.ones(len(weights))}),
                weights * data.trials,
            )
        groups, labels = _numbered(keys)
        if over == "population":
            population = response.problem.population({name, *keys}, response.is_linear)
            response = replace(response, population=population)
        alike = response.problem.data.input_patterns
        firsts, weights = np.unique(alike, return_index=True)[1], np.bincount(alike, weights)
        shares = weights / np.bincount(groups[firsts], weights)[groups[firsts]]
        draws = affordable(draws, len(firsts) * max(len(response.population), 1))
        rows, closed_form = data.take(firsts), closed_form if response.is_linear else None
        return cls(response, name, rows, shares, groups[firsts], labels, groups, draws, closed_form)

    @property
    def by_coefficient(self) -> "Averages":
        """With a unit vector for each draw, so that a linear average gives its weights on `coef`."""
        count = len(self.rows.terms)
        return replace(self, draws={"coef": np.eye(count), "sigma": np.ones(count)})

    def sampled(self, most: int) -> "Averages":
        """With about so many rows, spread over each group's fitted values.

        Large values are taken more often and weigh less, since a few of them may make the average.
        """
        if len(self.shares) <= most:
            return self
        fitted = self.response.at(thin(self.draws, 1), self.rows)[0, :, 0]
        sizes = np.abs(fitted) + 1e-300
        boosts = (1 + sizes / np.bincount(self.groups, self.shares * sizes)[self.groups]) / 2
        order, each = np.lexsort([fitted, self.groups]), most // len(self.labels)
        middles = (np.arange(each * len(self.labels)) + 0.5) / each
        kept = order[np.searchsorted(np.cumsum((self.shares * boosts)[order]), middles)]
        groups, shares = self.groups[kept], 1 / boosts[kept]
        shares /= np.bincount(groups, shares)[groups]
        return replace(self, rows=self.rows.take(kept), shares=shares, groups=groups)

    @property
    def column(self) -> pd.Series:
        return self.rows.held_inputs[self.name]

    @property
    def has_levels(self) -> bool:
        """Whether it is a factor, a number that is coded as one, or a dummy."""
        column = self.column
        if column.dtype == "category" or (column.nunique() == 2 and np.ptp(column) == 1):
            return True
        return any(each.coded_column == self.name for each in _expressions(self.rows))

    def values(self, at: Any = None) -> list[Any]:
        """Those asked for or, by default, its levels, its few values, or its deciles."""
        column = self.column
        if at is not None:
            wanted = pd.Series(at if pd.api.types.is_list_like(at) else [at], dtype=object)
            if wanted.empty:
                raise DataError("at= needs at least one value.")
            example = self.rows.held_inputs.iloc[np.zeros(len(wanted), dtype=int)]
            new = example.assign(**{self.name: wanted.infer_objects().array})
            return list(dict.fromkeys(self.rows.read_inputs(new.reset_index(drop=True))[self.name]))
        if self.has_levels or column.nunique() <= FEW_VALUES:
            return column.drop_duplicates().sort_values().tolist()
        data = self.response.problem.data
        return quantiles(data.held_inputs[self.name], data.frequencies, 10).tolist()

    def means(self, values: Sequence[Any]) -> Array:
        """(draws, values, groups, categories)."""
        inputs, alike = self.rows.held_inputs, self.column.dtype

        def mean(value: Any) -> Array:
            column = pd.Series([value], dtype=alike).array.repeat(len(inputs))
            return self._total(inputs.assign(**{self.name: column}), self.shares)

        return np.stack([mean(value) for value in values], axis=1)

    def effect_labels(self, kind: Kind, at: Any) -> list[str]:
        if at is not None or self.has_levels:
            require_pairs(self.name, values := self.values(at))
            return contrast_labels(values, kind)
        return ["slope" if kind == "difference" else "ratio for each unit"]

    def effects(self, kind: Kind, at: Any) -> Array:
        """(draws, effects, groups, categories)."""
        if at is not None or self.has_levels:
            return contrasts(self.means(self.values(at)), kind)
        low, high = self._either_side()
        weights = self.shares / (high[self.name] - low[self.name]).to_numpy()
        slopes = self._total(high, weights, low)
        if kind == "difference":
            return slopes[:, None]
        rates = ratio(slopes, self._total(self.rows.held_inputs, self.shares))
        return np.exp(np.minimum(rates, MOST_LOG_MEAN))[:, None]

    @property
    def jumps(self) -> bool:
        """Whether the formula may step, as at I(x > 0), which no slope shows."""
        trees = (
            each.coding.args[0] if each.coding else each.tree for each in _expressions(self.rows)
        )
        nodes = (node for tree in trees for node in ast.walk(tree))
        return any(
            (function_of(node) if isinstance(node, ast.Call) else type(node)) in _JUMPS
            or (isinstance(node, ast.BinOp) and type(node.op) in _JUMPS)
            for node in nodes
            if isinstance(node, ast.expr) and self.name in columns_of(node)
        )

    def index(self, first: str, labels: Sequence[Any]) -> pd.Index:
        """For a table of (labels, groups, categories), in that order."""
        data, keys = self.rows, pd.DataFrame({0: labels})
        keys = keys.merge(
            self.labels.set_axis(range(1, self.labels.shape[1] + 1), axis=1), how="cross"
        )
        names = [first, *self.labels.columns]
        if data.levels:
            keys = keys.merge(pd.DataFrame({-1: data.levels}), how="cross")
            names.append(data.response)
        if len(names) == 1:
            return pd.Index(labels, name=first)
        return pd.MultiIndex.from_frame(keys, names=names)

    def _total(
        self, inputs: pd.DataFrame, weights: Array, less: pd.DataFrame | None = None
    ) -> Array:
        """In each group, the weighted sum of the response at these inputs, less that at others."""
        count, groups = count_draws(self.draws), len(self.labels)
        total = np.zeros((count, groups, width(self.response.problem)))
        for part in blocks(len(weights), max(count * total.shape[2], groups)):
            rows = self.rows.take(part)
            if less is None:
                means = self.response.at(self.draws, self._changed(rows, inputs.iloc[part]))
            else:
                high, low = (self._nudged(rows, each.iloc[part]) for each in (inputs, less))
                means = self.response.at(self.draws, high) - self.response.at(self.draws, low)
            spread = weights[part, None] * (self.groups[part, None] == np.arange(groups))
            total += np.tensordot(means, spread, (1, 0)).mT
        return total

    def _changed(self, rows: RegressionData, inputs: pd.DataFrame) -> RegressionData:
        """The rows with other values of the input, in every role: as an offset or exposure too."""
        changed = rows.with_inputs(inputs)
        for role, to_offset in (("offset", np.asarray), ("exposure", np.log)):
            if rows.sources.get(role) == self.name:
                new, old = (each[self.name].to_numpy(float) for each in (inputs, rows.held_inputs))
                if role == "exposure" and new.min() <= 0:
                    raise DataError(f"{self.name!r} is the exposure, so it must be above zero.")
                changed = replace(changed, offset=changed.offsets + to_offset(new) - to_offset(old))
        return changed

    def _nudged(self, rows: RegressionData, inputs: pd.DataFrame) -> RegressionData:
        """The same for a tiny step, which takes no row out of its group, as in year + (1 | year)."""
        changed = self._changed(rows, inputs)
        if not (isinstance(rows, GroupedRows) and isinstance(changed, GroupedRows)):
            return changed
        pairs = zip(changed.random_rows, rows.random_rows, strict=True)
        return replace(changed, random_rows=tuple(replace(a, codes=b.codes) for a, b in pairs))

    def _either_side(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The inputs a small step down and up, within the fitted range, where all is defined."""
        inputs, x = self.rows.held_inputs, self.column.to_numpy(dtype=float)
        refusal = DataError(
            f"The fit has no slope in {self.name!r}, as that is constant, or the formula steps or "
            "is vertical at some of its values. Compare chosen values instead, with at=[low, high]."
        )
        if np.ptp(x) == 0:
            raise refusal
        # In proportion to a positive value, whose log may be taken however small it is.
        step = STEP * (np.clip(x, 1e-7 * x.std(), x.std()) if x.min() >= 0 else x.std())
        step = np.maximum(step, 1e-11 * np.abs(x))

        def ends(step: Array) -> tuple[pd.DataFrame, pd.DataFrame]:
            low, high = (np.clip(x + move, x.min(), x.max()) for move in (-step, step))
            return inputs.assign(**{self.name: low}), inputs.assign(**{self.name: high})

        def steepness(design: Any, step: Array) -> Array:
            low, high = (each[list(design.input_names)] for each in ends(step))
            rise = np.abs(design.matrix(high) - design.matrix(low))
            return (self.shares / (high[self.name] - low[self.name]).to_numpy()) @ rise

        designs = [each for each in _designs(self.rows) if self.name in each.input_names]
        near, far = (np.hstack([steepness(d, size * step) for d in designs]) for size in (1, 4))
        if (self.jumps and not near.any()) or np.any(near > 1.5 * far + 1e-9 * far.max()):
            raise refusal
        return ends(step)


def posterior_of(
    models: Sequence[Averages], quantities: Callable[[Averages], Array], kind: Kind = "difference"
) -> Marginals:
    """The posterior of some averages, or of their differences or ratios, in row-major order.

    `quantities` gives their (draws, ...) array under one model. The `models` are the plausible ones.
    """
    first = models[0]
    if first.closed_form and kind == "difference":
        weights = quantities(first.by_coefficient)
        return first.closed_form(weights.reshape(len(weights), -1).T)
    draws = np.concatenate([quantities(model) for model in models])
    if kind == "ratio":
        return Fenced(draws.reshape(len(draws), -1))
    return first.response.summarised(draws)


def input_named(data: RegressionData, name: Any) -> str:
    """The column, which a formula may have in backticks."""
    if (found := str(name).strip("`")) not in (names := data.input_names):
        cure = f"Name a column, and not a term. {suggest(name, names)}" if names else ""
        raise DataError(f"The model has no input {name!r}. {cure}".strip())
    return found


def grouping(data: RegressionData, by: By) -> pd.DataFrame:
    """The columns that split the fitted rows. A number with many values is cut at its quartiles."""
    wanted = [] if by is None else list(by) if pd.api.types.is_list_like(by) else [by]
    keys = {}
    for name in dict.fromkeys(input_named(data, each) for each in wanted):
        column = data.held_inputs[name].reset_index(drop=True)
        if column.dtype != "category" and column.nunique() > FEW_GROUPS:
            edges = quantiles(column, data.frequencies, BINS)
            written = ([f"{edge:.{digits}g}" for edge in edges] for digits in range(3, 18))
            texts = next(each for each in written if len(set(each)) == len(edges))
            labels = [f"{low} to {high}" for low, high in pairwise(texts)]
            column = pd.cut(column, edges, labels=labels, include_lowest=True)
        keys[name] = column
    return pd.DataFrame(keys, pd.RangeIndex(len(data.y)))


def quantiles(column: pd.Series, weights: Array, parts: int) -> Array:
    """The distinct fitted values that cut the rows into equal parts, with the least and greatest."""
    shares = np.linspace(0, 1, parts + 1)
    return np.unique(np.quantile(column, shares, weights=weights, method="inverted_cdf"))


def _numbered(keys: pd.DataFrame) -> tuple[Array, pd.DataFrame]:
    """The number of each row among the distinct rows, in sorted order; and those."""
    if keys.columns.empty:
        return np.zeros(len(keys), dtype=int), keys.iloc[:1]
    numbers = keys.groupby(list(keys.columns), observed=True).ngroup().to_numpy()
    return numbers, keys.iloc[np.unique(numbers, return_index=True)[1]]


def _designs(data: RegressionData) -> list[Any]:
    """Those that may move the mean. The noise does so in some families, and in the data's units."""
    return list(data.designs)


def _expressions(data: RegressionData) -> list[Any]:
    formulas = (each for each in _designs(data) if isinstance(each, FormulaDesign))
    return [each for design in formulas for each in design.parsed.factors.values()]
