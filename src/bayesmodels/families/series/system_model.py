"""A user's `System`, with priors for the parts that it leaves to be learned."""

from collections.abc import Hashable, Iterator, Mapping
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.tables.redundancy import refuse_collinear_columns, refuse_constant_columns
from bayesmodels.data.times.series import Series
from bayesmodels.engines.declared.parameters import (
    Coords,
    Correlation,
    Derived,
    Parameter,
    SignFixed,
    positive,
    real,
)
from bayesmodels.errors import DataError, listing, suggest
from bayesmodels.families.series.identification import confounded, sign_groups
from bayesmodels.families.series.layout import Index, Learned, Matrices, MatrixCells, SystemLayout
from bayesmodels.families.series.scales import generic_parts, typical_parts, units
from bayesmodels.families.series.system import (
    COVARIANCES,
    DIMS,
    System,
    axis_kinds,
    covariance_root,
)
from bayesmodels.numerics.factors import correlation_root, lkj_beta_shapes
from bayesmodels.priors.base import by_variable, unusable_prior

MOST_LEARNED = 1000
"""The most entries that a system may leave to be learned. Checking them takes an SVD of this size."""


@record()
class SystemModel:
    """A user's system, with the restrictions that make its learned parts identifiable."""

    system: System
    diagonal: tuple[str, ...]
    """The learned covariances that have no correlations."""
    anchors: tuple[tuple[int, int], ...]
    """The cells of a learned observation matrix that are kept above zero."""
    state_names: tuple[Hashable, ...] = ()
    """The labels that the user's parts gave the states, by which their priors are matched."""
    equation = "z_t ~ Normal(T z_(t-1) + c, process_cov); y_t ~ Normal(H z_t + d, observation_cov)"

    @property
    def name(self) -> str:
        learned = self.system.learned
        return f"system learning {', '.join(learned)}" if learned else "known system"

    def completed(self, prior: object, series: Series) -> dict[str, Any]:
        """Check the user's priors, and add the default wherever they are silent."""
        if not isinstance(prior, Mapping | None):
            raise unusable_prior(prior, "kalman", "a mapping such as {'process_sd': HalfNormal(5)}")
        typical = typical_parts(self.system, series)
        default: dict[str, Any] = {
            _sd_name(name): priors.HalfCauchy(scale)
            if name in COVARIANCES
            else priors.Normal(centre, scale)
            for name, (centre, scale) in typical.items()
            if name in self.system.learned
        }
        for name in prior or {}:
            if name in COVARIANCES and name in self.system.learned:
                raise DataError(f"Give {name!r} its prior through its sds, {_sd_name(name)!r}.")
            if name in DIMS and name not in default:
                hint = suggest(name, default) if default else ""
                raise DataError(f"{name!r} is known, so it takes no prior. {hint}".strip())
        stated, table = by_variable(prior or {}, default), series.table
        states = range(self.system.count_states(len(table.columns)))
        labels: dict[str, Any] = {
            "state": self.state_names or states,
            "series": table.labels,
        }
        for name, value in stated.items():
            kinds = axis_kinds(name.replace("_sd", "_cov"))[: 1 if name.endswith("_sd") else 2]
            axes = [labels[kind] for kind in kinds]
            named = table.named if "series" in kinds else bool(self.state_names)
            stated[name] = value = value.matched(axes[-1], named, rows=axes[0])
            value.require_shape(np.shape(default[name].scipy_arguments()[1]), name)
        return default | stated

    def layout(self, prior: Mapping[str, Any], series: Series) -> SystemLayout:
        """Place each part, known or learned, in the matrices that the kernels take."""
        p = len(series.table.columns)
        parts, m = self.system.in_full(p), self.system.count_states(p)
        noise = parts["observation_cov"]
        # The filter takes one cell at a time, so correlated noise has to be carried as states.
        carried = p > 1 and (
            "observation_cov" not in self.diagonal
            if noise is None
            else np.any(noise - np.diag(np.diag(noise)))
        )
        size = m + p * bool(carried)
        states = slice(m)
        noise_states = slice(m, None)
        known = Matrices.zeros(size, p, 0)._replace(observation=np.eye(p, size, m))
        # For each of the user's parts, the kernels' matrices that hold it, and the cells there.
        places: dict[str, list[tuple[str, Index]]] = {
            "transition": [("transition", (states, states))],
            "process_cov": [("process_root", (states, states))],
            "observation": [("observation", (slice(None), states))],
            "observation_cov": [
                (part, (noise_states, noise_states)) for part in ("process_root", "start_root")
            ]
            if carried
            else [("noise_sd", slice(None))],
            "initial_mean": [("start", states)],
            "initial_cov": [("start_root", (states, states))],
            "transition_offset": [("drift", states)],
            "observation_offset": [("offset", slice(None))],
        }
        declared = list[Learned]()
        labels: Coords = {"state": range(m), "series": series.table.columns}
        for name, (centre, scale) in typical_parts(self.system, series).items():
            coords = {
                dim: labels[kind] for dim, kind in zip(DIMS[name], axis_kinds(name), strict=True)
            }
            if (value := parts[name]) is not None:
                value = covariance_root(value) if name in COVARIANCES else value
                for part, cells in places[name]:
                    known._asdict()[part][cells] = np.diag(value) if part == "noise_sd" else value
            elif name in COVARIANCES:
                declared += self._covariance(name, prior, scale, coords, places[name])
            else:
                unknown = self._unknown(name, prior, centre, scale, coords)
                declared += [unknown, MatrixCells(*places[name][0], name)]
        views = {f"state{i}": row for i, row in enumerate(np.eye(m, size))}
        return SystemLayout(
            known, declared, views, carries_noise=bool(carried), notes=self._notes(m, p)
        )

    def _unknown(
        self, name: str, prior: Mapping[str, Any], centre: Array, scale: Array, coords: Coords
    ) -> Parameter:
        """Declare a learned part that is not a covariance, given its typical centre and scale."""
        guess = centre
        if name == "transition":  # stable, and with unlike states, which a search can tell apart
            guess = np.diag(np.linspace(0.8, 0.5, len(scale)))
        if name == "observation":
            guess = scale * (0.1 + 0.2 * np.eye(*scale.shape))
            # A prior that prefers one sign has settled it already.
            if self.anchors and all(
                isinstance(law, priors.Normal) and not np.any(law.mu)
                for key, law in prior.items()
                if key in ("observation", "initial_mean", "transition_offset")
            ):
                anchored = np.zeros(scale.shape, bool)
                anchored[tuple(zip(*self.anchors, strict=True))] = True
                return SignFixed(
                    name, prior[name], guess, coords, scale=scale / 10, is_positive=anchored
                )
        return real(name, prior[name], guess, scale / 10, coords)

    def _covariance(
        self,
        name: str,
        prior: Mapping[str, Any],
        scale: Array,
        coords: Coords,
        places: list[tuple[str, Index]],
    ) -> Iterator[Learned]:
        """Declare a learned covariance: its sds and, unless it is diagonal, LKJ(2) correlations."""
        sd, dim, size = _sd_name(name), DIMS[name][0], len(scale)
        yield positive(sd, prior[sd], scale / 2, {dim: coords[dim]}, reach=scale)
        if name not in self.diagonal and size > 1:
            rows, columns = np.tril_indices(size, -1)
            labels = np.array(coords[dim])
            pairs = [f"{labels[j]} & {labels[i]}" for i, j in zip(rows, columns, strict=True)]
            shape = lkj_beta_shapes(size, eta=2.0)
            law, by_pair = priors.Beta(shape, shape), {f"{dim}_pair": pairs}
            yield Correlation(_partial_name(name), law, 0 * shape, coords=by_pair)
        yield Derived(name, coords, partial(_covariance, name, size))
        for part, cells in places:
            yield MatrixCells(part, cells, sd if part == "noise_sd" else partial(_root, name, size))

    def _notes(self, states: int, series: int) -> tuple[str, ...]:
        notes = [
            f"{name} is diagonal, since the data cannot identify its correlations."
            for name in self.diagonal
            if (series if name == "observation_cov" else states) > 1
        ]
        if "initial_cov" in self.system.learned:
            notes.append(
                "There is only one first state, so initial_cov rests largely on its prior."
            )
        return tuple(notes)


def system_model(system: object, series: Series) -> SystemModel:
    """Check a system against the data, and refuse it if they cannot identify its learned parts.

    Learned covariances keep their correlations where possible. Otherwise that of the process is
    made diagonal, or that of the observations, or both.
    """
    if not isinstance(system, System):
        raise DataError(f"system must be a kalman.System(...), not {type(system).__name__}.")
    state_names = system.state_names
    system = system.matched(series.table)
    parts = system.in_full(len(series.table.columns))
    learned = system.learned
    if not learned:
        return SystemModel(system, (), ())
    if "initial_mean" in learned and "initial_cov" in learned:
        raise DataError(
            "The data cannot identify both 'initial_mean' and 'initial_cov': a series has only one "
            "first state. If little is known of it, give a rough mean and a large covariance."
        )
    if "observation_cov" in learned:
        refuse_constant_columns(series.table, "kalman")
        refuse_collinear_columns(series.table, "kalman")
    groups = sign_groups(parts)
    if groups and "transition" in learned and "observation" not in learned:
        raise DataError(
            f"The data cannot identify 'transition': no series sees state {groups[0][0]}, so its "
            "sign is arbitrary. Give the transition a value or, for an autoregression, use ar=."
        )
    typical = typical_parts(system, series)
    count = sum(typical[name][1].size for name in learned)
    limits.require_at_most("The number of learned entries", count, MOST_LEARNED)
    generic = generic_parts(parts, typical)
    first_state = ("initial_cov",) if "initial_cov" in learned else ()
    for restricted in (
        (),
        ("process_cov",),
        ("observation_cov",),
        ("process_cov", "observation_cov"),
    ):
        diagonal = tuple(name for name in restricted if name in learned)
        sizes = [
            len(generic[name]) for name in COVARIANCES[:2] if name in set(learned) - set(restricted)
        ]
        if sum(size**2 for size in sizes) > MOST_LEARNED:
            continue
        if not (names := confounded(generic, learned, diagonal)):
            anchor = _least_noisy_series(series)
            anchors = tuple((anchor, int(group[0])) for group in groups if "observation" in learned)
            return SystemModel(system, diagonal + first_state, anchors, state_names)
    raise DataError(
        f"The data cannot identify {listing(names)}: different values give the series the same "
        "distribution, as when the states can be rescaled, rotated or shifted, or some are never "
        f"seen. Give {'one of them' if len(names) > 1 else 'it'} a value, or use fewer states."
    )


def _least_noisy_series(series: Series) -> int:
    """Return the series that is least like white noise, and so most surely shows the states.

    The changes of white noise have twice its variance.
    """
    spread, step = units(series)
    return int(np.argmax(np.abs((step / spread) ** 2 - 2)))


def _sd_name(name: str) -> str:
    return name.replace("_cov", "_sd")


def _partial_name(name: str) -> str:
    return name.replace("_cov", "_partial")


def _root(name: str, size: int, values: Mapping[str, Any], xp: ModuleType) -> Any:
    """Build a covariance's Cholesky factor from its sds and partial correlations
    (Lewandowski et al. 2009)."""
    unit = np.eye(size)
    if _partial_name(name) in values:
        unit = correlation_root(values[_partial_name(name)], size, xp)
    return values[_sd_name(name)][..., None] * unit


def _covariance(name: str, size: int, values: Mapping[str, Any], xp: ModuleType) -> Any:
    root = _root(name, size, values, xp)
    return root @ xp.swapaxes(root, -1, -2)
