"""Summarise a regression's streamed rows in one pass, and save and restore that summary.

Streamed rows are read a partition at a time and are never held together. A *part* is one linear
predictor: that of the "mean", the "noise" or the "zeros". A column's *margins* are its summary
statistics, and its *fingerprint* is a hash by which two fits can tell that they saw the same
values.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.data.formulas.design import ArrayDesign, FormulaDesign
from bayesmodels.data.regression.row_coding import require_terms, steep_note
from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.data.streams.column import ColumnStatistics
from bayesmodels.data.streams.design import LearnedDesign
from bayesmodels.data.streams.regression import RegressionStream
from bayesmodels.data.streams.rows import RowStatistics, StreamedRows, statistics_of
from bayesmodels.families.regression.problem import Regression, check_rows
from bayesmodels.families.regression.responses import Response
from bayesmodels.families.regression.solvers.streamed_surface import sample_size
from bayesmodels.families.regression.structure import has_closed_form
from bayesmodels.files import data as stored
from bayesmodels.files import streamed as kept
from bayesmodels.files.document import Count, Part, Texts, read, require


def streamed_rows(source: RegressionStream, family: Response) -> StreamedRows:
    """Check and summarise every row in one pass.

    Unless there is a closed form, a sample is kept too, on which the search for the mode starts.
    """
    template = source.template
    is_closed_form = has_closed_form(template, family) and "offset" not in template.sources
    summarise = summariser(family, 0 if is_closed_form else sample_size(len(template.terms)))
    statistics, notes = source.first(summarise)
    if statistics.steep and statistics.steep.count:  # rows where the Jacobian is not finite
        notes += (steep_note(template.response, str(statistics.steep)),)
    data = StreamedRows.of(
        template, statistics, notes=notes, passes=source.over, summarise=summarise
    )
    require_terms(data)
    return data


def summariser(family: Response, size: int) -> Callable[[RegressionData], RowStatistics]:
    """Return the function that checks and summarises a partition, with a sample of `size` rows."""
    return partial(_summary, family, size)


def _summary(family: Response, size: int, rows: RegressionData) -> RowStatistics:
    check_rows(rows, family)
    return statistics_of(rows, Regression(rows, family, None).observed, size)


class SavedLearnedFormula(Part, tag_field="kind", tag="learned"):
    """A saved formula. It holds what its transforms learned from the rows, in place of the rows."""

    text: str
    dot: Texts
    """The columns that a dot in the formula stands for."""
    layout: pd.DataFrame
    """A table with the columns' types and levels, and no rows."""
    learned: dict[str, dict[str, Any]]
    """What each call in the formula learned, such as a centre or knots."""
    own: str | None
    """The column of which the response is a one-to-one transform, if there is one."""
    probes: tuple[float, ...]
    """The lowest, mean and highest value of that column."""
    terms: Texts


class SavedStreamedRows(Part):
    """The saved summary of streamed rows. Its field names are part of the file format."""

    design: stored.Arrays | SavedLearnedFormula
    parts: dict[str, SavedLearnedFormula]
    response: str
    outcome: stored.SavedOutcome | None
    levels: list[Any] | None
    sources: dict[str, str | None]
    notes: Texts
    separation: str
    """The reason why the likelihood has no maximum in `coef`, or "" if it has one."""
    scatters: dict[str, kept.SavedScatter]
    """By part, the scatter matrix of its columns followed by the response."""
    columns: dict[str, kept.SavedMargins]
    """The margins of each array that has a value for each row, such as "y" and "offset"."""
    inputs: dict[str, kept.SavedMargins]
    """The margins of each numeric input that is not itself a design column."""
    zeros: Count
    """The number of cases whose response is zero."""


def store_streamed(data: StreamedRows, separation: str) -> SavedStreamedRows:
    """Convert streamed rows to their saved form. `separation` is kept as it needs the rows."""

    def columns(by_name: dict[str, ColumnStatistics]) -> dict[str, kept.SavedMargins]:
        return {name: kept.store_unheld(statistic.unheld) for name, statistic in by_name.items()}

    statistics = data.statistics
    return SavedStreamedRows(
        design=_store_design(data.design),
        parts={name: _store_design(design) for name, design in data.parts.items()},
        response=data.response,
        outcome=stored.store_outcome(data.coding) if data.coding else None,
        levels=None if data.levels is None else list(data.levels),
        sources=dict(data.sources),
        notes=data.notes,
        separation=separation,
        scatters={
            name: kept.store_scatter(statistic) for name, statistic in statistics.designs.items()
        },
        columns=columns(statistics.columns),
        inputs=columns(statistics.inputs),
        zeros=statistics.zeros,
    )


def restore_streamed(data: Any, family: Response) -> StreamedRows:
    """Rebuild streamed rows from a file, refusing statistics that do not belong together."""

    def columns(by_name: dict[str, kept.SavedMargins]) -> dict[str, ColumnStatistics]:
        return {
            name: ColumnStatistics.from_unheld(kept.restore_unheld(statistic, ()))
            for name, statistic in by_name.items()
        }

    saved, no_rows = read(data, SavedStreamedRows), np.empty(0)
    require(saved.parts.keys() <= {"noise", "zeros"}, "further formulas are known ones")
    parts = {name: _restore_design(part) for name, part in saved.parts.items()}
    template = RegressionData(
        _restore_design(saved.design),
        no_rows,
        no_rows,
        pd.RangeIndex(0),
        saved.response,
        coding=stored.restore_outcome(saved.outcome) if saved.outcome else None,
        notes=saved.notes,
        levels=None if saved.levels is None else stored.labels(saved.levels),
        sources=saved.sources,
        parts=parts,
    )
    scatters = {
        name: kept.restore_scatter(saved.scatters[name], len(design.terms) + 1)
        for name, design in ({"mean": template.design} | parts).items()
    }
    counts = {statistic.count for statistic in scatters.values()} | {
        statistic.rows for statistic in saved.columns.values()
    }
    require(len(counts) == 1, "the statistics are of the same rows")
    require(
        all(saved.columns[name].fingerprint for name in ("y", "values")), "it has a fingerprint"
    )
    statistics = RowStatistics(scatters, columns(saved.columns), columns(saved.inputs), saved.zeros)
    return StreamedRows.of(
        template, statistics, summarise=summariser(family, 0), separation=saved.separation
    )


def _store_design(design: Any) -> Any:
    if not isinstance(design, FormulaDesign):
        return stored.Arrays(stored.store_columns(design.layout), design.intercept)
    assert isinstance(design, LearnedDesign)
    layout = design.training.reset_index(drop=True)
    known = design.learned, design.transformed_source, design.probes, design.terms
    return SavedLearnedFormula(design.formula, design.columns, layout, *known)


def _restore_design(saved: stored.Arrays | SavedLearnedFormula) -> Any:
    if isinstance(saved, stored.Arrays):
        return ArrayDesign(stored.restore_columns(saved.columns), saved.intercept)
    require(saved.layout.empty, "the layout has no rows")
    design = LearnedDesign(
        saved.text, saved.dot, saved.layout, saved.learned, saved.own, saved.probes
    )
    require(design.terms == saved.terms, "the formula gives the terms that were fitted")
    return design
