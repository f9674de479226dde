"""Whether a series can tell a system's learned parts apart.

A long Gaussian series shows its spectrum and its mean path, and no more:

    S(w) = A Q A* + R,  with A = H (e^(iw) I - T)^-1          mean_t = H m_t + d,  m_t = T m_(t-1) + c

The parts are locally identified if the derivatives of these are independent at a generic point.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array

DYNAMICS = ("transition", "process_cov", "observation", "observation_cov")
MEANS = ("initial_mean", "transition_offset", "observation_offset")


def confounded(
    parts: Mapping[str, Any], learned: Collection[str], diagonal: Collection[str]
) -> list[str]:
    """The learned parts that can change together without changing the law of the series.

    `parts` holds generic values for them, in units in which the states and series are near one.
    """
    for group, changes in ((DYNAMICS, _spectrum_changes), (MEANS, _path_changes)):
        owners, rows = [], []
        for name in (name for name in group if name in learned):
            found = changes(parts, name, _directions(name, parts[name].shape, name in diagonal))
            owners += [name] * len(found)
            rows += list(found)
        if rows:
            jacobian = np.array(rows)
            jacobian /= np.maximum(np.linalg.norm(jacobian, axis=1, keepdims=True), 1e-300)
            axes, sizes, _ = np.linalg.svd(jacobian, full_matrices=len(rows) > len(rows[0]))
            flat = np.abs(axes[:, np.sum(sizes > 1e-11) :]).max(axis=1, initial=0) > 1e-6
            if flat.any():
                return list(dict.fromkeys(np.array(owners)[flat].tolist()))
    return []


def sign_groups(parts: Mapping[str, Any]) -> list[Array]:
    """The sets of states that can change sign together without changing any known part."""
    from scipy.sparse.csgraph import connected_components

    squares = [parts[name] for name in ("transition", "process_cov", "initial_cov")]
    vectors = [parts[name] for name in ("initial_mean", "transition_offset")]
    if parts["observation"] is not None:
        vectors.append(np.abs(parts["observation"]).sum(axis=0))
    states = max((len(part) for part in squares + vectors if part is not None), default=1)
    linked = sum((part != 0 for part in squares if part is not None), np.eye(states))
    pinned = sum((part != 0 for part in vectors if part is not None), np.zeros(states))
    count, labels = connected_components(linked, directed=False)
    groups = [np.flatnonzero(labels == label) for label in range(count)]
    return [group for group in groups if not pinned[group].any()]


def _directions(name: str, shape: tuple[int, ...], diagonal: bool) -> Array:
    """A basis of the changes that a part can make."""
    every = np.eye(int(np.prod(shape))).reshape(-1, *shape) if not diagonal else None
    if every is None:
        return np.array([np.diag(row) for row in np.eye(shape[0])])
    if not name.endswith("_cov"):
        return every
    return (every + every.swapaxes(1, 2))[np.tri(shape[0], dtype=bool).ravel()]


def _spectrum_changes(parts: Mapping[str, Any], name: str, directions: Array) -> Array:
    transition, cov, observation = (parts[part] for part in DYNAMICS[:3])
    count, found = 2 * len(transition) + 2, []
    for frequency in (np.arange(count) + 1 / np.e) * np.pi / count:
        response = np.linalg.inv(np.exp(1j * frequency) * np.eye(len(transition)) - transition)
        seen = observation @ response
        back = cov @ seen.conj().T
        if name == "transition":
            half = seen @ directions @ (response @ back)
        elif name == "observation":
            half = directions @ (response @ back)
        else:
            half = seen @ directions @ seen.conj().T if name == "process_cov" else directions + 0j
        whole = (half + half.conj().swapaxes(1, 2)).reshape(len(directions), -1)
        found += [part / (1 + np.abs(seen).max() ** 2) for part in (whole.real, whole.imag)]
    return np.hstack(found)


def _path_changes(parts: Mapping[str, Any], name: str, directions: Array) -> Array:
    transition, observation = parts["transition"], parts["observation"]
    if name == "observation_offset":
        return np.tile(directions, len(transition) + 2)
    state, found = directions * (name == "initial_mean"), []
    for _ in range(len(transition) + 2):
        found.append(state @ observation.T)
        state = state @ transition.T + directions * (name == "transition_offset")
    return np.hstack(found)
