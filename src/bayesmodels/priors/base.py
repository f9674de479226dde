"""What all priors share: checked arguments, equality by value, and a short display."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.core.labelled import Labelled, in_order, labelled, split_labels
from bayesmodels.core.records import field_values
from bayesmodels.errors import DataError, suggest

type Numbers = Any
"""A number or an array, which may have labels: a Series, a DataFrame or a mapping. Arrays are kept
as nested tuples, so that priors are true values."""


MOST_LABELS_SHOWN = 30
"""A printed prior shows this many labelled values, which covers the terms of most regressions."""
MOST_VALUES_SHOWN = 8
"""It shows fewer values without labels, which tell a reader less."""


class Prior:
    """The base of every prior. Subclasses are frozen records, whose fields are their arguments."""

    positive: ClassVar[tuple[str, ...]] = ()
    """The arguments that must be above zero."""
    widening: ClassVar[Mapping[str, float]] = {}
    """The power of the factor by which each argument grows when the prior is made wider."""
    optional: ClassVar[tuple[str, ...]] = ()
    """The arguments that may be None."""
    proper: ClassVar[bool] = True
    """Whether it integrates to one."""

    def __post_init__(self) -> None:
        """Check the arguments, and store each as a float or as nested tuples of floats."""
        for name, value in field_values(self).items():
            if isinstance(value, Prior) or (value is None and name in self.optional):
                continue
            label = f"{type(self).__name__}'s {name}"
            try:
                values, labels = split_labels(value)
                numbers = np.asarray(values, dtype=float)
            except (TypeError, ValueError):
                raise DataError(f"{label} must be numbers, not {value!r}.") from None
            if not np.all(np.isfinite(numbers)):
                raise DataError(f"{label} must be finite, not {value!r}.")
            if name in self.positive and np.any(numbers <= 0):
                raise DataError(f"{label} must be above zero, not {value!r}.")
            # This is how a frozen dataclass converts its own fields, before anyone has seen it.
            object.__setattr__(self, name, labelled(numbers, labels))

    def __repr__(self) -> str:
        arguments = ", ".join(
            f"{name}={short(value)}" for name, value in field_values(self).items()
        )
        return f"{type(self).__name__}({arguments})"

    def matched(
        self, labels: Sequence[Any], named: bool = True, rows: Sequence[Any] | None = None
    ) -> Self:
        """Return the prior for a variable whose axes have these labels, such as terms or groups.

        Arrays with labels are put in that order, and refused if their labels differ. Those without
        take these, to be printed with them. `named` is false if the user did not give the labels.
        `rows` are those of a matrix's first axis, if they differ.
        """
        changes = {}
        for name, value in field_values(self).items():
            if isinstance(value, tuple):
                axes = (tuple(labels if rows is None else rows), tuple(labels))[-np.ndim(value) :]
                value = in_order(value, axes, f"{type(self).__name__}'s {name}", named)
                fits = named and np.shape(value) == tuple(map(len, axes))
                changes[name] = labelled(value, axes if fits else ())
        return replace(self, **changes)  # type: ignore[type-var]

    def array(self, name: str, shape: tuple[int, ...], of: str = "the model") -> Array:
        """Return one argument, broadcast to `shape`. `of` says in an error what needs that shape."""
        value = np.asarray(getattr(self, name), dtype=float)
        try:
            return np.broadcast_to(value, shape).copy()
        except ValueError:
            wanted = f"one number, or shape {shape}" if shape else "one number"
            raise DataError(
                f"{type(self).__name__}'s {name} has shape {value.shape}, but {of} needs {wanted}."
            ) from None

    def require_shape(self, shape: tuple[int, ...], of: str) -> None:
        """Refuse arguments that do not broadcast to the shape of a variable."""
        for name in field_values(self):
            self.array(name, shape, of)

    def matrix(self, name: str, size: int, of: str = "the model") -> Array:
        """Return one argument as a positive definite matrix, from a number, a diagonal or a matrix."""
        if np.ndim(getattr(self, name)) < 2:
            matrix = np.diag(self.array(name, (size,), of))
        else:
            matrix = self.array(name, (size, size), of)
        require_positive_definite(matrix, f"{type(self).__name__}'s {name}")
        return matrix

    def widened(self, factor: float) -> Self:
        """Return the prior with about the same centre and `factor` times the spread."""
        changes: dict[str, Any] = {
            name: value.widened(factor)
            for name, value in field_values(self).items()
            if isinstance(value, Prior)
        }
        for name, power in self.widening.items():
            if name not in changes:
                values, labels = split_labels(getattr(self, name))
                changes[name] = labelled(np.asarray(values) * factor**power, labels)
        return replace(self, **changes)  # type: ignore[type-var]


class ScalarPrior(Prior):
    """A prior that `pymc` has under the same class name and `scipy.stats` under `family`."""

    family: ClassVar[str]
    signed: ClassVar[bool] = False
    """Whether it gives mass to negative values."""

    def scipy_arguments(self) -> tuple[Numbers, ...]:
        """Return the positional arguments of the SciPy family."""
        raise NotImplementedError

    def _scipy(self, function: str, x: Array | float) -> Array:
        """Evaluate a function of the SciPy family, such as "logpdf", at `x`."""
        from scipy import stats

        return getattr(getattr(stats, self.family), function)(x, *self.scipy_arguments())

    def log_density(self, x: Array) -> Array:
        """Return the log density at each value, with every constant."""
        return self._scipy("logpdf", x)

    @property
    def log_positive_mass(self) -> Array | float:
        """The log of the probability of a value above zero."""
        return self._scipy("logsf", 0.0) if self.signed else 0.0

    def positive_log_density(self, x: Array) -> Array:
        """Return the log density of the prior once it is truncated at zero and renormalised."""
        return self.log_density(x) - self.log_positive_mass

    def positive_quantile(self, q: Array | float) -> Array:
        """Return quantiles of the prior once it is truncated at zero."""
        return self._scipy("isf", (1 - q) * np.exp(self.log_positive_mass))


def require_positive_definite(matrix: Array, label: str) -> None:
    """Refuse a matrix that cannot be a covariance, whatever the units of its columns."""
    if np.all(np.diag(matrix) > 0):
        correlations = matrix / np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))
        if (
            np.allclose(correlations, correlations.T)
            and np.linalg.eigvalsh(correlations)[0] > 1e-14
        ):
            return
    raise DataError(f"{label} must be symmetric and positive definite.")


def by_variable(prior: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Check a user's mapping from variable to prior against the model's variables, and copy it."""
    for name, value in prior.items():
        if name not in names:
            raise DataError(
                f"The prior names {name!r}, not a variable here. {suggest(name, names)}"
            )
        if not isinstance(value, ScalarPrior):
            raise DataError(
                f"The prior for {name!r} must be one such as priors.Normal(0, 10), not {value!r}."
            )
    return dict(prior)


def unusable_prior(prior: object, model: str, takes: str, names: Collection[str] = ()) -> DataError:
    """Make the error for a prior that `model` does not take. `takes` says in words what it does."""
    hint = f" {suggest(prior, names)}" if isinstance(prior, str) and names else ""
    return DataError(f"{model} cannot use the prior {prior!r}.{hint} It takes {takes}.")


def matched(prior: Any, labels: Sequence[Any], named: bool = True) -> Any:
    """Apply `Prior.matched` to whatever a user gave: None, a name, a prior or a mapping of them."""
    if isinstance(prior, Mapping):
        return {name: matched(part, labels, named) for name, part in prior.items()}
    return prior.matched(labels, named) if isinstance(prior, Prior) else prior


def short(value: object) -> str:
    """Write a prior's argument for display, with five digits and only the start of a long array."""
    if isinstance(value, Labelled) and not isinstance(labels := value.labels[0], range):
        pairs = zip(labels[:MOST_LABELS_SHOWN], value, strict=False)
        shown = ", ".join(f"{label!r}: {short(item)}" for label, item in pairs)
        rest = ", ..." if len(value) > MOST_LABELS_SHOWN else ""
        return f"{{{shown}{rest}}}"
    if isinstance(value, tuple):
        rest = ", ..." if len(value) > MOST_VALUES_SHOWN else ""
        return f"[{', '.join(map(short, value[:MOST_VALUES_SHOWN]))}{rest}]"
    return f"{value:.5g}" if isinstance(value, float) else repr(value)
