"""The terms of a design: the groups of columns that go in or out together."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.data.design import FormulaDesign
from bayesmodels.data.regression import RegressionData
from bayesmodels.errors import DataError, suggest


@dataclass(frozen=True, eq=False)
class Terms:
    names: tuple[str, ...]
    owners: Array
    """The term of each column after the intercept."""
    needs: Array
    """(terms, terms): whether the second is a part of the first."""

    @classmethod
    def of(cls, data: RegressionData) -> Self:
        design = data.design
        if not isinstance(design, FormulaDesign):
            count = len(data.terms) - 1
            return cls(data.terms[1:], np.arange(count), np.zeros((count, count), bool))
        parsed = design.parsed
        written = [
            labels
            for term in parsed.terms
            if (
                labels := [
                    parsed.factors[f.expr].label for f in term.factors if f.expr in parsed.factors
                ]
            )
        ]
        sets = list(map(frozenset, written))
        factors = [factor for block in design.blocks for factor in block.factors]
        levelled = {factor.expression.label for factor in factors if factor.spans_intercept}
        owners: list[int] = []
        for block in design.blocks[1:]:  # a term also has the columns of its absent lower terms
            own, start = {f.expression.label for f in block.factors}, owners[-1] if owners else 0
            places = (i for i in range(start, len(sets)) if own <= sets[i] <= own | levelled)
            owners += [next(places)] * block.width
        used, places_of = np.unique(np.array(owners, int), return_inverse=True)
        needs = np.zeros((len(used), len(used)), bool)
        for row, term in enumerate(used):
            if len(sets[term]) > 1:
                needs[row] = [sets[part] < sets[term] for part in used]
        return cls(tuple(":".join(written[term]) for term in used), places_of, needs)

    def named(self, names: Any) -> Array:
        """Which terms the user means, with their parts."""
        places = {_key(name): place for place, name in enumerate(self.names)}
        # A factor may be called by its column, and a term's own spelling comes first.
        places = {
            _key(name[2:-1]): i for i, name in enumerate(self.names) if name[:2] == "C("
        } | places
        exact, found = {n: i for i, n in enumerate(self.names)}, np.zeros(len(self.names), bool)
        for name in map(str, [names] if np.isscalar(names) else () if names is None else names):
            if (place := exact.get(name, places.get(_key(name)))) is not None:
                found[place] = True
            elif name not in ("Intercept", "1"):
                raise DataError(f"There is no term {name!r} to keep. {suggest(name, self.names)}")
        return found | self.needs[found].any(axis=0)


def _key(name: str) -> frozenset[str]:
    """Spaces, backticks and the order of an interaction's parts do not matter."""
    return frozenset("".join(name.replace("`", "").split()).split(":"))
