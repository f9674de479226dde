"""Between a mixture as the kernels hold it, and its posterior variables in the user's units."""

from dataclasses import dataclass

import numpy as np

from bayesmodels.core.arrays import Array, Draws, Point
from bayesmodels.families.mixtures.gmm.alignment import aligned
from bayesmodels.families.mixtures.gmm.prior import DF, KAPPA, NU, SCALE, Hyperprior
from bayesmodels.families.mixtures.gmm.values import ColumnUnits, Mixtures
from bayesmodels.numerics.factors import diagonal, outer

type Dims = dict[str, tuple[str, ...]]

SQUARE = ("feature", "other_feature")
MEASURED_DIMS: Dims = {"means": ("component", "feature"), "covariances": ("component", *SQUARE)}
"""The variables of a mixture that has any measured column."""
STRUCTURE_DIMS: dict[str, Dims] = {
    "full": {},
    "tied": {"covariance": SQUARE},
    "diag": {"variances": ("component", "feature")},
    "spherical": {"variances": ("component",)},
}
"""For each structure, the free variable that `covariances` is made from."""


@dataclass(frozen=True, eq=False)
class MixtureVariables:
    """The posterior variables of a mixture with this prior and structure of covariance."""

    prior: Hyperprior
    units: ColumnUnits
    covariance: str

    @property
    def dims(self) -> Dims:
        """The dims of each variable, in the order of a summary."""
        shared = {name: ("feature",) * np.ndim(at) for name, (at, _) in self._shared.items()}
        dims: Dims = {"weights": ("component",)}
        if len(self.units.unit):
            dims |= MEASURED_DIMS
        if self.prior.level_starts[-1]:
            dims["probabilities"] = ("component", "level")
        return dims | {"occupied": ()} | STRUCTURE_DIMS[self.covariance] | shared

    def named(self, mixtures: Mixtures) -> dict[str, Array]:
        """Return the mixtures as draws of the variables, with their labels aligned."""
        (mixtures, covariances), units = aligned(mixtures), self.units
        weights = np.exp(mixtures.log_weights)
        covariances *= outer(units.unit)
        draws = {
            "weights": weights / weights.sum(axis=1, keepdims=True),
            "means": units.origin + units.unit * mixtures.means,
            "covariances": covariances,
            "probabilities": np.exp(mixtures.log_probabilities),
            "occupied": mixtures.occupied.astype(int),
        }
        for name, dims in STRUCTURE_DIMS[self.covariance].items():
            variances = diagonal(covariances) if "feature" in dims else covariances[:, :, 0, 0]
            draws[name] = np.array(variances if name == "variances" else covariances[:, 0])
        for name, (at, unit) in self._shared.items():
            draws[name] = mixtures.shared[:, at] * unit
        return {name: draws[name] for name in self.dims}

    def point(self, mixture: Mixtures) -> Point:
        """Return the variables of a single mixture, with no axis of draws."""
        return {name: np.asarray(values[0]) for name, values in self.named(mixture).items()}

    def mixtures(self, draws: Draws) -> Mixtures:
        """Invert `named`. Hyperparameters that a maximum likelihood point lacks go to their floors."""
        size, k = draws["weights"].shape
        shared = np.tile(self.prior.floors, (size, 1))
        for name, (at, unit) in self._shared.items():
            if name in draws:
                shared[:, at] = draws[name] / unit
        nothing = np.empty((size, k, 0))
        return Mixtures(
            np.log(np.maximum(draws["weights"], 1e-300)),
            self.units.standard(draws.get("means", nothing)),
            self.units.roots(draws.get("covariances", np.empty((size, k, 0, 0)))),
            np.log(np.maximum(draws.get("probabilities", nothing), 1e-300)),
            shared,
            np.array(draws.get("occupied", np.full(size, k)), dtype=float),
        )

    @property
    def _shared(self) -> dict[str, tuple[int | Array, float | Array]]:
        """The learned parts of `Mixtures.shared`, by name, each with its places there and its unit."""
        if not len(variances := self.units.unit**2):
            return {}
        columns = 0 if self.prior.spherical else np.arange(len(variances))
        parts: dict[str, tuple[int | Array, float | Array]] = {
            "kappa": (KAPPA, 1.0),
            "nu": (NU, 1.0),
            "df": (DF, 1.0),
            "scale": (SCALE + columns, variances[columns]),
        }
        return {name: part for name, part in parts.items() if self.prior.learned[part[0]].all()}
