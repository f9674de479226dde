"""The terms of a design: the groups of columns that go in or out together."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.data.formulas.design import FormulaDesign
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.errors import DataError, suggest


@dataclass(frozen=True, eq=False)
class CandidateTerms:
    """The terms that `select` may put in or leave out, and how they depend on each other."""

    names: tuple[str, ...]
    term_of_column: Array
    """The position of the term that each column after the intercept belongs to."""
    needs: Array
    """Whether the term of the column is a part of that of the row. Shape (terms, terms)."""

    @classmethod
    def of(cls, data: RegressionData) -> Self:
        """Find the terms of a formula that have columns. Without a formula, each column is a term."""
        design = data.design
        if not isinstance(design, FormulaDesign):
            count = len(data.terms) - 1
            return cls(data.terms[1:], np.arange(count), np.zeros((count, count), bool))
        expressions = design.parsed.factors
        labels_by_term = (
            [
                expressions[factor.expr].label
                for factor in term.factors
                if factor.expr in expressions
            ]
            for term in design.parsed.terms
        )
        written = [labels for labels in labels_by_term if labels]
        factor_sets = list(map(frozenset, written))
        factors = [factor for block in design.blocks for factor in block.factors]
        categorical = {factor.expression.label for factor in factors if factor.spans_intercept}
        owners: list[int] = []
        for block in design.blocks[1:]:  # a term also has the columns of its absent lower terms
            in_block = {factor.expression.label for factor in block.factors}
            owner = next(
                term
                for term in range(owners[-1] if owners else 0, len(factor_sets))
                if in_block <= factor_sets[term] <= in_block | categorical
            )
            owners += [owner] * block.width
        used, term_of_column = np.unique(np.array(owners, int), return_inverse=True)
        needs = np.zeros((len(used), len(used)), bool)
        for row, term in enumerate(used):
            if len(factor_sets[term]) > 1:
                needs[row] = [factor_sets[part] < factor_sets[term] for part in used]
        return cls(tuple(":".join(written[term]) for term in used), term_of_column, needs)

    def named(self, names: Any) -> Array:
        """Return whether each term is among the user's `names`, or is a part of one that is."""
        positions = {_key(name): position for position, name in enumerate(self.names)}
        # A factor may be called by its column, and a term's own spelling comes first.
        positions = {
            _key(name[2:-1]): i for i, name in enumerate(self.names) if name[:2] == "C("
        } | positions
        exact, is_named = (
            {name: i for i, name in enumerate(self.names)},
            np.zeros(len(self.names), bool),
        )
        for name in map(str, [names] if np.isscalar(names) else () if names is None else names):
            if (position := exact.get(name, positions.get(_key(name)))) is not None:
                is_named[position] = True
            elif name not in ("Intercept", "1"):
                raise DataError(f"There is no term {name!r} to keep. {suggest(name, self.names)}")
        return is_named | self.needs[is_named].any(axis=0)


def _key(name: str) -> frozenset[str]:
    """Reduce a term's name to a key that ignores spaces, backticks and the order of its parts."""
    return frozenset("".join(name.replace("`", "").split()).split(":"))
