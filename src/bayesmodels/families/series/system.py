"""Any linear-Gaussian system, as a user writes it."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array
from bayesmodels.core.labelled import in_order, labelled, split_labels
from bayesmodels.core.records import field_values, record
from bayesmodels.data.tables.table import Table
from bayesmodels.errors import DataError

DIMS = {
    "transition": ("state", "state_from"),
    "process_cov": ("state", "state_other"),
    "observation": ("series", "state"),
    "observation_cov": ("series", "series_other"),
    "initial_mean": ("state",),
    "initial_cov": ("state", "state_other"),
    "transition_offset": ("state",),
    "observation_offset": ("series",),
}
"""The axes of each part of a system."""
COVARIANCES = ("process_cov", "observation_cov", "initial_cov")


@record("kalman_system")
class System:
    """A linear-Gaussian state-space model. A part given as None is learned.

        z_t = transition z_(t-1) + transition_offset + Normal(0, process_cov)
        y_t = observation z_t + observation_offset + Normal(0, observation_cov)

    The state at the first observation is Normal(initial_mean, initial_cov). A number stands for
    that multiple of the identity, or for a constant vector. A vector stands for a diagonal matrix
    or, as `observation`, for its one row or column. Covariances may be singular. Parts with
    labels are matched by them: to the columns of y, and to the first part that names the states.

    Parameters
    ----------
    transition, process_cov
        (states, states).
    observation, observation_cov
        (series, states) and (series, series).
    initial_mean, initial_cov
        Of the first state.
    transition_offset, observation_offset
        One value for each state, and for each series.

    Examples
    --------
    >>> bm.kalman.System([[1, 1], [0, 1]], [4, 0.01], [1, 0], None, [100, 0], 1e4).learned
    ['observation_cov']
    """

    transition: Any
    process_cov: Any
    observation: Any
    observation_cov: Any
    initial_mean: Any
    initial_cov: Any
    transition_offset: Any = 0.0
    observation_offset: Any = 0.0
    _names: ClassVar[Mapping[str, Any]] = {}
    """The labels of the states and the series. A file or a pickle does not keep them."""

    def __post_init__(self) -> None:
        """Check each part, and put its labelled axes in the order in which they were first named."""
        names: dict[str, Any] = {}  # of the states and the series, as first given
        for name, value in field_values(self).items():
            if value is not None:
                (values, labels), kinds = split_labels(value), axis_kinds(name)
                if name == "observation" and len(labels) == 1:
                    states = names.get("state", ())
                    is_row = np.size(values) == len(states) > 1 and set(labels[0]) & set(states)
                    kinds = ("state",) if is_row else ("series",)
                for kind, axis_labels in zip(kinds, labels, strict=False):
                    if not isinstance(axis_labels, range):
                        names.setdefault(kind, axis_labels)
                value = in_order(value, [names.get(kind) for kind in kinds], f"The system's {name}")
                object.__setattr__(self, name, _checked(name, value))
        object.__setattr__(self, "_names", names)

    def matched(self, table: Table) -> "System":
        """Return the system with its series in the order of the table's columns, if it names them.

        The result may have lost its `state_names`.
        """
        series_names = self._names.get("series")
        if series_names is None or len(table.columns) == 1:
            return self
        changes = {}
        for name, value in field_values(self).items():
            if (
                "series" in axis_kinds(name)
                and value is not None
                and value.shape[:1] == (len(series_names),)
            ):
                wanted = [table.labels if kind == "series" else None for kind in axis_kinds(name)]
                parts = labelled(value, (series_names,) * value.ndim)
                changes[name] = in_order(parts, wanted, f"The system's {name}", table.named)
        return replace(self, **changes)

    @property
    def state_names(self) -> tuple[Hashable, ...]:
        """The labels that the parts gave the states, if any."""
        return self._names.get("state", ())

    def __repr__(self) -> str:
        parts = [
            f"{name}={value if value is None else np.array2string(value, threshold=16, separator=', ')}"
            for name, value in field_values(self).items()
        ]
        return " ".join(f"System({', '.join(parts)})".split())

    @property
    def learned(self) -> list[str]:
        """The parts given as None."""
        return [name for name, value in field_values(self).items() if value is None]

    def count_states(self, series: int) -> int:
        """Return the number of states, from the first known part that shows it, given so many series."""
        for name, value in field_values(self).items():
            if value is not None and value.ndim and DIMS[name][0] == "state":
                return len(value)
        if self.observation is None:
            return 1
        if self.observation.ndim == 0:
            return series
        return self.observation.shape[-1] if self.observation.ndim == 2 or series == 1 else 1

    def in_full(self, series: int) -> dict[str, Any]:
        """Return each part in its whole shape for this many observed series, or None if it is learned."""
        states, parts = self.count_states(series), dict[str, Any]()
        for name, value in field_values(self).items():
            shape = tuple(states if dim.startswith("state") else series for dim in DIMS[name])
            parts[name] = None if value is None else _in_shape(name, value, shape)
            if value is not None and parts[name].shape != shape:
                raise DataError(
                    f"The system's {name} has shape {value.shape}, but with {states} states and "
                    f"{series} observed series it needs {shape}. y has a row for each time, and a "
                    "column for each series."
                )
        return parts


def axis_kinds(name: str) -> tuple[str, ...]:
    """Return, for each axis of a part, whether it runs over "state" or "series"."""
    return tuple(dim.partition("_")[0] for dim in DIMS[name])


def covariance_root(cov: Array) -> Array:
    """Return R with R R' = cov, for a covariance that may be singular.

    It factors the correlations, so that states in very different units all keep their digits.
    """
    sd = np.sqrt(np.maximum(np.diag(cov), 0))
    if not np.any(cov - np.diag(np.diag(cov))):
        return np.diag(sd)
    unit = np.where(sd > 0, sd, 1.0)
    variances, axes = np.linalg.eigh(cov / np.outer(unit, unit))
    return sd[:, None] * axes * np.sqrt(np.where(variances > 1e-15, variances, 0.0))


def _checked(name: str, value: object) -> Array:
    """Return a known part as a read-only array, or refuse it."""
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError):
        raise DataError(f"The system's {name} must be numbers, or None to learn it.") from None
    if array.ndim > len(DIMS[name]) or not array.size:
        kind = "a matrix" if len(DIMS[name]) == 2 else "a vector"
        raise DataError(
            f"The system's {name} has shape {array.shape}. It must be a number or {kind}, the same "
            "at every time."
        )
    limits.require_at_most(f"The size of {name}", max(array.shape, default=1), limits.STATES)
    if not np.isfinite(array).all():
        raise DataError(
            f"The system's {name} must be finite. To learn it, give None for all of it."
        )
    if name in COVARIANCES and not _is_covariance(array):
        raise DataError(
            f"The system's {name} must be a covariance: square, symmetric, and with no negative "
            "variance in any direction."
        )
    array.flags.writeable = False
    return array


def _is_covariance(array: Array) -> bool:
    """Return whether a number, a diagonal or a matrix is positive semidefinite, but for rounding."""
    if array.ndim < 2:
        return bool(np.all(array >= 0))
    if array.shape[0] != array.shape[1] or np.any(np.diag(array) < 0):
        return False
    sd = np.sqrt(np.diag(array))
    if np.any(array[sd == 0]):
        return False
    correlations = array / np.outer(*[np.where(sd > 0, sd, 1.0)] * 2)
    return (
        np.allclose(correlations, correlations.T) and np.linalg.eigvalsh(correlations)[0] > -1e-10
    )


def _in_shape(name: str, value: Array, shape: tuple[int, ...]) -> Array:
    """Expand a number or a vector to the constant, diagonal, row or column that it stands for."""
    if value.ndim == len(shape):
        return value
    if len(shape) == 1:
        return np.full(shape, value)
    if name == "observation" and 1 in shape and value.size == shape[0] * shape[1]:
        return value.reshape(shape)
    if value.ndim == 0:
        return np.full(shape, value) if shape[1] == 1 else value * np.eye(shape[0])
    return np.diag(value)
