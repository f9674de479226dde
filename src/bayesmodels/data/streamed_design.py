"""A formula's levels, centres and knots, learned in passes over rows that are not held."""

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.census import Census
from bayesmodels.data.design import FormulaDesign, require_defined
from bayesmodels.data.evaluation import Evaluator, evaluating
from bayesmodels.data.expressions import BASES, SCALINGS, function_of, options_of
from bayesmodels.data.factors import coded_values, fill, levels_key
from bayesmodels.data.labels import as_labels
from bayesmodels.errors import DataError
from bayesmodels.numerics.scatter import Scatter

type Pass = Callable[[Callable[[pd.DataFrame, Array | None], Any]], Any]
"""Merges the summaries that a function makes of each partition's complete rows and their weights."""
type State = dict[str, dict[str, Any]]


@record()
class LearnedDesign(FormulaDesign):
    """Its `training` has the columns and their levels, and no rows."""

    learned: State
    own: str | None = None
    """The column in which the response is one-to-one, if it is transformed."""
    probes: tuple[float, ...] = ()
    """The lowest, mean and highest value of that."""

    @cached_property
    def _fitted_rows(self) -> Evaluator:
        return Evaluator(self.training, self.learned)

    @cached_property
    def _transformed_column(self) -> str | None:
        return self.own

    def matrix(self, inputs: pd.DataFrame) -> Array:
        """Stored by column, which is quicker to fill and to summarise."""
        matrix = fill(self.blocks, replace(self._fitted_rows, frame=inputs), "F")
        if not all(block.column or not block.factors for block in self.blocks):
            require_defined(matrix, self.terms, inputs.index)
        return matrix

    def _probes(self, own: str) -> Sequence[float]:
        return self.probes


def learned_design(design: FormulaDesign, layout: pd.DataFrame, over: Pass) -> LearnedDesign:
    """It takes no pass for plain columns, and one or two for each depth of other calls."""
    parsed = design.parsed
    state: State = {}
    expressions = (parsed.response, *parsed.factors.values())
    calls = {ast.unparse(c): (c, d) for each in expressions for c, d in _learning(each.tree)}
    for depth in sorted({depth for _, depth in calls.values()}):
        state |= _states([call for call, own in calls.values() if own == depth], state, over)
    coded = [
        e for e in parsed.factors.values() if e.coding and not _is_label(e.coded_column, layout)
    ]

    def count(frame: pd.DataFrame, _: Any) -> dict[str, Census]:
        found = {}
        for each in coded:
            with evaluating(each.label):
                found[levels_key(each)] = Census.of(coded_values(each, Evaluator(frame, state)))
        return found

    for key, census in (over(count) if coded else {}).items():
        levels = census.likeness().astype("category")
        is_column = any(each.coded_column for each in coded if levels_key(each) == key)
        state[key] = {
            "levels": (as_labels(levels) if is_column else levels).cat.categories.tolist()
        }
    return LearnedDesign(design.formula, design.columns, layout, state)


def with_response(design: LearnedDesign, over: Pass) -> LearnedDesign:
    """The same, once it is known whether a transformed response is one-to-one in a column."""
    if design.response_column is not None or (own := design.own_column) is None:
        return design
    seen = over(lambda frame, _: Scatter.of([frame[own].to_numpy()]))
    trial = replace(design, probes=(seen.low.item(), seen.mean.item(), seen.high.item()))

    def slopes(frame: pd.DataFrame, _: Any) -> tuple[int, int, Scatter | None]:
        trial._modelled(frame)  # which refuses rows where it is undefined
        slope = trial._slope(frame, own)
        flat = frame[own].to_numpy()[slope == 0]
        regular = np.count_nonzero(np.isfinite(slope) & (slope != 0))
        folds = int(trial._folds(frame, own, slope))
        return int(regular), folds, Scatter.of([flat]) if len(flat) else None

    regular, folds, flat = over(slopes)
    return (
        replace(trial, own=own)
        if regular and not (folds or (flat and flat.low < flat.high))
        else design
    )


def _is_label(name: str | None, layout: pd.DataFrame) -> bool:
    return name is not None and layout[name].dtype == "category"


def _learning(node: ast.AST) -> Iterator[tuple[ast.Call, int]]:
    """Each call that learns from the rows, with how many such calls deep it is."""
    inner = [found for child in ast.iter_child_nodes(node) for found in _learning(child)]
    yield from inner
    if isinstance(node, ast.Call) and function_of(node) in SCALINGS + BASES:
        yield node, 1 + max((depth for _, depth in inner), default=0)


def _states(calls: list[ast.Call], known: State, over: Pass) -> State:
    """What formulaic's functions would have learned from all the rows."""
    options = {ast.unparse(call): _options(call) for call in calls}

    def inputs(frame: pd.DataFrame, call: ast.Call) -> Array:
        with evaluating(label := ast.unparse(call)):
            values = Evaluator(frame, known).numbers(call.args[0])
        table = values.reshape(len(frame), -1)
        require_defined(table, (label,) * table.shape[1], frame.index)
        return table.T

    seen = over(
        lambda frame, weights: {
            ast.unparse(c): Scatter.of(inputs(frame, c), weights) for c in calls
        }
    )
    polynomials = [c for c in calls if function_of(c) == "poly"]

    def powers(frame: pd.DataFrame, weights: Array | None) -> dict[str, Scatter]:
        found = {}
        for call in polynomials:
            own, degree = seen[key := ast.unparse(call)], options[key]["degree"]
            unit = (inputs(frame, call)[0] - own.mean) / _half_range(own)
            with evaluating(key):
                found[key] = Scatter.of([unit**k for k in range(1, degree + 1)], weights)
        return found

    moments, states = over(powers) if polynomials else {}, {}
    for call in calls:
        with evaluating(key := ast.unparse(call)):
            if function_of(call) in SCALINGS:
                states[key] = _scaling(seen[key], options[key])
            elif key in moments:
                states[key] = _recurrence(seen[key], moments[key])
            else:  # a spline with stated knots needs only the range
                ends = Evaluator(pd.DataFrame({"x": [*seen[key].low, *seen[key].high]}), {})
                ends.transformed(
                    ast.Call(call.func, [ast.Name("x"), *call.args[1:]], call.keywords)
                )
                (states[key],) = ends.learned.values()
    return states


def _options(call: ast.Call) -> dict[str, Any]:
    """With their defaults. A spline that needs quantiles is refused."""
    from formulaic.transforms import TRANSFORMS

    name, (args, keywords) = function_of(call), options_of(call)
    with evaluating(label := ast.unparse(call)):
        bound = signature(TRANSFORMS[name]).bind(None, *args, **keywords)
        bound.apply_defaults()
        found = bound.arguments
        fixed = found["degree"] + found["include_intercept"] if name == "bs" else 0
        has_quantiles = (found.get("df") or 0) > fixed
    if has_quantiles or isinstance(found.get("constraints"), str):
        raise DataError(
            f"{label!r:.100} places its knots at quantiles, or centres itself, on all the rows at "
            "once, and a lazy table is read a partition at a time. Give the inner knots with "
            "knots=[...] in place of df=, and no constraints; or use poly()."
        )
    return found


def _scaling(seen: Scatter, options: dict[str, Any]) -> dict[str, Any]:
    centre, scale = options.get("center", True), options.get("scale", options.get("rescale", False))
    if isinstance(centre, bool):
        centre = seen.mean if centre else None
    if isinstance(scale, bool):
        squares = np.sum(seen.about(0.0 if centre is None else np.array(centre)) ** 2, axis=0)
        scale = np.sqrt(squares / (seen.count - options.get("ddof", 1))) if scale else None
    return {"center": centre, "scale": scale, "ddof": options.get("ddof", 1)}


def _recurrence(seen: Scatter, powers: Scatter) -> dict[str, Any]:
    """Of the monic orthogonal polynomials, from the QR factor of the powers (Golub and Welsch)."""
    degree, unit = len(powers.mean), _half_range(seen)
    factor = np.zeros((degree + 1, degree + 1))
    factor[0, 0], factor[: len(powers.root) + 1, 1:] = np.sqrt(powers.count), powers.about(0.0)
    ratios = np.diag(factor, 1) / np.diag(factor)[:-1]
    alpha = seen.mean + unit * np.diff(ratios, prepend=0.0)
    return {"alpha": alpha, "norms2": (np.diag(factor) * unit ** np.arange(degree + 1)) ** 2}


def _half_range(seen: Scatter) -> float:
    return float(np.max(seen.high - seen.low)) / 2 or 1.0
