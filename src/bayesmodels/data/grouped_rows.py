"""The rows of a regression that has group terms or smooths."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from difflib import get_close_matches
from itertools import count, islice
from typing import Any

import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import field_values, record
from bayesmodels.data.design import FormulaDesign
from bayesmodels.data.frames import as_frame, as_row, select
from bayesmodels.data.labels import with_levels
from bayesmodels.data.lazy import collected_together
from bayesmodels.data.numbers import is_text
from bayesmodels.data.random_designs import RandomDesign, TermRows, as_groups
from bayesmodels.data.random_terms import Written, has_random_terms, split_terms
from bayesmodels.data.regression import read_regression, right_sides
from bayesmodels.data.rows import RegressionData
from bayesmodels.errors import DataError, suggest
from bayesmodels.numerics.smooth_basis import Fences, fences_of

NEAR_NAME = 0.75  # The likeness of two names of four letters that differ in one.


@record()
class GroupedRows(RegressionData):
    random: tuple[RandomDesign, ...] = ()
    random_rows: tuple[TermRows, ...] = ()
    texts: Mapping[str, str] = field(default_factory=dict)
    """The whole formula of the mean, and the right side of each other part."""

    @classmethod
    def of(
        cls, fixed: RegressionData, random: Sequence[RandomDesign], texts: Mapping[str, str]
    ) -> "GroupedRows":
        shared = {name: getattr(fixed, name) for name in RegressionData.__dataclass_fields__}
        rows = tuple(each.rows(fixed.frame) for each in random)
        return cls(**shared, random=tuple(random), random_rows=rows, texts=texts)

    @property
    def fixed(self) -> RegressionData:
        """The same rows without these terms."""
        own = field_values(self)
        return RegressionData(**{name: own[name] for name in RegressionData.__dataclass_fields__})

    @property
    def formula(self) -> str:
        return " ".join(self.texts["mean"].split())

    def part_formula(self, name: str) -> str:
        return self.texts[name]

    @property
    def keys(self) -> tuple[str, ...]:
        """The grouping columns."""
        return tuple(dict.fromkeys(key for each in self.random for key in each.written.keys))

    @property
    def designs(self) -> tuple[Any, ...]:
        return (*super().designs, *(each.design for each in self.random))

    @property
    def input_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(super().input_names + self.keys))

    def take(self, rows: Array | slice) -> "GroupedRows":
        taken = tuple(each.take(rows) for each in self.random_rows)
        return replace(super().take(rows), random_rows=taken)  # type: ignore[return-value, call-arg]

    def followed_by(self, other: RegressionData) -> "GroupedRows":
        """New groups get effects of their own."""
        joined, frames = self.fixed.followed_by(other), (self.held_inputs, other.held_inputs)
        frame = pd.concat(frames).set_axis(joined.index)
        for key in self._only_keys:
            groups = dict.fromkeys(label for rows in frames for label in rows[key].cat.categories)
            frame[key] = pd.Categorical(frame[key], pd.Index(list(groups), dtype=object))
        random = [each.learned(frame) for each in self.random]
        return self.of(replace(joined, frame=frame), random, self.texts)

    def with_inputs(self, inputs: pd.DataFrame) -> "GroupedRows":
        return self.of(super().with_inputs(inputs), self.random, self.texts)

    def coding_of(self, rows: RegressionData) -> "GroupedRows":
        return self.of(super().coding_of(rows), self.random, self.texts)

    def read_columns(self, new: Any, names: tuple[str, ...]) -> pd.DataFrame:
        """A label that is new is a new group. With no column of labels, each row is one."""
        keys = [name for name in names if name in self._only_keys]
        if isinstance(new, pd.Series):  # as a row, it too may lack some of the keys
            new = as_row(new, [name for name in names if name not in keys or name in new.index])
        table = as_frame(as_row(new, names), "the new data")
        frame = super().read_columns(new, tuple(name for name in names if name not in keys))
        for key in keys:
            known = self.frame[key].cat.categories  # type: ignore[index]
            if key in table.labelled:
                frame[key] = with_levels(table.labelled[key], known, extend=True).array
            else:
                _refuse_misnamed(key, known, table.labelled, self._fitted_columns)
                unused = (label for n in count(1) if (label := f"(new {n})") not in known)
                labels = pd.Index(list(islice(unused, len(frame))), dtype=object)
                frame[key] = pd.Categorical(labels, labels)
        return frame

    def without(self, term: str) -> RegressionData:
        """A group term loses the columns that are named, and a smooth goes with its line."""
        fixed, random = self.fixed, [each.written for each in self.random]
        rest, asked = split_terms(term, "mean")
        for each in asked:
            random = self._less(random, each)
        if rest != "1":
            fixed = replace(fixed.without(rest), frame=self.frame)
        designs = {each.written: each for each in self.random}
        smaller = [
            designs.get(each) or random_design(each, self._name_of(each), fixed) for each in random
        ]
        texts = {**self.texts, "mean": f"{self.texts['mean']} - {term}"}
        return self.of(fixed, smaller, texts) if smaller else fixed

    def _less(self, terms: list[Written], asked: Written) -> list[Written]:
        for term in terms:
            if (term.part, set(term.keys)) != (asked.part, set(asked.keys)):
                continue
            own, gone = (_term_names(_left_design(each, self)) for each in (term, asked))
            if set(gone) <= set(own):
                left = [name for name in own if name not in gone]
                text = _left_side(left)
                smaller = replace(
                    term,
                    left=text,
                    correlated=term.correlated
                    and len(_left_design(replace(term, left=text), self).terms) > 1,
                )
                return [smaller if each == term else each for each in terms if left or each != term]
        known = [each.text for each in terms]
        raise DataError(f"The model has no term {asked.text!r}. {suggest(asked.text, known)}")

    def _name_of(self, term: Written) -> str:
        return next(
            each.name
            for each in self.random
            if (each.part, each.written.keys) == (term.part, term.keys)
        )

    @property
    def _fitted_columns(self) -> set[str]:
        """The names that the fitted table had."""
        assert isinstance(self.design, FormulaDesign)
        return {*self.design.columns, *self.keys, *filter(None, self.sources.values())}

    @property
    def _only_keys(self) -> tuple[str, ...]:
        """Those that no formula reads as a term too."""
        read = {name for each in self.designs for name in each.input_names}
        return tuple(key for key in self.keys if key not in read)


def _refuse_misnamed(key: str, groups: pd.Index, new: pd.DataFrame, fitted: set[str]) -> None:
    """Refuse new rows that lack the grouping column only because it is under another name."""
    if key in new.index.names:
        raise DataError(f"The groups {key!r} are in the index of the new data. Use reset_index().")
    for name in (name for name in new.columns if name not in fitted):
        is_near = key.casefold() in re.split(r"[\W_]+", name.casefold()) or get_close_matches(
            name.casefold(), [key.casefold()], cutoff=NEAR_NAME
        )
        if is_near or (is_text(new[name]) and new[name].astype(object).isin(groups).all()):
            raise DataError(
                f"The new data have no column {key!r}, but have {name!r}. If that holds the groups, "
                "rename it; if the rows are of new groups, leave it out."
            )


def is_grouped(first: Any, parts: Mapping[str, Any]) -> bool:
    right = first.partition("~")[2] if isinstance(first, str) else None
    return any(map(has_random_terms, (right, *parts.values())))


def read_grouped(
    formula: Any, table: Any, intercept: bool, *, parts: Mapping[str, Any], **options: Any
) -> RegressionData:
    """As `read_regression`."""
    if not isinstance(formula, str):
        raise DataError("Group terms and smooths need a formula for the mean too, such as 'y ~ x'.")
    per_row = collected_together(data=table, **options.pop("per_row", {}))
    table = per_row.pop("data")
    left, _, right = formula.partition("~")
    sides = right_sides(parts)
    split = {part: split_terms(text, part) for part, text in ({"mean": right} | sides).items()}
    terms = [term for _, found in split.values() for term in found]
    keys = list(dict.fromkeys(key for term in terms for key in term.keys))
    whole = as_frame(table, "the data").labelled if table is not None else None
    groups = (
        {}
        if whole is None
        else {k: as_groups(c) for k, c in select(whole, keys, "The data").items()}
    )
    fixed = read_regression(
        f"{left}~ {split['mean'][0]}",
        table,
        intercept,
        parts={part: split[part][0] for part in sides},
        per_row=per_row,
        also=([term.left for term in terms], groups),
        **options,
    )
    if not terms:  # its bar was inside an expression
        return fixed
    terms = _merged(terms, fixed)
    random = [
        random_design(term, name, fixed) for term, name in zip(terms, _names(terms), strict=True)
    ]
    return GroupedRows.of(fixed, random, {"mean": formula, **sides})


def _merged(terms: Sequence[Written], fixed: RegressionData) -> list[Written]:
    """Uncorrelated terms of one factor, as in `(1 | g) + (0 + x | g)`, become one."""
    kept: list[Written] = []
    for written in terms:
        width = len(_left_design(written, fixed).terms)
        term = replace(written, correlated=written.correlated and width > 1)
        for place, earlier in enumerate(kept):
            if union := _union(earlier, term, fixed):
                kept[place] = union
                break
        else:
            kept.append(term)
    return kept


def _union(first: Written, second: Written, fixed: RegressionData) -> Written | None:
    """One term with just the columns of both, if they are of one factor and uncorrelated."""
    is_one_factor = first.keys and (first.part, first.keys) == (second.part, second.keys)
    if not is_one_factor or first.correlated or second.correlated:
        return None
    designs = [_left_design(term, fixed) for term in (first, second)]
    union = replace(first, left=_left_side([n for design in designs for n in _term_names(design)]))
    # Beside an intercept a column of labels gives up a level, which would be another model.
    columns = {column for design in designs for column in design.terms}
    return union if set(_left_design(union, fixed).terms) == columns else None


def _names(terms: Sequence[Written]) -> list[str]:
    """As lme4 has it, a second term of one factor gets a number."""
    found: list[str] = []
    for term in terms:
        name = ":".join(term.keys) or f"s({term.left.strip('`')})"
        name = (
            (name if term.part == "mean" else f"{term.part}_{name}")
            .replace("/", "_")
            .replace("::", ":")
        )
        found.append(
            next(
                each for each in (name, *(f"{name}.{n}" for n in range(1, 99))) if each not in found
            )
        )
    return found


def _left_design(term: Written, fixed: RegressionData) -> FormulaDesign:
    design = fixed.design
    assert isinstance(design, FormulaDesign)
    right = term.left if term.keys else f"0 + {term.left}"
    return FormulaDesign(
        f"`{design.parsed.response.columns[0]}` ~ {right}", design.columns, design.training
    )


def _term_names(design: FormulaDesign) -> list[str]:
    """Each parsed term as a formula would write it. The intercept is "1"."""
    factors = design.parsed.factors
    return [
        ":".join(factors[f.expr].text if f.expr in factors else f.expr for f in term.factors)
        for term in design.parsed.terms
    ]


def _left_side(names: Sequence[str]) -> str:
    """The inverse of `_term_names`."""
    return " + ".join(dict.fromkeys(["1" if "1" in names else "0", *names]))


def random_design(
    term: Written,
    name: str,
    fixed: RegressionData,
    levels: Sequence[Any] = (),
    fences: Fences | None = None,
) -> RandomDesign:
    """Make a term's design. A saved one brings its `levels` and `fences`; a new one learns them."""
    design = _left_design(term, fixed)
    if not design.terms:
        raise DataError(f"The group term {term.text!r} has nothing left of its bar.")
    term = replace(term, width=len(design.terms))
    if not (term.keys or levels):
        fences = fences_of(design.matrix(design.training)[:, 0])
    return RandomDesign(name, term, design, tuple(levels), fences).learned(fixed.frame)
