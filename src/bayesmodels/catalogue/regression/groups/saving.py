"""Group terms and smooths in a file."""

from typing import Any

from bayesmodels.core import limits
from bayesmodels.data.design import FormulaDesign
from bayesmodels.data.grouped_rows import GroupedRows, random_design
from bayesmodels.data.random_designs import RandomDesign
from bayesmodels.data.random_terms import MOST_KNOTS, MOST_TERMS, Written
from bayesmodels.data.regression import RegressionData
from bayesmodels.files.data import labels
from bayesmodels.files.document import Part, Texts, require


class SavedGroupTerm(Part):
    name: str
    part: str
    left: str
    keys: Texts
    correlated: bool
    knots: int
    levels: list[Any]
    fences: tuple[float, float] | None = None


class SavedGroupTerms(Part):
    terms: list[SavedGroupTerm]
    texts: dict[str, str]


def store_random(data: GroupedRows) -> SavedGroupTerms:
    return SavedGroupTerms(list(map(_stored, data.random)), dict(data.texts))


def _stored(design: RandomDesign) -> SavedGroupTerm:
    term = design.written
    written = term.part, term.left, term.keys, term.correlated, term.knots
    return SavedGroupTerm(design.name, *written, [*design.levels], design.fences)


def restore_random(saved: SavedGroupTerms, fixed: RegressionData) -> GroupedRows:
    require(
        isinstance(fixed.design, FormulaDesign) and fixed.frame is not None, "groups have a formula"
    )
    require(0 < len(saved.terms) <= MOST_TERMS, "there are a few group terms")
    require(saved.texts.keys() == {"mean", *fixed.parts}, "each part has its formula")
    designs = []
    for each in saved.terms:
        require(each.part in saved.texts, "a term belongs to a formula")
        knots = limits.whole_number("k", each.knots, 0 if each.keys else 3, MOST_KNOTS)
        written = Written(each.part, each.left, each.keys, each.correlated, knots)
        low, high = each.fences or (0.0, 1.0)
        require(-1e101 < low < high < 1e101, "a smooth's fences are finite and in order")
        designs.append(random_design(written, each.name, fixed, labels(each.levels), each.fences))
        require(len(designs[-1].levels) == len(each.levels), "the levels are those of the rows")
    return GroupedRows.of(fixed, designs, saved.texts)
