"""Whether a series can tell a system's learned parts apart.

With transition T, observation H, covariances Q and R and offsets c and d, a long Gaussian series
shows its spectrum and its mean path, and no more:

    S(w) = A Q A* + R,  with A = H (e^(iw) I - T)^-1          mean_t = H m_t + d,  m_t = T m_(t-1) + c

The parts are locally identified if the derivatives of these are independent at a generic point.
"""

from collections.abc import Collection, Mapping

import numpy as np

from bayesmodels.core.arrays import Array

DYNAMICS = ("transition", "process_cov", "observation", "observation_cov")
MEANS = ("initial_mean", "transition_offset", "observation_offset")


NULL_SINGULAR_VALUE = 1e-11
"""The Jacobian's rows have unit length, so a singular value below this is zero but for rounding."""
LEAST_INVOLVEMENT = 1e-6
"""An entry with less weight than this in every null direction is there only by rounding."""


def confounded(
    parts: Mapping[str, Array], learned: Collection[str], diagonal: Collection[str]
) -> list[str]:
    """Name the learned parts that can change together without changing the law of the series.

    `parts` holds generic values for them, in units in which the states and series are near one.
    """
    for group, changes in ((DYNAMICS, _spectrum_changes), (MEANS, _path_changes)):
        owners, rows = [], []
        for name in (name for name in group if name in learned):
            derivatives = changes(
                parts, name, _directions(name, parts[name].shape, name in diagonal)
            )
            owners += [name] * len(derivatives)
            rows += list(derivatives)
        if rows:
            jacobian = np.array(rows)
            jacobian /= np.maximum(np.linalg.norm(jacobian, axis=1, keepdims=True), 1e-300)
            axes, singular_values, _ = np.linalg.svd(
                jacobian, full_matrices=len(rows) > len(rows[0])
            )
            is_confounded = (
                np.abs(axes[:, np.sum(singular_values > NULL_SINGULAR_VALUE) :]).max(
                    axis=1, initial=0
                )
                > LEAST_INVOLVEMENT
            )
            if is_confounded.any():
                return list(dict.fromkeys(np.array(owners)[is_confounded].tolist()))
    return []


def sign_groups(parts: Mapping[str, Array | None]) -> list[Array]:
    """Return the sets of states that can change sign together without changing any known part.

    A learned part is None in `parts`.
    """
    from scipy.sparse.csgraph import connected_components

    squares = [parts[name] for name in ("transition", "process_cov", "initial_cov")]
    vectors = [parts[name] for name in ("initial_mean", "transition_offset")]
    if (observation := parts["observation"]) is not None:
        vectors.append(np.abs(observation).sum(axis=0))
    states = max((len(part) for part in squares + vectors if part is not None), default=1)
    linked = sum((part != 0 for part in squares if part is not None), np.eye(states))
    pinned = sum((part != 0 for part in vectors if part is not None), np.zeros(states))
    count, labels = connected_components(linked, directed=False)
    groups = [np.flatnonzero(labels == label) for label in range(count)]
    return [group for group in groups if not pinned[group].any()]


def _directions(name: str, shape: tuple[int, ...], diagonal: bool) -> Array:
    """Return a basis of the changes that a part can make: (directions, *shape)."""
    if diagonal:
        return np.array([np.diag(row) for row in np.eye(shape[0])])
    units = np.eye(int(np.prod(shape))).reshape(-1, *shape)
    if not name.endswith("_cov"):
        return units
    return (units + units.swapaxes(1, 2))[np.tri(shape[0], dtype=bool).ravel()]


def _spectrum_changes(parts: Mapping[str, Array], name: str, directions: Array) -> Array:
    """Differentiate the spectrum along each direction of a part: (directions, entries).

    The spectrum is a rational function, so a few frequencies determine it. They are offset by an
    irrational number, to miss the unit roots of seasons.
    """
    transition, cov, observation = (parts[part] for part in DYNAMICS[:3])
    count, derivatives = 2 * len(transition) + 2, []
    for frequency in (np.arange(count) + 1 / np.e) * np.pi / count:
        response = np.linalg.inv(np.exp(1j * frequency) * np.eye(len(transition)) - transition)
        transfer = observation @ response
        cov_transfer = cov @ transfer.conj().T
        if name == "transition":
            half = transfer @ directions @ (response @ cov_transfer)
        elif name == "observation":
            half = directions @ (response @ cov_transfer)
        else:
            half = (
                transfer @ directions @ transfer.conj().T
                if name == "process_cov"
                else directions + 0j
            )
        derivative = (half + half.conj().swapaxes(1, 2)).reshape(len(directions), -1)
        derivatives += [
            part / (1 + np.abs(transfer).max() ** 2) for part in (derivative.real, derivative.imag)
        ]
    return np.hstack(derivatives)


def _path_changes(parts: Mapping[str, Array], name: str, directions: Array) -> Array:
    """Differentiate the first steps of the mean path along each direction: (directions, entries)."""
    transition, observation = parts["transition"], parts["observation"]
    if name == "observation_offset":
        return np.tile(directions, len(transition) + 2)
    state, derivatives = directions * (name == "initial_mean"), []
    for _ in range(len(transition) + 2):
        derivatives.append(state @ observation.T)
        state = state @ transition.T + directions * (name == "transition_offset")
    return np.hstack(derivatives)
