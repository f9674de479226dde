"""The standardised coefficients to which `priors.TermScales` gives a normal prior, term by term.

Each term is first freed of the terms that are marginal to it, and whitened. With b its standardised
coefficients and k its rank, |b|^2 / k is then the mean square of what it adds to the linear
predictor. For a term of one column, that is measured on what the other terms leave of it.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.families.regression.compressed import Compressed, compress, null_space
from bayesmodels.families.regression.term_scales.strata import Stratum, strata_of
from bayesmodels.numerics.factors import r_factor
from bayesmodels.numerics.scatter import Scatter

SPANNED = 1e-4
"""A column of which the other terms leave less than this share is taken to be spanned by them."""
RIDGE = 1e-8
"""This keeps the share left of a spanned column above rounding error, and far below `SPANNED`."""


@dataclass(frozen=True, eq=False)
class TermBasis:
    """The map b = `standardising` @ coef, where `center` @ coef is first added to the intercept."""

    center: Array
    standardising: Array
    """Its first row gives the mean of the linear predictor, if there is a level. Terms follow."""
    names: tuple[str, ...]
    widths: tuple[int, ...]
    """The number of rows of `standardising` that each named term has."""

    @classmethod
    def of(cls, data: RegressionData, constant: Array | None, weighted: Scatter | None) -> Self:
        """Standardise each term, over the rows or by their `weighted` scatter if that is given.

        `constant` is the combination of columns that is one in every row, if there is any.
        """
        rows, strata = compress(data), strata_of(data.design)
        if weighted:
            center = weighted.mean * data.has_intercept * (np.arange(len(data.terms)) > 0)
            factor = r_factor([weighted.about(center)]) * np.sqrt(rows.rows / weighted.count)
            rows = replace(rows, design=factor, center=center)
        if constant is not None and strata[0].degrees:
            strata = _with_level(strata, constant)
        design = rows.design / np.sqrt(rows.rows)
        whitened = list[_WhitenedStratum]()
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
class _WhitenedStratum:
    """A stratum, with combinations of the design's columns that are whitened over the rows."""

    stratum: Stratum
    directions: Array
    """Shape (columns, width). The first `rank` give orthonormal fitted values, and the rest give zero."""
    rank: int

    @property
    def seen(self) -> Array:
        """The directions that change some fitted value, unlike that of an empty cell."""
        return self.directions[:, : self.rank]


def _with_level(strata: Sequence[Stratum], constant: Array) -> list[Stratum]:
    """Regroup terms that add up to a constant, as a full set of dummies does, as a level and a term."""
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
    stratum: Stratum, lower: Sequence[_WhitenedStratum], rows: Compressed, design: Array
) -> _WhitenedStratum:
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
    _, singular_values, axes = np.linalg.svd(
        surfaces, full_matrices=len(surfaces) < directions.shape[1]
    )
    lengths = np.append(singular_values[:rank], np.ones(directions.shape[1] - rank))
    return _WhitenedStratum(stratum, directions @ axes.T / lengths, rank)


def _of_unit_length(directions: Array, rows: Compressed) -> Array:
    """Scale each direction so that its fitted values have a mean square of about one."""
    return directions * np.sqrt(rows.rows) / np.linalg.norm(directions.T * rows.yardsticks, axis=1)


def _rank(directions: Sequence[Array], design: Array) -> int:
    """Return the rank of the fitted values that some sets of directions give together."""
    if not directions:
        return 0
    surfaces = design @ np.hstack(directions)
    return surfaces.shape[1] - len(null_space(surfaces))


def _shares_left(terms: Sequence[_WhitenedStratum], design: Array) -> Array:
    """Return the share of each one-column term's sd that the others leave; and one for a wider term.

    The others exclude any that it is marginal to, as in a test of Type II.
    """
    shares = np.ones(len(terms))
    by_excluded = defaultdict[tuple[int, ...], list[int]](list)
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
