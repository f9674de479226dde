"""A user's `System`, with priors for the parts that it leaves to be learned."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.kalman.identify import confounded, sign_groups
from bayesmodels.catalogue.kalman.layout import Entries, Layout, Unknown, variable
from bayesmodels.catalogue.kalman.structural import units
from bayesmodels.catalogue.kalman.system import (
    COVARIANCES,
    DIMS,
    System,
    axis_kinds,
    covariance_root,
)
from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.data.series import Series
from bayesmodels.data.table import refuse_collinear_columns, refuse_constant_columns
from bayesmodels.errors import DataError, listing, suggest
from bayesmodels.priors.base import by_variable, unusable_prior

MOST_LEARNED = 1000


@record()
class General:
    system: System
    diagonal: tuple[str, ...]
    """The learned covariances that have no correlations."""
    anchors: tuple[tuple[int, int], ...]
    """The cells of a learned observation matrix that are kept above zero."""
    equation = "z_t ~ Normal(T z_(t-1) + c, process_cov); y_t ~ Normal(H z_t + d, observation_cov)"

    @property
    def name(self) -> str:
        learned = self.system.learned
        return f"system learning {', '.join(learned)}" if learned else "known system"

    def completed(self, prior: Any, series: Series) -> dict[str, Any]:
        """The user's priors, with the default wherever they are silent."""
        if not isinstance(prior, Mapping | None):
            raise unusable_prior(prior, "kalman", "a mapping such as {'process_sd': HalfNormal(5)}")
        typical = _typical(self.system, series)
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
        given, table = by_variable(prior or {}, default), series.table
        states = range(self.system.count_states(len(table.columns)))
        labels: dict[str, Any] = {
            "state": self.system.state_names or states,
            "series": table.labels,
        }
        for name, value in given.items():
            kinds = axis_kinds(name.replace("_sd", "_cov"))[: 1 if name.endswith("_sd") else 2]
            axes = [labels[kind] for kind in kinds]
            named = table.named if "series" in kinds else bool(self.system.state_names)
            given[name] = value = value.matched(axes[-1], named, rows=axes[0])
            value.require_shape(np.shape(default[name].scipy_arguments()[1]), name)
        return default | given

    def layout(self, prior: Mapping[str, Any], series: Series) -> Layout:
        p = len(series.table.columns)
        parts, m = self.system.in_full(p), self.system.count_states(p)
        noise = parts["observation_cov"]
        # The filter takes one cell at a time, so correlated noise has to be carried as states.
        carried = p > 1 and (
            "observation_cov" not in self.diagonal
            if noise is None
            else np.any(noise - np.diag(np.diag(noise)))
        )
        size, own, extra = m + p * bool(carried), slice(m), slice(m, None)
        known: dict[str, Array] = {
            name: np.zeros((size, size)) for name in ("transition", "process_root", "start_root")
        }
        known |= {name: np.zeros(size) for name in ("drift", "start")}
        known |= {"observation": np.eye(p, size, m), "offset": np.zeros(p)}
        known |= {"noise_sd": np.zeros(p), "coef": np.zeros(0)}
        places: dict[str, list[tuple[str, Any]]] = {
            "transition": [("transition", (own, own))],
            "process_cov": [("process_root", (own, own))],
            "observation": [("observation", (slice(None), own))],
            "observation_cov": [(part, (extra, extra)) for part in ("process_root", "start_root")]
            if carried
            else [("noise_sd", slice(None))],
            "initial_mean": [("start", own)],
            "initial_cov": [("start_root", (own, own))],
            "transition_offset": [("drift", own)],
            "observation_offset": [("offset", slice(None))],
        }
        entries, unknowns, derived = [], [], {}
        for name, (centre, scale) in _typical(self.system, series).items():
            value, formula = parts[name], variable(name)
            if value is None and name in COVARIANCES:
                unknowns += self._covariance_unknowns(name, prior, scale)
                formula = partial(_root, name, len(scale))
                derived[name] = DIMS[name], partial(_covariance, name, len(scale))
            elif value is None:
                unknowns.append(self._unknown(name, prior, centre, scale))
            elif name in COVARIANCES:
                value = covariance_root(value)
            for part, cells in places[name]:
                if value is not None:
                    known[part][cells] = np.diag(value) if part == "noise_sd" else value
                else:
                    entries.append(
                        Entries(
                            part, cells, variable(_sd_name(name)) if part == "noise_sd" else formula
                        )
                    )
        shown = {f"state{i}": row for i, row in enumerate(np.eye(m, size))}
        return Layout(
            known,
            entries,
            unknowns,
            shown,
            derived,
            _coords(m, series),
            carries_noise=bool(carried),
            notes=self._notes(m, p),
        )

    def _unknown(self, name: str, prior: Mapping[str, Any], centre: Array, scale: Array) -> Unknown:
        guess, folded, own = centre, None, prior[name]
        if name == "transition":
            guess = np.diag(np.linspace(0.8, 0.5, len(scale)))
        if name == "observation":
            guess = scale * (0.1 + 0.2 * np.eye(*scale.shape))
            # A prior that prefers one sign has settled it already.
            if self.anchors and all(
                isinstance(each, priors.Normal) and not np.any(each.mu)
                for key, each in prior.items()
                if key in ("observation", "initial_mean", "transition_offset")
            ):
                folded = np.zeros(scale.shape, bool)
                folded[tuple(zip(*self.anchors, strict=True))] = True
        return Unknown(name, "real", own, guess, scale / 10, DIMS[name], folded)

    def _covariance_unknowns(
        self, name: str, prior: Mapping[str, Any], scale: Array
    ) -> list[Unknown]:
        sd, dim = _sd_name(name), DIMS[name][0]
        found = [Unknown(sd, "positive", prior[sd], scale / 2, dims=(dim,))]
        if name not in self.diagonal and len(scale) > 1:
            # These partial correlations make the correlation matrix LKJ(2).
            shape = 2 + (len(scale) - 2 - np.tril_indices(len(scale), -1)[1]) / 2
            law, guess = priors.Beta(shape, shape), np.zeros(len(shape))
            found.append(
                Unknown(_partial_name(name), "correlation", law, guess, dims=(f"{dim}_pair",))
            )
        return found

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


def general(system: Any, series: Series) -> General:
    """Check a system against the data, and refuse what they cannot identify."""
    if not isinstance(system, System):
        raise DataError(f"system must be a kalman.System(...), not {type(system).__name__}.")
    system = system.matched(series.table)
    parts, learned = system.in_full(len(series.table.columns)), system.learned
    if not learned:
        return General(system, (), ())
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
    typical = _typical(system, series)
    count = sum(typical[name][1].size for name in learned)
    limits.require_at_most("The number of learned entries", count, MOST_LEARNED)
    generic, first = _generic(parts, typical), ("initial_cov",) * ("initial_cov" in learned)
    for choice in ((), ("process_cov",), ("observation_cov",), ("process_cov", "observation_cov")):
        diagonal = tuple(name for name in choice if name in learned)
        sizes = [
            len(generic[name]) for name in COVARIANCES[:2] if name in set(learned) - set(choice)
        ]
        if sum(size**2 for size in sizes) > MOST_LEARNED:
            continue
        if not (names := confounded(generic, learned, diagonal)):
            anchor = _smoothest(series)
            anchors = tuple((anchor, int(group[0])) for group in groups if "observation" in learned)
            return General(system, diagonal + first, anchors)
    raise DataError(
        f"The data cannot identify {listing(names)}: different values give the series the same "
        "distribution, as when the states can be rescaled, rotated or shifted, or some are never "
        f"seen. Give {'one of them' if len(names) > 1 else 'it'} a value, or use fewer states."
    )


def _typical(system: System, series: Series) -> dict[str, tuple[Array, Array]]:
    """For each part, the centre and the scale of its default prior; of its sds, if a covariance."""
    (spread, step), level = units(series), np.nanmean(series.table.values, axis=0)
    parts, m = system.in_full(len(spread)), system.count_states(len(spread))
    observation, start = parts["observation"], np.zeros(m)
    if parts["observation_offset"] is not None:
        level = level - parts["observation_offset"]
    size = np.hypot(spread, level)
    if observation is None:
        known = [parts[name] for name in ("process_cov", "initial_cov") if parts[name] is not None]
        unit = np.sqrt(np.diag(known[0])) if known else np.ones(m)
        state_spread = state_step = state_size = np.where(unit > 0, unit, unit.max() or 1.0)
    else:
        # A state's unit is the change in it that would be seen, now or some steps later.
        reach, later = np.abs(observation), observation
        for _ in range(m if parts["transition"] is not None else 0):
            if reach.any(axis=0).all():
                break
            later = later @ parts["transition"]
            reach = np.where(reach.any(axis=0), reach, np.abs(later))
        reach = np.where(reach.any(axis=0), reach, reach.max() or 1.0)
        state_spread, state_step, state_size = (
            1 / (reach / unit[:, None]).max(axis=0) for unit in (spread, step, size)
        )
    loadings = np.outer(spread if parts["observation_offset"] is None else size, 1 / state_spread)
    return {
        "transition": (np.zeros((m, m)), np.outer(state_spread, 1 / state_spread)),
        "process_cov": (start, state_step),
        "observation": (np.zeros_like(loadings), loadings),
        "observation_cov": (np.zeros_like(step), step),
        "initial_mean": (start, 2.5 * state_size),
        "initial_cov": (start, state_spread),
        "transition_offset": (start, state_size),
        "observation_offset": (level, 10 * spread),
    }


def _generic(
    parts: Mapping[str, Any], typical: Mapping[str, tuple[Array, Array]]
) -> dict[str, Array]:
    """The parts in their typical units, with values that have no special pattern where learned."""
    rng, found = np.random.default_rng(0), {}
    state, series = typical["initial_cov"][1], typical["observation_cov"][1]
    scales = {
        "transition": np.outer(state, 1 / state),
        "process_cov": np.outer(state, state),
        "observation": np.outer(series, 1 / state),
        "observation_cov": np.outer(series, series),
    }
    for name, (_, scale) in typical.items():
        scale = scales.get(name, scale)
        if parts[name] is not None:
            found[name] = parts[name] / scale if name in scales else parts[name]
        elif name in COVARIANCES:
            found[name] = np.diag(rng.uniform(0.5, 2, len(scale)))
        else:
            found[name] = rng.normal(size=scale.shape) / np.sqrt(len(state))
    return found


def _smoothest(series: Series) -> int:
    """The series that is least like white noise, and so most surely shows the states."""
    spread, step = units(series)
    return int(np.argmax(np.abs((step / spread) ** 2 - 2)))


def _coords(states: int, series: Series) -> dict[str, Any]:
    coords: dict[str, Any] = {"state_from": range(states)}
    for dim, names in (("state", range(states)), ("series", series.table.columns)):
        pairs = zip(*np.tril_indices(len(names), -1), strict=True)
        coords |= {dim: names, f"{dim}_other": names}
        coords[f"{dim}_pair"] = [f"{names[j]} & {names[i]}" for i, j in pairs]
    return coords


def _sd_name(name: str) -> str:
    return name.replace("_cov", "_sd")


def _partial_name(name: str) -> str:
    return name.replace("_cov", "_partial")


def _root(name: str, size: int, values: Mapping[str, Any], xp: Any) -> Any:
    """The Cholesky factor, from the sds and any partial correlations (Lewandowski et al. 2009)."""
    unit = np.eye(size)
    if _partial_name(name) in values:
        below = np.tri(size, k=-1)
        partials = (
            values[_partial_name(name)][..., (np.cumsum(below) - 1).astype(int).reshape(size, size)]
            * below
        )
        logs = xp.log1p(-(partials**2)) / 2
        unit = (partials + unit) * xp.exp(xp.cumsum(logs, axis=-1) - logs)
    return values[_sd_name(name)][..., None] * unit


def _covariance(name: str, size: int, values: Mapping[str, Any], xp: Any) -> Any:
    root = _root(name, size, values, xp)
    return root @ xp.swapaxes(root, -1, -2)
