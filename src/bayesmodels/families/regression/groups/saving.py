"""Save and restore group terms and smooths. Field names are part of the file format."""

from dataclasses import replace
from typing import Any

from bayesmodels.core import limits
from bayesmodels.data.formulas.design import FormulaDesign
from bayesmodels.data.formulas.random_designs import RandomDesign
from bayesmodels.data.formulas.random_terms import MOST_KNOTS, MOST_TERMS, Written
from bayesmodels.data.formulas.serial_design import SerialDesign
from bayesmodels.data.regression.grouped_rows import GroupedRows, random_design
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.files.data import labels
from bayesmodels.files.document import Part, Texts, require

FARTHEST_FENCE = 1e101
"""This bounds a restored fence, so that the arithmetic of a smooth's basis cannot overflow."""


class SavedGroupTerm(Part):
    """One term as it was written, (left | keys) or a smooth, with the levels that were fitted."""

    name: str
    part: str
    left: str
    keys: Texts
    correlated: bool
    knots: int
    levels: list[Any]
    fences: tuple[float, float] | None = None
    second: str = ""
    period: float = 0.0
    by: str = ""
    level: str | None = None


class SavedSerialTerm(Part):
    """A term ar1(time | keys), with its step."""

    time: str
    keys: Texts
    step: float
    is_even: bool


class SavedGroupTerms(Part):
    """All the terms, and the whole formula of each linear predictor."""

    terms: list[SavedGroupTerm]
    texts: dict[str, str]
    serial: SavedSerialTerm | None = None


def store_random(data: GroupedRows) -> SavedGroupTerms:
    """Convert the group terms and smooths of some rows to their saved form."""
    serial = None
    if term := data.serial:
        serial = SavedSerialTerm(term.written.left, term.written.keys, term.step, term.is_even)
    return SavedGroupTerms(list(map(_stored, data.random)), dict(data.texts), serial)


def _stored(design: RandomDesign) -> SavedGroupTerm:
    term = design.written
    written = term.part, term.left, term.keys, term.correlated, term.knots
    smooth = design.fences, term.second, term.period, term.by, term.level
    return SavedGroupTerm(design.name, *written, [*design.levels], *smooth)


def restore_random(saved: SavedGroupTerms, fixed: RegressionData) -> GroupedRows:
    """Add saved terms to the restored rows of the fixed effects, refusing any that do not fit them."""
    require(
        isinstance(fixed.design, FormulaDesign) and fixed.frame is not None, "groups have a formula"
    )
    require(
        (saved.terms or saved.serial) and len(saved.terms) <= MOST_TERMS,
        "there are a few group terms",
    )
    require(saved.texts.keys() == {"mean", *fixed.parts}, "each part has its formula")
    designs = []
    for term in saved.terms:
        require(term.part in saved.texts, "a term belongs to a formula")
        knots = limits.whole_number("k", term.knots, 0 if term.keys else 3, MOST_KNOTS)
        written = Written(term.part, term.left, term.keys, term.correlated, knots)
        require(0 <= term.period < FARTHEST_FENCE, "a cycle has a length")
        written = replace(
            written, second=term.second, period=term.period, by=term.by, level=term.level
        )
        low, high = term.fences or (0.0, 1.0)
        require(
            -FARTHEST_FENCE < low < high < FARTHEST_FENCE,
            "a smooth's fences are finite and in order",
        )
        designs.append(random_design(written, term.name, fixed, labels(term.levels), term.fences))
        require(len(designs[-1].levels) == len(term.levels), "the levels are those of the rows")
    serial = None
    if errors := saved.serial:
        require(0 < errors.step < FARTHEST_FENCE, "a step has a length")
        written = Written("mean", errors.time, errors.keys, is_serial=True)
        serial = SerialDesign(written, errors.step, errors.is_even)
        serial.require_distinct_times(fixed.frame)
    return GroupedRows.of(fixed, designs, saved.texts, serial)
