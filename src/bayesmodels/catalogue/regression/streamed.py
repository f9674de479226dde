"""A regression's streamed rows: from their source to their statistics, and to a file and back."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.catalogue.regression.problem import Regression, check_rows
from bayesmodels.catalogue.regression.responses import Response
from bayesmodels.catalogue.regression.solvers.streamed_surface import sample_size
from bayesmodels.catalogue.regression.structure import has_closed_form
from bayesmodels.data.design import ArrayDesign, FormulaDesign
from bayesmodels.data.row_coding import require_terms, steep_note
from bayesmodels.data.rows import RegressionData
from bayesmodels.data.streamed_column import ColumnStatistics
from bayesmodels.data.streamed_design import LearnedDesign
from bayesmodels.data.streamed_rows import RowStatistics, StreamedRows, statistics_of
from bayesmodels.data.streamed_source import RegressionStream
from bayesmodels.files import data as stored
from bayesmodels.files import streamed as kept
from bayesmodels.files.document import Count, Part, Texts, read, require


def streamed_rows(source: RegressionStream, family: Response) -> StreamedRows:
    """One pass, in which every row is checked."""
    like = source.template
    is_plain = has_closed_form(like, family) and "offset" not in like.sources
    summarise = summariser(family, 0 if is_plain else sample_size(len(like.terms)))
    statistics, notes = source.first(summarise)
    if statistics.steep and statistics.steep.count:
        notes += (steep_note(like.response, str(statistics.steep)),)
    data = StreamedRows.of(like, statistics, notes=notes, passes=source.over, summarise=summarise)
    require_terms(data)
    return data


def summariser(family: Response, size: int) -> Callable[[RegressionData], RowStatistics]:
    return partial(_summary, family, size)


def _summary(family: Response, size: int, rows: RegressionData) -> RowStatistics:
    check_rows(rows, family)
    return statistics_of(rows, Regression(rows, family, None).observed, size)


class SavedLearnedFormula(Part, tag_field="kind", tag="learned"):
    """A formula, with what it learned from the rows in place of those."""

    text: str
    dot: Texts
    layout: pd.DataFrame
    learned: dict[str, dict[str, Any]]
    own: str | None
    probes: tuple[float, ...]
    terms: Texts


class SavedStreamedRows(Part):
    design: stored.Arrays | SavedLearnedFormula
    parts: dict[str, SavedLearnedFormula]
    response: str
    outcome: stored.SavedOutcome | None
    levels: list[Any] | None
    sources: dict[str, str | None]
    notes: Texts
    separation: str
    scatters: dict[str, kept.SavedScatter]
    """Of each design's columns, and then the response."""
    columns: dict[str, kept.SavedMargins]
    inputs: dict[str, kept.SavedMargins]
    zeros: Count


def store_streamed(data: StreamedRows, separation: str) -> SavedStreamedRows:
    def columns(each: dict[str, ColumnStatistics]) -> dict[str, kept.SavedMargins]:
        return {name: kept.store_unheld(own.unheld) for name, own in each.items()}

    statistics = data.statistics
    return SavedStreamedRows(
        design=_stored(data.design),
        parts={name: _stored(design) for name, design in data.parts.items()},
        response=data.response,
        outcome=stored.store_outcome(data.coding) if data.coding else None,
        levels=None if data.levels is None else list(data.levels),
        sources=dict(data.sources),
        notes=data.notes,
        separation=separation,
        scatters={name: kept.store_scatter(own) for name, own in statistics.designs.items()},
        columns=columns(statistics.columns),
        inputs=columns(statistics.inputs),
        zeros=statistics.zeros,
    )


def restore_streamed(data: Any, family: Response) -> StreamedRows:
    def columns(each: dict[str, kept.SavedMargins]) -> dict[str, ColumnStatistics]:
        return {
            name: ColumnStatistics.from_unheld(kept.restore_unheld(own, ()))
            for name, own in each.items()
        }

    saved, none = read(data, SavedStreamedRows), np.empty(0)
    require(saved.parts.keys() <= {"noise", "zeros"}, "further formulas are known ones")
    parts = {name: _restored(part) for name, part in saved.parts.items()}
    like = RegressionData(
        _restored(saved.design),
        none,
        none,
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
        for name, design in ({"mean": like.design} | parts).items()
    }
    counts = {own.count for own in scatters.values()} | {own.rows for own in saved.columns.values()}
    require(len(counts) == 1, "the statistics are of the same rows")
    require(
        all(saved.columns[name].fingerprint for name in ("y", "values")), "it has a fingerprint"
    )
    found = RowStatistics(scatters, columns(saved.columns), columns(saved.inputs), saved.zeros)
    return StreamedRows.of(
        like, found, summarise=summariser(family, 0), separation=saved.separation
    )


def _stored(design: Any) -> Any:
    if not isinstance(design, FormulaDesign):
        return stored.Arrays(stored.store_columns(design.layout), design.intercept)
    assert isinstance(design, LearnedDesign)
    layout = design.training.reset_index(drop=True)
    known = design.learned, design.own, design.probes, design.terms
    return SavedLearnedFormula(design.formula, design.columns, layout, *known)


def _restored(saved: stored.Arrays | SavedLearnedFormula) -> Any:
    if isinstance(saved, stored.Arrays):
        return ArrayDesign(stored.restore_columns(saved.columns), saved.intercept)
    require(saved.layout.empty, "the layout has no rows")
    design = LearnedDesign(
        saved.text, saved.dot, saved.layout, saved.learned, saved.own, saved.probes
    )
    require(design.terms == saved.terms, "the formula gives the terms that were fitted")
    return design
