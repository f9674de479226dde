"""A group term or a smooth, with its prior."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array, Draws, count_draws
from bayesmodels.data.formulas.random_designs import RandomDesign, TermRows
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.errors import DataError, counted, listing
from bayesmodels.families.regression.default_priors.reference_rows import bulk_weights
from bayesmodels.families.regression.further_priors import restricted
from bayesmodels.families.regression.groups.covariance import (
    EffectCovariance,
    IsotropicCovariance,
    SeparateCovariance,
    SurfaceCovariance,
)
from bayesmodels.numerics.factors import r_factor
from bayesmodels.numerics.surface_basis import USUAL_RANGE

WIDTH = 2.0
"""The scale of a default sd, in units of a large change in the linear predictor."""
RANGE_PRIOR = priors.LogNormal(float(np.log(USUAL_RANGE)), 1.0)
"""A surface's range lies between about a quarter of an input's sd and several times its whole span."""
SOLVER_RIDGE = 1e-14
"""This ridge lets a solver whiten a term whose columns are collinear, as in a subset of the rows."""
COLLINEAR_PIVOT = 1e-12
"""Columns of unit size are collinear if a pivot of their QR factor is below this: 100 such ridges."""


@dataclass(frozen=True, eq=False)
class GroupTerm:
    """Normal effects for each level of a factor, such as (x | g), or for each basis of a smooth."""

    design: RandomDesign
    covariance: EffectCovariance
    whitening: Array
    """The term's columns times this are near to orthonormal. Solvers work with those."""
    place: int
    """The term's position among the data's terms."""

    @property
    def effect(self) -> str:
        """The name of the variable that holds the effects."""
        return f"effect_{self.design.name}"

    @property
    def count(self) -> int:
        """The number of levels, or of a smooth's basis functions."""
        return len(self.design.levels)

    @property
    def width(self) -> int:
        """The number of effects in each level."""
        return self.covariance.width

    @property
    def size(self) -> int:
        """The number of effects in all."""
        return self.count * self.width

    def dim(self, kind: str) -> str:
        """Return the name of the term's dimension of this kind: "term", "pair", "level" or "entry"."""
        return f"{self.design.name}_{kind}"

    def is_averaged(self, held: Collection[str]) -> bool:
        """Tell whether a mean response is averaged over its groups, given the columns that are `held`."""
        nesting = self.design.nesting
        is_named = set(nesting.inner_keys if nesting else self.design.written.keys) <= set(held)
        return self.design.part == "mean" and not is_named

    @property
    def variables(self) -> dict[str, tuple[str, ...]]:
        """The term's posterior variables, with their dimensions."""
        name, covariance = self.design.name, self.covariance
        kinds: dict[str, tuple[str, ...]] = {f"sd_{name}": ("term",)}
        kinds |= {f"corr_{name}": ("pair",)} if covariance.pairs else {}
        kinds |= covariance.hidden | {self.effect: ("level", "term")}
        return {variable: tuple(map(self.dim, dim_kinds)) for variable, dim_kinds in kinds.items()}

    @property
    def coords(self) -> dict[str, tuple[Any, ...]]:
        """The labels along each of those dimensions."""
        terms, levels = self.design.terms, self.design.levels
        levels = levels if len(set(map(type, levels))) == 1 else tuple(map(str, levels))
        pairs = tuple(f"{terms[a]}, {terms[b]}" for a, b in self.covariance.pairs)
        entries = (
            range(self.covariance.size - 1)
            if isinstance(self.covariance, IsotropicCovariance)
            else ()
        )
        by_kind = {"term": terms, "pair": pairs, "level": levels, "entry": tuple(entries)}
        return {self.dim(kind): labels for kind, labels in by_kind.items() if labels}

    def root(self, draws: Draws) -> Array:
        """Return a root of the covariance of the whitened columns' effects. Shape (draws, width, width).

        A surface has an sd for each basis function, and so the shape (draws, 1, levels).
        """
        root = self._unwhitening @ self.covariance.root(draws)
        if isinstance(self.covariance, SurfaceCovariance):
            return root * self.covariance.level_factors(
                draws[f"range_{self.design.name}"][:, None, None]
            )
        return root

    @cached_property
    def _unwhitening(self) -> Array:
        return np.linalg.inv(self.whitening)

    def shift(self, draws: Draws, data: GroupedRows) -> Array:
        """Return what the term adds to its predictor, with zero in new groups. Shape (draws, rows)."""
        effects = draws[self.effect]
        rows = data.random_rows[self.place]
        if rows.codes is None:
            return effects[..., 0] @ rows.columns.T
        seen = rows.codes < self.count
        codes = np.where(seen, rows.codes, 0)
        columns = rows.columns * seen[:, None]
        return sum(
            (effects[:, codes, j] * columns[:, j] for j in range(1, self.width)),
            effects[:, codes, 0] * columns[:, 0],
        )

    def unseen(self, data: GroupedRows) -> Array:
        """Return the positions of the rows that are in new groups."""
        codes = data.random_rows[self.place].codes
        return np.empty(0, int) if codes is None else np.flatnonzero(codes >= self.count)

    def loadings(self, draws: Draws, data: GroupedRows, rows: Array) -> Array:
        """Return what each whitened effect of a new group adds to `rows`. Shape (draws, rows, width)."""
        return data.random_rows[self.place].columns[rows] @ self.covariance.root(draws)

    def new_shift(self, draws: Draws, data: GroupedRows, rows: Array) -> Array:
        """Draw new groups' effects, and return what they add to `rows`. Shape (draws, rows).

        The draws are stratified. A group's label seeds them, so its rows agree however they are
        asked for.
        """
        from scipy.special import ndtri

        codes, kinds = np.unique(
            np.asarray(data.random_rows[self.place].codes)[rows], return_inverse=True
        )
        count = count_draws(draws)
        strata = np.tile(ndtri((np.arange(count) + 0.5) / count), (self.width, 1))
        normals = [
            np.random.default_rng([self.place, code]).permuted(strata, axis=1) for code in codes
        ]
        return np.einsum("drk,rkd->dr", self.loadings(draws, data, rows), np.array(normals)[kinds])


def group_terms(data: GroupedRows, prior: Mapping[str, Any]) -> list[GroupTerm]:
    """Pair each of the data's group terms and smooths with its part of a completed prior."""
    terms = []
    for place, (design, rows) in enumerate(zip(data.random, data.random_rows, strict=True)):
        name = design.name
        width = len(design.terms)
        correlated = design.written.correlated
        covariance: EffectCovariance
        if fixed_prior := prior.get(f"effect_{name}"):
            covariance = SeparateCovariance(
                name, width, False, fixed_prior.array("sigma", (width,), f"effect_{name}")
            )
        elif isinstance(sd := prior[f"sd_{name}"], priors.Isotropic):
            covariance = IsotropicCovariance(
                name, width, True, np.tril(sd.array("root", (width, width), f"sd_{name}"))
            )
        elif design.is_surface:
            for variable in (f"sd_{name}", f"range_{name}"):
                prior[variable].require_shape((1,), variable)
            covariance = SurfaceCovariance(
                name,
                1,
                False,
                sd,
                range_prior=prior[f"range_{name}"],
                squared_frequencies=design.squared_frequencies,
            )
        else:
            sd.require_shape((width,), f"sd_{name}")
            eta = prior[f"corr_{name}"].eta if correlated else 1.0
            covariance = SeparateCovariance(name, width, correlated, sd, eta)
        whitening = _whitening(design, rows, data.frequencies, SOLVER_RIDGE)
        terms.append(GroupTerm(design, covariance, whitening, place))
    return terms


def complete_priors(
    stated: dict[str, Any], data: GroupedRows, unit: Callable[[str], float]
) -> dict[str, Any]:
    """Move the terms' priors out of `stated`, and return them with defaults for the rest.

    `unit` gives the size of a large change in a part's linear predictor.
    """
    completed: dict[str, Any] = {}
    for design, rows in zip(data.random, data.random_rows, strict=True):
        sd, corr, effect = (f"{kind}_{design.name}" for kind in ("sd", "corr", "effect"))
        correlated = design.written.correlated
        names = (sd, effect, corr) if correlated else (sd, effect)
        of_term = {name: stated.pop(name) for name in names if name in stated}
        _require_usable(of_term, sd, corr, effect, correlated)
        of_term = {
            variable: prior if isinstance(prior, priors.Isotropic) else prior.matched(design.terms)
            for variable, prior in of_term.items()
        }
        if not of_term and correlated:
            root = r_factor([_whitening(design, rows, _prior_weights(rows, data)).T]).T
            of_term[sd] = priors.Isotropic(
                WIDTH * unit(design.part) * root * np.sign(np.diag(root))
            )
        elif effect not in of_term and sd not in of_term and design.is_smooth:
            # A curve that turns often needs an sd of many units, so the tail is heavy.
            of_term[sd] = priors.HalfCauchy(unit(design.part))
        elif effect not in of_term and sd not in of_term:
            of_term[sd] = priors.HalfNormal(
                WIDTH * unit(design.part) / _sizes(rows.columns, _prior_weights(rows, data))
            ).matched(design.terms)
        if correlated and isinstance(of_term.get(sd), priors.ScalarPrior):
            of_term.setdefault(corr, priors.LKJ(1.0))
        if design.is_surface and effect not in of_term:
            length = f"range_{design.name}"
            of_term[length] = stated.pop(length, RANGE_PRIOR)
            _require_usable(of_term, length, corr, effect, correlated)
        completed |= of_term
    return completed


def column_sizes(rows: TermRows, data: GroupedRows) -> Array:
    """Return the root mean square of each of a term's columns, or one for a smooth."""
    return np.ones(1) if rows.codes is None else _sizes(rows.columns, data.frequencies)


def _sizes(columns: Array, weights: Array) -> Array:
    sizes = np.sqrt(np.average(columns**2, 0, weights))
    return np.where(sizes > 0, sizes, 1.0)


def _prior_weights(rows: TermRows, data: GroupedRows) -> Array:
    """Weight far rows down, or the few groups that hold them would bound the slopes of all."""
    return data.frequencies * bulk_weights(rows.columns, data.frequencies)


def _whitening(design: RandomDesign, rows: TermRows, weights: Array, ridge: float = 0.0) -> Array:
    """Return the matrix that whitens a correlated term's columns, or else rescales each of them.

    Collinear columns are refused, unless there is a `ridge`: then they are only rescaled.
    """
    if design.is_smooth:
        return np.eye(1)
    sizes = _sizes(rows.columns, weights)
    shares = np.sqrt(weights / weights.sum())
    factor = r_factor([rows.columns / sizes * shares[:, None], ridge * np.eye(len(sizes))])
    if not design.written.correlated or (ridge and np.abs(np.diag(factor)).min() < COLLINEAR_PIVOT):
        return np.diag(1 / sizes)
    if np.abs(np.diag(factor)).min() < COLLINEAR_PIVOT:
        raise DataError(
            f"The columns of {design.written.text} are constant or collinear. Leave some out."
        )
    return np.linalg.inv(factor) / sizes[:, None]


def _require_usable(
    stated: Mapping[str, Any], sd: str, corr: str, effect: str, correlated: bool
) -> None:
    """Refuse a prior of the wrong kind for a term's variables, whose names are given."""
    is_joint = isinstance(stated.get(sd), priors.Isotropic) and correlated and corr not in stated
    if (
        sd in stated
        and not is_joint
        and not (isinstance(stated[sd], priors.ScalarPrior) and stated[sd].proper)
    ):
        raise DataError(
            f"The prior for {sd!r} must be a proper one, such as priors.HalfNormal(1), not {stated[sd]!r}."
        )
    if corr in stated and not (
        isinstance(stated[corr], priors.LKJ) and np.ndim(stated[corr].eta) == 0
    ):
        raise DataError(
            f"The prior for {corr!r} must be such as priors.LKJ(2), not {stated[corr]!r}."
        )
    if effect in stated and (
        len(stated) > 1
        or not isinstance(stated[effect], priors.Normal)
        or np.any(stated[effect].mu)
    ):
        raise DataError(
            f"The prior for {effect!r} must be priors.Normal(0, sd), which fixes their sd and leaves them "
            f"uncorrelated. To learn it, give a prior for {sd!r} instead."
        )


def prediction_note(terms: Sequence[GroupTerm], rows: GroupedRows) -> str:
    """Say, for each grouping, whether predictions at these rows use known groups or new ones."""
    notes = []
    for term in (candidate for candidate in terms if not candidate.design.is_smooth):
        name, new = term.design.name, term.unseen(rows)
        if len(new) == 0:
            notes.append(f"Each row has the effects of its own {name!r}.")
        else:
            notes.append(
                f"In {counted(len(new), 'row')} ({listing(rows.index[new])}) the {name!r} is new or not "
                "given, so one is drawn: the mean averages over groups."
            )
    return " ".join(notes)


def restricted_priors(
    stated: Mapping[str, Any], term: GroupTerm, smaller: RandomDesign
) -> dict[str, Any]:
    """Cut a term's stated priors down to fewer columns. The isotropic default is left to be remade."""
    kept = {
        name: prior for name, prior in stated.items() if not isinstance(prior, priors.Isotropic)
    }
    return {
        name: restricted(prior, term.design.terms, smaller.terms)
        for name, prior in kept.items()
        if smaller.written.correlated or not name.startswith("corr_")
    }
