"""Learning a formula's levels, centres and knots in passes over rows that are not held.

The results are put in the form in which formulaic keeps them, so that a streamed design codes rows
exactly as one trained in memory does.
"""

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
from bayesmodels.data.formulas.design import FormulaDesign, require_defined
from bayesmodels.data.formulas.evaluation import Evaluator, evaluating
from bayesmodels.data.formulas.expressions import BASES, SCALINGS, function_of, options_of
from bayesmodels.data.formulas.factors import coded_values, fill, levels_key
from bayesmodels.data.streams.census import Census
from bayesmodels.data.tables.labels import as_labels
from bayesmodels.errors import DataError
from bayesmodels.numerics.scatter import Scatter

type FramePass = Callable[[Callable[[pd.DataFrame, Array | None], Any]], Any]
"""Makes one pass, merging a function's summaries of each partition's rows and weights."""
type LearnedState = dict[str, dict[str, Any]]
"""What each call, such as `scale(x)`, has learned from the rows, by the call's text."""


@record()
class LearnedDesign(FormulaDesign):
    """A formula's design that was learned in passes. Its `training` has levels, but no rows."""

    learned: LearnedState
    transformed_source: str | None = None
    """The column of which the response is a one-to-one transform, if there is one."""
    probes: tuple[float, ...] = ()
    """The lowest, mean and highest value of that column."""

    @cached_property
    def _fitted_rows(self) -> Evaluator:
        return Evaluator(self.training, self.learned)

    @cached_property
    def _transformed_column(self) -> str | None:
        return self.transformed_source

    def matrix(self, inputs: pd.DataFrame) -> Array:
        """Build the design matrix in column order, which is quicker to fill and to summarise."""
        matrix = fill(self.blocks, replace(self._fitted_rows, frame=inputs), "F")
        # Plain columns and the intercept have been checked already.
        if not all(block.column or not block.factors for block in self.blocks):
            require_defined(matrix, self.terms, inputs.index)
        return matrix

    def _probe_values(self, source: str) -> Sequence[float]:
        return self.probes


def learned_design(design: FormulaDesign, layout: pd.DataFrame, over: FramePass) -> LearnedDesign:
    """Learn a design in passes: none for plain columns, and one or two for each depth of calls.

    `layout` has the checked columns and their levels, and no rows.
    """
    parsed = design.parsed
    state: LearnedState = {}
    expressions = (parsed.response, *parsed.factors.values())
    calls = {
        ast.unparse(call): (call, depth)
        for expression in expressions
        for call, depth in _learning_calls(expression.tree)
    }
    for depth in sorted({depth for _, depth in calls.values()}):
        state |= _learn_states(
            [call for call, call_depth in calls.values() if call_depth == depth], state, over
        )
    coded = [
        factor
        for factor in parsed.factors.values()
        if factor.coding and not _is_label(factor.coded_column, layout)
    ]

    def count(frame: pd.DataFrame, _: Array | None) -> dict[str, Census]:
        censuses = {}
        for expression in coded:
            with evaluating(expression.label):
                censuses[levels_key(expression)] = Census.of(
                    coded_values(expression, Evaluator(frame, state))
                )
        return censuses

    for key, census in (over(count) if coded else {}).items():
        levels = census.miniature().astype("category")
        is_column = any(
            expression.coded_column for expression in coded if levels_key(expression) == key
        )
        state[key] = {
            "levels": (as_labels(levels) if is_column else levels).cat.categories.tolist()
        }
    return LearnedDesign(design.formula, design.columns, layout, state)


def with_response(design: LearnedDesign, over: FramePass) -> LearnedDesign:
    """Find out, in two passes, whether a transformed response is one-to-one in a column.

    It is so if its slope is somewhere finite and not zero, never changes sign, and vanishes at no
    more than one value.
    """
    if design.response_column is not None or (source := design.source_column) is None:
        return design
    scatter = over(lambda frame, _: Scatter.of([frame[source].to_numpy()]))
    trial = replace(design, probes=(scatter.low.item(), scatter.mean.item(), scatter.high.item()))

    def slopes(frame: pd.DataFrame, _: Array | None) -> tuple[int, int, Scatter | None]:
        trial._modelled_response(frame)  # which refuses rows where it is undefined
        slope = trial._slope(frame, source)
        flat = frame[source].to_numpy()[slope == 0]
        regular = np.count_nonzero(np.isfinite(slope) & (slope != 0))
        reversals = int(trial._changes_direction(frame, source, slope))
        return int(regular), reversals, Scatter.of([flat]) if len(flat) else None

    regular, reversals, flat = over(slopes)
    has_flat_stretch = flat and flat.low < flat.high
    is_one_to_one = regular and not reversals and not has_flat_stretch
    return replace(trial, transformed_source=source) if is_one_to_one else design


def _is_label(name: str | None, layout: pd.DataFrame) -> bool:
    return name is not None and layout[name].dtype == "category"


def _learning_calls(node: ast.AST) -> Iterator[tuple[ast.Call, int]]:
    """Yield each call that learns from the rows, with its depth: 1 if it holds no other such call."""
    inner = [call for child in ast.iter_child_nodes(node) for call in _learning_calls(child)]
    yield from inner
    if isinstance(node, ast.Call) and function_of(node) in SCALINGS + BASES:
        yield node, 1 + max((depth for _, depth in inner), default=0)


def _learn_states(calls: list[ast.Call], known: LearnedState, over: FramePass) -> LearnedState:
    """Compute what formulaic's functions would have learned from all the rows at once.

    One pass finds the moments and range of each call's input. Polynomials need a second, for the
    moments of its powers.
    """
    options = {ast.unparse(call): _options(call) for call in calls}

    def inputs(frame: pd.DataFrame, call: ast.Call) -> Array:
        with evaluating(label := ast.unparse(call)):
            values = Evaluator(frame, known).numbers(call.args[0])
        table = values.reshape(len(frame), -1)
        require_defined(table, (label,) * table.shape[1], frame.index)
        return table.T

    scatters = over(
        lambda frame, weights: {
            ast.unparse(call): Scatter.of(inputs(frame, call), weights) for call in calls
        }
    )
    polynomials = [call for call in calls if function_of(call) == "poly"]

    def powers(frame: pd.DataFrame, weights: Array | None) -> dict[str, Scatter]:
        of_powers = {}
        for call in polynomials:
            scatter, degree = scatters[key := ast.unparse(call)], options[key]["degree"]
            standardised = (inputs(frame, call)[0] - scatter.mean) / _half_range(scatter)
            with evaluating(key):
                of_powers[key] = Scatter.of(
                    [standardised**k for k in range(1, degree + 1)], weights
                )
        return of_powers

    moments, states = over(powers) if polynomials else {}, {}
    for call in calls:
        with evaluating(key := ast.unparse(call)):
            if function_of(call) in SCALINGS:
                states[key] = _scaling(scatters[key], options[key])
            elif key in moments:
                states[key] = _recurrence(scatters[key], moments[key])
            else:  # a spline with stated knots needs only the range
                ends = Evaluator(pd.DataFrame({"x": [*scatters[key].low, *scatters[key].high]}), {})
                ends.transformed(
                    ast.Call(call.func, [ast.Name("x"), *call.args[1:]], call.keywords)
                )
                (states[key],) = ends.learned.values()
    return states


def _options(call: ast.Call) -> dict[str, Any]:
    """Return a call's options with their defaults, refusing a spline that needs quantiles."""
    from formulaic.transforms import TRANSFORMS

    name, (args, keywords) = function_of(call), options_of(call)
    with evaluating(label := ast.unparse(call)):
        bound = signature(TRANSFORMS[name]).bind(None, *args, **keywords)
        bound.apply_defaults()
        options = bound.arguments
        boundary_columns = options["degree"] + options["include_intercept"] if name == "bs" else 0
        has_quantiles = (options.get("df") or 0) > boundary_columns
    if has_quantiles or isinstance(options.get("constraints"), str):
        raise DataError(
            f"{label!r:.100} places its knots at quantiles, or centres itself, on all the rows at "
            "once, and a lazy table is read a partition at a time. Give the inner knots with "
            "knots=[...] in place of df=, and no constraints; or use poly()."
        )
    return options


def _scaling(scatter: Scatter, options: dict[str, Any]) -> dict[str, Any]:
    """Compute the state of center(), scale() or standardize() from the moments of its input."""
    centre, scale = options.get("center", True), options.get("scale", options.get("rescale", False))
    if isinstance(centre, bool):
        centre = scatter.mean if centre else None
    if isinstance(scale, bool):
        squares = np.sum(scatter.about(0.0 if centre is None else np.array(centre)) ** 2, axis=0)
        scale = np.sqrt(squares / (scatter.count - options.get("ddof", 1))) if scale else None
    return {"center": centre, "scale": scale, "ddof": options.get("ddof", 1)}


def _recurrence(scatter: Scatter, powers: Scatter) -> dict[str, Any]:
    """Compute the three-term recurrence of the monic orthogonal polynomials that poly() uses.

    It follows from the triangular factor R of the powers 0, ..., degree of the standardised input
    (Golub and Welsch 1969): alpha_k = R[k, k+1] / R[k, k] - R[k-1, k] / R[k-1, k-1], and the
    squared norms are R[k, k]^2. Both are then put back in the input's units.
    """
    degree, unit = len(powers.mean), _half_range(scatter)
    factor = np.zeros((degree + 1, degree + 1))
    factor[0, 0], factor[: len(powers.root) + 1, 1:] = np.sqrt(powers.count), powers.about(0.0)
    ratios = np.diag(factor, 1) / np.diag(factor)[:-1]
    alpha = scatter.mean + unit * np.diff(ratios, prepend=0.0)
    return {"alpha": alpha, "norms2": (np.diag(factor) * unit ** np.arange(degree + 1)) ** 2}


def _half_range(scatter: Scatter) -> float:
    return float(np.max(scatter.high - scatter.low)) / 2 or 1.0
