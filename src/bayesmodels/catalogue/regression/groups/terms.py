"""A group term or a smooth, with its prior."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.regression.default_priors.reference_rows import bulk_weights
from bayesmodels.catalogue.regression.further_priors import restricted
from bayesmodels.catalogue.regression.groups.covariance import (
    EffectCovariance,
    IsotropicCovariance,
    SeparateCovariance,
)
from bayesmodels.core.arrays import Array, Draws, count_draws
from bayesmodels.data.grouped_rows import GroupedRows
from bayesmodels.data.random_designs import RandomDesign, TermRows
from bayesmodels.errors import DataError, counted, listing
from bayesmodels.numerics.factors import r_factor

if TYPE_CHECKING:
    from scipy.sparse import csr_array

WIDTH = 2.0
"""The scale of a default sd, in units of the linear predictor."""


@dataclass(frozen=True, eq=False)
class GroupTerm:
    design: RandomDesign
    covariance: EffectCovariance
    whitening: Array
    """The term's columns times this are near to orthonormal. Solvers work with those."""
    place: int
    """Among the data's terms."""

    @property
    def effect(self) -> str:
        return f"effect_{self.design.name}"

    @property
    def count(self) -> int:
        return len(self.design.levels)

    @property
    def width(self) -> int:
        return self.covariance.width

    @property
    def size(self) -> int:
        return self.count * self.width

    def dim(self, kind: str) -> str:
        return f"{self.design.name}_{kind}"

    def is_averaged(self, held: Collection[str]) -> bool:
        """Whether a mean response is averaged over its groups, given the columns that are `held`."""
        nesting = self.design.nesting
        is_named = set(nesting.inner_keys if nesting else self.design.written.keys) <= set(held)
        return self.design.part == "mean" and not is_named

    @property
    def variables(self) -> dict[str, tuple[str, ...]]:
        name, covariance = self.design.name, self.covariance
        kinds: dict[str, tuple[str, ...]] = {f"sd_{name}": ("term",)}
        kinds |= {f"corr_{name}": ("pair",)} if covariance.pairs else {}
        kinds |= covariance.hidden | {self.effect: ("level", "term")}
        return {each: tuple(map(self.dim, own)) for each, own in kinds.items()}

    @property
    def coords(self) -> dict[str, tuple[Any, ...]]:
        terms, levels = self.design.terms, self.design.levels
        levels = levels if len(set(map(type, levels))) == 1 else tuple(map(str, levels))
        pairs = tuple(f"{terms[a]}, {terms[b]}" for a, b in self.covariance.pairs)
        entries = (
            range(self.covariance.size - 1)
            if isinstance(self.covariance, IsotropicCovariance)
            else ()
        )
        found = {"term": terms, "pair": pairs, "level": levels, "entry": tuple(entries)}
        return {self.dim(kind): labels for kind, labels in found.items() if labels}

    def root(self, draws: Draws) -> Array:
        """For the whitened columns: (draws, terms, terms)."""
        return self._unwhitening @ self.covariance.root(draws)

    @cached_property
    def _unwhitening(self) -> Array:
        return np.linalg.inv(self.whitening)

    def matrix(self, data: GroupedRows) -> "csr_array":
        """The whitened columns of every level, side by side."""
        from scipy.sparse import csr_array

        rows = data.random_rows[self.place]
        if rows.codes is None:
            return csr_array(rows.columns)
        places = rows.codes[:, None] * self.width + np.arange(self.width)
        starts = np.arange(0, places.size + 1, self.width)
        return csr_array(
            ((rows.columns @ self.whitening).ravel(), places.ravel(), starts),
            (len(places), self.size),
        )

    def shift(self, draws: Draws, data: GroupedRows) -> Array:
        """What it adds to the linear predictor, in the groups that the fit has seen: (draws, rows)."""
        effects, rows = draws[self.effect], data.random_rows[self.place]
        if rows.codes is None:
            return effects[..., 0] @ rows.columns.T
        seen = rows.codes < self.count
        codes, columns = np.where(seen, rows.codes, 0), rows.columns * seen[:, None]
        return sum(
            (effects[:, codes, j] * columns[:, j] for j in range(1, self.width)),
            effects[:, codes, 0] * columns[:, 0],
        )

    def unseen(self, data: GroupedRows) -> Array:
        """The rows that are in new groups."""
        codes = data.random_rows[self.place].codes
        return np.empty(0, int) if codes is None else np.flatnonzero(codes >= self.count)

    def loadings(self, draws: Draws, data: GroupedRows, rows: Array) -> Array:
        """What each standard normal of a new group adds to these rows: (draws, rows, terms)."""
        return data.random_rows[self.place].columns[rows] @ self.covariance.root(draws)

    def new_shift(self, draws: Draws, data: GroupedRows, rows: Array) -> Array:
        """A new group for each draw. Its label seeds it, so its rows agree however they are asked for."""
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
    """Under a completed prior."""
    found = []
    for place, (design, rows) in enumerate(zip(data.random, data.random_rows, strict=True)):
        name, width, correlated = design.name, len(design.terms), design.written.correlated
        covariance: EffectCovariance
        if known := prior.get(f"effect_{name}"):
            covariance = SeparateCovariance(
                name, width, False, known.array("sigma", (width,), f"effect_{name}")
            )
        elif isinstance(sd := prior[f"sd_{name}"], priors.Isotropic):
            covariance = IsotropicCovariance(
                name, width, True, np.tril(sd.array("root", (width, width), f"sd_{name}"))
            )
        else:
            sd.require_shape((width,), f"sd_{name}")
            eta = prior[f"corr_{name}"].eta if correlated else 1.0
            covariance = SeparateCovariance(name, width, correlated, sd, eta)
        whitening = _whitening(design, rows, data.frequencies, 1e-14)
        found.append(GroupTerm(design, covariance, whitening, place))
    return found


def complete_priors(
    stated: dict[str, Any], data: GroupedRows, unit: Callable[[str], float]
) -> dict[str, Any]:
    """The priors of the terms, which are taken out of those `stated`. `unit` is of a part."""
    found: dict[str, Any] = {}
    for design, rows in zip(data.random, data.random_rows, strict=True):
        sd, corr, effect = (f"{kind}_{design.name}" for kind in ("sd", "corr", "effect"))
        correlated = design.written.correlated
        own = {
            name: stated.pop(name) for name in (sd, effect, *[corr] * correlated) if name in stated
        }
        _require_usable(own, sd, corr, effect, correlated)
        own = {
            n: p if isinstance(p, priors.Isotropic) else p.matched(design.terms)
            for n, p in own.items()
        }
        if not own and correlated:
            root = r_factor([_whitening(design, rows, _prior_weights(rows, data)).T]).T
            own[sd] = priors.Isotropic(WIDTH * unit(design.part) * root * np.sign(np.diag(root)))
        elif effect not in own and sd not in own and design.is_smooth:
            # A curve that turns often needs an sd of many units, so the tail is heavy.
            own[sd] = priors.HalfCauchy(unit(design.part))
        elif effect not in own and sd not in own:
            own[sd] = priors.HalfNormal(
                WIDTH * unit(design.part) / _sizes(rows.columns, _prior_weights(rows, data))
            ).matched(design.terms)
        if correlated and isinstance(own.get(sd), priors.ScalarPrior):
            own.setdefault(corr, priors.LKJ(1.0))
        found |= own
    return found


def column_sizes(rows: TermRows, data: GroupedRows) -> Array:
    """The root mean square of each of a term's columns."""
    return np.ones(1) if rows.codes is None else _sizes(rows.columns, data.frequencies)


def _sizes(columns: Array, weights: Array) -> Array:
    sizes = np.sqrt(np.average(columns**2, 0, weights))
    return np.where(sizes > 0, sizes, 1.0)


def _prior_weights(rows: TermRows, data: GroupedRows) -> Array:
    """Far rows count for less, or the few groups that hold them would bound the slopes of all."""
    return data.frequencies * bulk_weights(rows.columns, data.frequencies)


def _whitening(design: RandomDesign, rows: TermRows, weights: Array, least: float = 0.0) -> Array:
    if design.is_smooth:
        return np.eye(1)
    sizes, shares = _sizes(rows.columns, weights), np.sqrt(weights / weights.sum())
    factor = r_factor([rows.columns / sizes * shares[:, None], least * np.eye(len(sizes))])
    if not design.written.correlated or (least and np.abs(np.diag(factor)).min() < 1e-12):
        return np.diag(1 / sizes)
    if np.abs(np.diag(factor)).min() < 1e-12:
        raise DataError(
            f"The columns of {design.written.text} are constant or collinear. Leave some out."
        )
    return np.linalg.inv(factor) / sizes[:, None]


def _require_usable(
    own: Mapping[str, Any], sd: str, corr: str, effect: str, correlated: bool
) -> None:
    is_joint = isinstance(own.get(sd), priors.Isotropic) and correlated and corr not in own
    if (
        sd in own
        and not is_joint
        and not (isinstance(own[sd], priors.ScalarPrior) and own[sd].proper)
    ):
        raise DataError(
            f"The prior for {sd!r} must be a proper one, such as priors.HalfNormal(1), not {own[sd]!r}."
        )
    if corr in own and not (isinstance(own[corr], priors.LKJ) and np.ndim(own[corr].eta) == 0):
        raise DataError(f"The prior for {corr!r} must be such as priors.LKJ(2), not {own[corr]!r}.")
    if effect in own and (
        len(own) > 1 or not isinstance(own[effect], priors.Normal) or np.any(own[effect].mu)
    ):
        raise DataError(
            f"The prior for {effect!r} must be priors.Normal(0, sd), which fixes their sd and leaves them "
            f"uncorrelated. To learn it, give a prior for {sd!r} instead."
        )


def prediction_note(terms: Sequence[GroupTerm], rows: GroupedRows) -> str:
    """What a prediction at these rows does with each grouping."""
    notes = []
    for term in (each for each in terms if not each.design.is_smooth):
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
    own: Mapping[str, Any], term: GroupTerm, smaller: RandomDesign
) -> dict[str, Any]:
    """A term's stated priors, for fewer of its columns. The joint default is made anew."""
    found = {name: each for name, each in own.items() if not isinstance(each, priors.Isotropic)}
    return {
        name: restricted(each, term.design.terms, smaller.terms)
        for name, each in found.items()
        if smaller.written.correlated or not name.startswith("corr_")
    }
