"""Reading the rows of a regression whose formulas have group terms or smooths."""

from collections.abc import Mapping
from typing import Any

from bayesmodels.data.formulas.random_algebra import merged_terms, term_names
from bayesmodels.data.formulas.random_terms import Written, has_random_terms, split_terms
from bayesmodels.data.regression.grouped_rows import GroupedRows, formula_design, random_design
from bayesmodels.data.regression.reading import read_regression
from bayesmodels.data.regression.row_coding import right_sides
from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.data.tables.frames import as_frame, select
from bayesmodels.data.tables.labels import as_groups
from bayesmodels.data.tables.lazy import collected_together
from bayesmodels.errors import DataError


def is_grouped(first: Any, parts: Mapping[str, Any]) -> bool:
    """Return whether the mean's formula, or that of any part, may have a group term or a smooth."""
    right = first.partition("~")[2] if isinstance(first, str) else None
    return any(map(has_random_terms, (right, *parts.values())))


def read_grouped(
    formula: Any, table: Any, intercept: bool, *, parts: Mapping[str, Any], **options: Any
) -> RegressionData:
    """Read the fixed terms by `read_regression`, which takes the same arguments, and add the rest."""
    if not isinstance(formula, str):
        raise DataError("Group terms and smooths need a formula for the mean too, such as 'y ~ x'.")
    per_row = collected_together(data=table, **options.pop("per_row", {}))
    table = per_row.pop("data")
    left, _, right = formula.partition("~")
    sides = right_sides(parts)
    fixed_sides: dict[str, str] = {}
    terms: list[Written] = []
    for part, text in ({"mean": right} | sides).items():
        fixed_sides[part], random_terms = split_terms(text, part)
        terms += random_terms
    groups = {}
    if table is not None:  # its absence is reported by `read_regression`
        keys = list(dict.fromkeys(key for term in terms for key in term.keys))
        columns = select(as_frame(table, "the data").labelled, keys, "The data")
        groups = {key: as_groups(column) for key, column in columns.items()}
    fixed = read_regression(
        f"{left}~ {fixed_sides['mean']}",
        table,
        intercept,
        parts={part: fixed_sides[part] for part in sides},
        per_row=per_row,
        random_sides=[term.left for term in terms],
        groups=groups,
        **options,
    )
    if not terms:  # the bar was a logical "or" inside an expression
        return fixed
    terms = merged_terms(terms, formula_design(fixed))
    random = [
        random_design(term, name, fixed)
        for term, name in zip(terms, term_names(terms), strict=True)
    ]
    return GroupedRows.of(fixed, random, {"mean": formula, **sides})
