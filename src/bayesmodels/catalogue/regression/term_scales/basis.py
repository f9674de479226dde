"""The standardised coefficients that `priors.TermScales` gives a normal prior, term by term.

Each term is first freed of the terms that are marginal to it, and whitened. With b its standardised
coefficients and k its rank, k |b|^2 is then the mean square of what it adds to the linear predictor.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesmodels.catalogue.regression.compressed import Compressed, compress, null_space
from bayesmodels.catalogue.regression.term_scales.strata import Stratum, strata_of
from bayesmodels.core.arrays import Array
from bayesmodels.data.regression import RegressionData
from bayesmodels.numerics.factors import r_factor
from bayesmodels.numerics.scatter import Scatter

SPANNED = 1e-4
"""A column of which the other terms leave less than this share is taken to be spanned by them."""
RIDGE = 1e-8
"""Keeps the share that is left of a spanned column above rounding error, and far below `SPANNED`."""


@dataclass(frozen=True, eq=False)
class TermBasis:
    """b = `standardising` @ coef, with `center` @ coef added to the intercept beforehand."""

    center: Array
    standardising: Array
    """Its first row gives the mean of the linear predictor, if there is a level. Terms follow."""
    names: tuple[str, ...]
    widths: tuple[int, ...]
    """The number of rows that each term has."""

    @classmethod
    def of(cls, data: RegressionData, constant: Array | None, weighted: Scatter | None) -> Self:
        """`constant` is the combination of columns that is one in every row, if there is any.

        The columns are measured over the rows, or by their `weighted` scatter if that is given.
        """
        rows, strata = compress(data), strata_of(data.design)
        if weighted:
            center = weighted.mean * data.has_intercept * (np.arange(len(data.terms)) > 0)
            factor = r_factor([weighted.about(center)]) * np.sqrt(rows.rows / weighted.count)
            rows = replace(rows, design=factor, center=center)
        if constant is not None and strata[0].degrees:
            strata = _with_level(strata, constant)
        design, whitened = rows.design / np.sqrt(rows.rows), list[_Whitened]()
        for stratum in strata:
            lower = [term for term in whitened if term.stratum.is_marginal_to(stratum)]
            whitened.append(_whiten(stratum, lower, rows, design))
        level = [strata[0].directions] if constant is not None else []
        shares = _shares_left(whitened, design)
        names, bases, spanned = [], [], []
        for term, share in list(zip(whitened, shares, strict=True))[len(level) :]:
            if share < SPANNED:
                spanned.append(term)
            else:
                names.append(term.stratum.name)
                bases.append(term.directions / (share * np.sqrt(max(term.rank, 1))))
        if spanned:  # the rows cannot say which of these carries an effect, so they share a scale
            names.append(" + ".join(term.stratum.name for term in spanned))
            bases.append(np.hstack([term.directions for term in spanned]) / np.sqrt(len(spanned)))
        standardising = np.linalg.inv(np.hstack([*level, *bases]))
        return cls(rows.center, standardising, tuple(names), tuple(b.shape[1] for b in bases))


@dataclass(frozen=True, eq=False)
class _Whitened:
    stratum: Stratum
    directions: Array
    """The first `rank` give orthonormal surfaces. The rows do not see the others, as in an empty cell."""
    rank: int

    @property
    def seen(self) -> Array:
        return self.directions[:, : self.rank]


def _with_level(strata: Sequence[Stratum], constant: Array) -> list[Stratum]:
    """Terms that add up to a constant, as a full set of dummies does, become a level and one term."""
    amounts = np.linalg.solve(np.hstack([stratum.directions for stratum in strata]), constant)
    by_stratum = np.split(np.abs(amounts), np.cumsum([s.directions.shape[1] for s in strata])[:-1])
    inside = [part.max() > SPANNED * np.abs(amounts).max() for part in by_stratum]
    members = [stratum for stratum, used in zip(strata, inside, strict=True) if used]
    pivot = np.argmax(
        np.concatenate([p for p, used in zip(by_stratum, inside, strict=True) if used])
    )
    contrasts = np.delete(np.hstack([stratum.directions for stratum in members]), pivot, axis=1)
    name = " + ".join(stratum.name for stratum in members)
    level = Stratum("", Counter(), constant[:, None])
    merged = [replace(members[0], name=name, directions=contrasts)] if contrasts.size else []
    return [level, *merged, *(stratum for stratum in strata if stratum not in members)]


def _whiten(
    stratum: Stratum, lower: Sequence[_Whitened], rows: Compressed, design: Array
) -> _Whitened:
    """Whiten what the `lower` terms leave of a stratum."""
    directions = _of_unit_length(stratum.directions, rows)
    rank = directions.shape[1]
    if rows.rank < len(rows.center):
        below = [_of_unit_length(term.stratum.directions, rows) for term in lower]
        rank = _rank([*below, directions], design) - _rank(below, design)
    if lower:
        seen = np.hstack([term.seen for term in lower])
        amounts = np.linalg.lstsq(design @ seen, design @ directions, RIDGE)[0]
        directions = directions - seen @ amounts
    surfaces = design @ directions
    _, sizes, axes = np.linalg.svd(surfaces, full_matrices=len(surfaces) < directions.shape[1])
    lengths = np.append(sizes[:rank], np.ones(directions.shape[1] - rank))
    return _Whitened(stratum, directions @ axes.T / lengths, rank)


def _of_unit_length(directions: Array, rows: Compressed) -> Array:
    """Scale each so that its surface has a mean square of about one, whatever the columns' units."""
    return directions * np.sqrt(rows.rows) / np.linalg.norm(directions.T * rows.yardsticks, axis=1)


def _rank(directions: Sequence[Array], design: Array) -> int:
    if not directions:
        return 0
    surfaces = design @ np.hstack(directions)
    return surfaces.shape[1] - len(null_space(surfaces))


def _shares_left(terms: Sequence[_Whitened], design: Array) -> Array:
    """For a term of one column, the share of its sd that the others leave; for the rest, one.

    The others exclude any that it is marginal to, as in a test of Type II.
    """
    shares, by_excluded = np.ones(len(terms)), defaultdict[tuple[int, ...], list[int]](list)
    products = [place for place, term in enumerate(terms) if term.stratum.degrees.total() > 1]
    for place, term in enumerate(terms):
        if term.rank == 1 and term.stratum.degrees:
            above = tuple(i for i in products if term.stratum.is_marginal_to(terms[i].stratum))
            by_excluded[above].append(place)
    for excluded, places in by_excluded.items():
        kept = [term.seen[:, : term.rank * (i not in excluded)] for i, term in enumerate(terms)]
        columns = np.cumsum([seen.shape[1] for seen in kept])[places] - 1
        surfaces = design @ np.hstack(kept)
        inverse = np.linalg.inv(r_factor([surfaces, RIDGE * np.eye(surfaces.shape[1])]))
        shares[places] = 1 / np.linalg.norm(inverse[columns], axis=1)
    return shares
