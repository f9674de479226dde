"""Merging, naming and reducing a formula's group terms.

The columns that a term makes depend on the data, as when its left side is a column of labels. So
these functions take `fixed`, the trained design of the formula's fixed terms.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, count

from bayesmodels.data.formulas.design import FormulaDesign
from bayesmodels.data.formulas.random_terms import Written
from bayesmodels.data.tables.numbers import is_text
from bayesmodels.errors import DataError, suggest


def left_design(term: Written, fixed: FormulaDesign) -> FormulaDesign:
    """Make the design of what stands left of a group term's bar, or inside a smooth."""
    right = term.left if term.keys else f"0 + {term.inputs}"
    response = fixed.parsed.response.columns[0]
    return FormulaDesign(f"`{response}` ~ {right}", fixed.columns, fixed.training)


def merged_terms(terms: Sequence[Written], fixed: FormulaDesign) -> list[Written]:
    """Merge uncorrelated terms of one factor: `(1 | g) + (0 + x | g)` becomes `(1 + x || g)`."""
    kept: list[Written] = []
    for written in terms:
        term = _uncorrelated_if_single(written, fixed)
        for place, earlier in enumerate(kept):
            if union := _union(earlier, term, fixed):
                kept[place] = union
                break
        else:
            kept.append(term)
    return kept


def terms_without(terms: list[Written], dropped: Written, fixed: FormulaDesign) -> list[Written]:
    """Take the columns of `dropped` out of the term that has them. A term left empty goes."""
    if dropped.is_smooth:
        kept = [term for term in terms if not _is_same_smooth(term, dropped, fixed)]
        if len(kept) < len(terms):
            return kept
    for term in terms:
        if term.is_smooth or (term.part, set(term.keys)) != (dropped.part, set(dropped.keys)):
            continue
        present = _left_terms(left_design(term, fixed))
        unwanted = _left_terms(left_design(dropped, fixed))
        if not set(unwanted) <= set(present):
            continue
        remaining = [name for name in present if name not in unwanted]
        if not remaining:
            return [other for other in terms if other != term]
        smaller = _uncorrelated_if_single(replace(term, left=_left_side(remaining)), fixed)
        return [smaller if other == term else other for other in terms]
    known = list(dict.fromkeys(term.text for term in terms))
    raise DataError(f"The model has no term {dropped.text!r}. {suggest(dropped.text, known)}")


def term_names(terms: Sequence[Written]) -> list[str]:
    """Name each term after its factor. As in lme4, a second term of one factor gets a number."""
    names: list[str] = []
    for term in terms:
        inputs = ", ".join(name.strip("`") for name in (term.left, term.second) if name)
        stem = ":".join(term.keys) or f"s({inputs})"
        if term.level is not None:
            stem = f"{stem}:{term.level}"
        if term.part != "mean":
            stem = f"{term.part}_{stem}"
        # netCDF reserves the slash, and PyMC the double colon.
        stem = stem.replace("/", "_").replace("::", ":")
        candidates = chain([stem], (f"{stem}.{number}" for number in count(1)))
        names.append(next(name for name in candidates if name not in names))
    return names


def for_each_level(term: Written, fixed: FormulaDesign) -> list[Written]:
    """Make one smooth for each level of its `by`, so that each learns its own smoothness."""
    if not term.by:
        return [term]
    column = fixed.training[term.by_column]
    if not is_text(column) and column.nunique() > 2 and term.by.strip("`") == term.by_column:
        raise DataError(
            f"In {term.text}, {term.by_column!r} is a number. For a smooth at each of its values, write "
            f"by=C({term.by}). For a smooth of both, write s({term.left}, {term.by})."
        )
    return [replace(term, level=str(level)) for level in column.drop_duplicates().sort_values()]


def _is_same_smooth(term: Written, other: Written, fixed: FormulaDesign) -> bool:
    """Say whether two smooths differ at most in their knots, their level or their spacing."""
    kinds = {(t.is_smooth, t.part, t.by_column, t.period) for t in (term, other)}
    return len(kinds) == 1 and {*left_design(term, fixed).terms} == {
        *left_design(other, fixed).terms
    }


def _uncorrelated_if_single(term: Written, fixed: FormulaDesign) -> Written:
    """Mark a term of one column as uncorrelated, since it has no correlations to estimate."""
    width = len(left_design(term, fixed).terms)
    return replace(term, correlated=term.correlated and width > 1)


def _union(first: Written, second: Written, fixed: FormulaDesign) -> Written | None:
    """Make one term with just the columns of both, if they are uncorrelated and of one factor."""
    is_one_factor = first.keys and (first.part, first.keys) == (second.part, second.keys)
    if not is_one_factor or first.correlated or second.correlated:
        return None
    designs = [left_design(term, fixed) for term in (first, second)]
    names = [name for design in designs for name in _left_terms(design)]
    union = replace(first, left=_left_side(names))
    # Beside an intercept a column of labels gives up a level, which would be another model.
    columns = {column for design in designs for column in design.terms}
    return union if set(left_design(union, fixed).terms) == columns else None


def _left_terms(design: FormulaDesign) -> list[str]:
    """Write each of a design's terms as formula text. The intercept is "1"."""
    texts = {key: expression.text for key, expression in design.parsed.factors.items()}
    return [
        ":".join(texts.get(factor.expr, factor.expr) for factor in term.factors)
        for term in design.parsed.terms
    ]


def _left_side(names: Sequence[str]) -> str:
    """Join terms, as `_left_terms` writes them, into the left side of a group term."""
    return " + ".join(dict.fromkeys(["1" if "1" in names else "0", *names]))
