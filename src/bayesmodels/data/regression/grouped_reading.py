"""Reading the rows of a regression whose formulas have group terms or smooths."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from bayesmodels.core import limits
from bayesmodels.data.formulas.random_algebra import for_each_level, merged_terms, term_names
from bayesmodels.data.formulas.random_terms import (
    MOST_TERMS,
    Written,
    has_random_terms,
    split_terms,
)
from bayesmodels.data.formulas.serial_design import SerialDesign, as_times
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
        for time in (SerialDesign(term).time for term in terms if term.is_serial):
            column = select(as_frame(table, "the data").labelled, [time], "The data")[time]
            groups.setdefault(time, pd.Series(as_times(column)))
    serial = [term for term in terms if term.is_serial]
    if len(serial) > 1:
        raise DataError("A model takes one ar1() term, since it has one set of errors.")
    fixed = read_regression(
        f"{left}~ {fixed_sides['mean']}",
        table,
        intercept,
        parts={part: fixed_sides[part] for part in sides},
        per_row=per_row,
        random_sides=[term.inputs for term in terms if not term.is_serial],
        groups=groups,
        **options,
    )
    if not terms:  # the bar was a logical "or" inside an expression
        return fixed
    design = formula_design(fixed)
    merged = merged_terms([term for term in terms if not term.is_serial], design)
    terms = [of_level for term in merged for of_level in for_each_level(term, design)]
    cure = "Each level of by= has a smooth of its own. For many levels, use s(x) + (x | g)."
    limits.require_at_most("The number of group terms and smooths", len(terms), MOST_TERMS, cure)
    random = [
        random_design(term, name, fixed)
        for term, name in zip(terms, term_names(terms), strict=True)
    ]
    errors = SerialDesign.of(serial[0], fixed.frame) if serial else None
    return GroupedRows.of(fixed, random, {"mean": formula, **sides}, errors)
