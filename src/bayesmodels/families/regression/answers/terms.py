"""The terms of a regression's formula: which can be tested alone, and which columns they share."""

from bayesmodels.data.formulas.design import ArrayDesign, Design, FormulaDesign, term_labels
from bayesmodels.data.formulas.parsing import parse
from bayesmodels.data.formulas.random_terms import has_random_terms
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.data.regression.rows import RegressionData
from bayesmodels.errors import DataError, MethodError, listing, suggest


def testable(data: RegressionData, term: str) -> str:
    """Return the term as the formula writes it, or refuse it if it cannot be left out alone.

    A column's name stands for all the terms that are made of that column alone, and a:b for those that
    are made of a and b.
    """
    design = data.design
    if isinstance(design, ArrayDesign):
        return str(term)
    design = _require_formula(design)
    if isinstance(data, GroupedRows):
        if has_random_terms(term):
            return term
        for smooth in data.random:
            if smooth.is_smooth and term in smooth.design.input_names:
                raise DataError(
                    f"{term!r} is inside a smooth. Test {smooth.written.text!r}, which takes "
                    "out its line too."
                )
    labels, in_model = term_labels(design), _columns_by_term(design.formula, design.columns)
    typed = f"`{term}`" if term in design.input_names else term
    try:
        asked = _columns_by_term(f"`(response)` ~ {typed}", ())
    except DataError:
        asked = {}
    names = {term} if term in design.input_names else {name.strip() for name in term.split(":")}
    if not asked.keys() <= in_model.keys():
        asked = {factors: columns for factors, columns in in_model.items() if columns == names}
    if not asked or not asked.keys() <= in_model.keys():
        raise DataError(f"The model has no term {term!r}. {suggest(term, labels)}")
    interactions = [
        label
        for label, factors in zip(labels, in_model, strict=True)
        if factors not in asked and any(asked_factors < factors for asked_factors in asked)
    ]
    if interactions:
        whole = " + ".join([str(term), *interactions])
        raise DataError(
            f"{term!r} is inside {listing(interactions)}, so leaving it out alone would depend on how "
            f"the columns are coded or centred. Test {interactions[-1]!r}, or all at once with {whole!r}."
        )
    return " + ".join(":".join(sorted(factors)) for factors in asked)


def written_terms(data: RegressionData) -> list[str]:
    """Return the terms of the mean in the formula's order, and then its group terms and smooths."""
    if isinstance(data.design, ArrayDesign):
        return list(data.design.input_names)
    random_terms = data.written if isinstance(data, GroupedRows) else ()
    fixed_terms = term_labels(_require_formula(data.design))
    return [*fixed_terms, *dict.fromkeys(term.text for term in random_terms if term.part == "mean")]


def partners(data: RegressionData, name: str) -> list[str]:
    """Return the other columns that share a term of the mean with the column `name`."""
    if not isinstance(design := data.design, FormulaDesign):
        return []
    shared = [
        columns
        for columns in _columns_by_term(design.formula, design.columns).values()
        if name in columns
    ]
    # A file of format 1 may name a column that its terms did not read, and that it does not hold.
    return sorted((set().union(*shared) - {name}) & set(data.input_names))


def _columns_by_term(formula: str, columns: tuple[str, ...]) -> dict[frozenset[str], set[str]]:
    """Map each term, as the set of its factors' texts, to the columns that it reads."""
    parsed, columns_by_term = parse(formula, columns), {}
    for term in parsed.terms:
        if factors := [
            parsed.factors[part.expr] for part in term.factors if part.expr in parsed.factors
        ]:
            texts = (
                f"`{factor.label}`" if factor.columns == (factor.label,) else factor.label
                for factor in factors
            )
            columns_by_term[frozenset(texts)] = {
                name for factor in factors for name in factor.columns
            }
    return columns_by_term


def _require_formula(design: Design) -> FormulaDesign:
    """Return a formula's design, and refuse a curve's, which has no terms to test."""
    if not isinstance(design, FormulaDesign):
        raise MethodError(
            "A curve has sizes, not terms. Fit it with size=range(5), where 0 is a constant and 1 "
            "a line, and read fit.comparison."
        )
    return design
