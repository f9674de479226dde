"""Which terms of a regression can be tested on their own."""

from bayesmodels.data.design import ArrayDesign, FormulaDesign, term_labels
from bayesmodels.data.formula import parse
from bayesmodels.data.grouped_rows import GroupedRows
from bayesmodels.data.random_terms import has_random_terms
from bayesmodels.data.rows import RegressionData
from bayesmodels.errors import DataError, MethodError, listing, suggest


def testable(data: RegressionData, term: str) -> str:
    """The term as the formula writes it. A column's name stands for the terms made of it alone."""
    design = data.design
    if isinstance(design, ArrayDesign):
        return str(term)
    if not isinstance(design, FormulaDesign):
        raise MethodError(
            "A curve has sizes, not terms. Fit it with size=range(5), where 0 is a constant and 1 "
            "a line, and read fit.comparison."
        )
    if isinstance(data, GroupedRows) and has_random_terms(term):
        return term
    if isinstance(data, GroupedRows) and any(
        each.is_smooth and term in each.design.input_names for each in data.random
    ):
        raise DataError(
            f"{term!r} is inside a smooth. Test 's({term})', which takes out its line too."
        )
    labels, own = term_labels(design), _terms(design.formula, design.columns)
    typed = f"`{term}`" if term in design.input_names else term
    try:
        asked = _terms(f"`{data.response} (response)` ~ {typed}", ())
    except DataError:
        asked = {}
    if not asked.keys() <= own.keys() and term in design.input_names:
        asked = {factors: reads for factors, reads in own.items() if reads == {term}}
    if not asked or not asked.keys() <= own.keys():
        raise DataError(f"The model has no term {term!r}. {suggest(term, labels)}")
    larger = [
        label
        for label, factors in zip(labels, own, strict=True)
        if factors not in asked and any(each < factors for each in asked)
    ]
    if larger:
        whole = " + ".join([str(term), *larger])
        raise DataError(
            f"{term!r} is inside {listing(larger)}, so leaving it out alone would depend on how the "
            f"columns are coded or centred. Test {larger[-1]!r}, or all at once with {whole!r}."
        )
    return " + ".join(":".join(sorted(factors)) for factors in asked)


def partners(data: RegressionData, name: str) -> list[str]:
    """The other columns that share a term with this one."""
    if not isinstance(design := data.design, FormulaDesign):
        return []
    shared = [reads for reads in _terms(design.formula, design.columns).values() if name in reads]
    return sorted(set().union(*shared) - {name})


def _terms(formula: str, columns: tuple[str, ...]) -> dict[frozenset[str], set[str]]:
    """The factors of each term, as a formula would have them, with the columns that they read."""
    parsed, found = parse(formula, columns), {}
    for term in parsed.terms:
        if factors := [parsed.factors[f.expr] for f in term.factors if f.expr in parsed.factors]:
            texts = (
                f"`{each.label}`" if each.columns == (each.label,) else each.label
                for each in factors
            )
            found[frozenset(texts)] = {name for each in factors for name in each.columns}
    return found
