"""A mixture bound to its data. Its kernels are imported only when they run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import lgamma
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakKeyDictionary

import numpy as np

from bayesmodels.catalogue.gmm import rows as by_row
from bayesmodels.catalogue.gmm.alignment import aligned
from bayesmodels.catalogue.gmm.notes import notes
from bayesmodels.catalogue.gmm.prior import DF, KAPPA, NU, SCALE, Hyperprior, MixturePrior
from bayesmodels.catalogue.gmm.values import Mixtures, Packed, Units
from bayesmodels.catalogue.multivariate.problem import MultivariateProblem
from bayesmodels.core import arrays
from bayesmodels.core.arrays import Array, Draws, Point, Rows
from bayesmodels.data.table import Table
from bayesmodels.engines.base import Budget
from bayesmodels.numerics.factors import diagonal, outer
from bayesmodels.problem import Density, Description, Evidence, Objective, Optimum, Sweeps

if TYPE_CHECKING:
    import pymc as pm

    from bayesmodels.catalogue.gmm.sampler import Sampler

EVIDENCE_BUDGET = Budget(20.0)
SQUARE = ("feature", "other_feature")
VARIABLES = {
    "weights": ("component",),
    "means": ("component", "feature"),
    "covariances": ("component", *SQUARE),
    "occupied": (),
}
DISTINCT: dict[str, dict[str, tuple[str, ...]]] = {
    "full": {},
    "tied": {"covariance": SQUARE},
    "diag": {"variances": ("component", "feature")},
    "spherical": {"variances": ("component",)},
}
"""For each structure, the free variable that `covariances` is made from."""
HYPERPARAMETERS = ("kappa", "nu", "scale")
_STANDARDISED: WeakKeyDictionary[Table, dict[bool, tuple[Units, Packed, Array]]] = (
    WeakKeyDictionary()
)


@dataclass(frozen=True, eq=False)
class MixtureProblem(MultivariateProblem):
    data: Table
    k: int
    prior: MixturePrior
    concentration: float
    covariance: str = "full"
    components: str = "normal"

    gap_marginals = staticmethod(by_row.gap_marginals)
    draw_gaps = staticmethod(by_row.draw_gaps)

    @cached_property
    def hyperprior(self) -> Hyperprior:
        return Hyperprior.of(self.prior, self.units, self.covariance, self.components)

    @property
    def units(self) -> Units:
        return self._standardised[0]

    @property
    def log_units(self) -> Array:
        """For each row, what its log density loses in going to the user's units."""
        return self._standardised[2]

    @cached_property
    def sampler(self) -> "Sampler":
        from bayesmodels.catalogue.gmm.sampler import Sampler

        return Sampler(self._standardised[1], self.hyperprior, self.k, self.concentration)

    @cached_property
    def description(self) -> Description:
        k, columns = self.k, self.table.columns
        unusual = [
            word for word in (self.covariance, self.components) if word not in ("full", "normal")
        ]
        density = "Normal(" if self.components == "normal" else "StudentT(df, "
        structure = f" and {self.covariance} covariances" * (self.covariance != "full")
        shared = {name: ("feature",) * np.ndim(at) for name, (at, _) in self._shared.items()}
        return Description(
            name=" ".join([f"gmm k={k}", *unusual]),
            equation=(
                f"row ~ Σ weights[c] {density}means[c], covariances[c]), with k = {k}{structure}; "
                f"weights ~ Dirichlet({self.concentration:g})"
                + "; df ~ Gamma(2, 0.1), above 1"
                * ("df" in shared)
            ),
            variables=VARIABLES | DISTINCT[self.covariance] | shared,
            n_parameters=k - 1 + self.hyperprior.n_parameters(k),
            coords={"component": range(k), "feature": columns, "other_feature": columns},
            prior=self.prior,
            notes=notes(self.table),
        )

    def build(self) -> "pm.Model":
        from bayesmodels.catalogue.gmm import model

        guess = self._point(self.sampler.search(3, arrays.stream(0, "guess")).state)
        return model.build(self.table, self.hyperprior, self.units, self.concentration, guess)

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        data = Packed.of(self.units.standard(self.table.values[rows]))
        values = self.sampler.log_likelihood(self._mixtures(draws), data)
        values = values if data.incomplete is None else values[:, np.argsort(data.order)]
        return np.subtract(values, self.log_units[rows], out=values)

    # Inference

    @property
    def gibbs(self) -> Sweeps:
        def finish(draws: Draws, rng: np.random.Generator) -> Draws:
            return self.named(Mixtures.of(draws))

        return Sweeps(self.sampler.chains, self.sampler.step_cost, finish)

    @property
    def density(self) -> Density:
        def model() -> "pm.Model":
            from bayesmodels.catalogue.gmm.model import sampler_model

            return sampler_model(self.sampler, self.log_units.sum())

        def starts(count: int, rng: np.random.Generator) -> Sequence[Point]:
            states = (aligned(each.state) for each in self.sampler.chains(min(count, 4), rng))
            return [{"theta": self.sampler.coordinates.unconstrain(state)[0]} for state in states]

        def finish(draws: Draws, rng: np.random.Generator) -> Draws:
            found = self.sampler.coordinates.constrain(draws["theta"])
            return self.named(found._replace(occupied=self.sampler.occupied(found, rng)))

        return Density(
            model,
            starts=starts,
            finish=finish,
            cost=lambda: 2 * self.sampler.data.pass_cost(self.k),
            log_copies=lgamma(self.k + 1),
        )

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum:
        from bayesmodels.catalogue.gmm.optimum import optimum

        mixture, problems = optimum(self.sampler, objective, rng)
        unused = HYPERPARAMETERS if objective == "mle" else ()
        return Optimum({n: v for n, v in self._point(mixture).items() if n not in unused}, problems)

    def estimate_evidence(
        self,
        method: str,
        chains: Draws | None,
        target_se: float,
        rng: np.random.Generator,
        budget: Budget = EVIDENCE_BUDGET,
        smaller: Callable[[int], Evidence] | None = None,
        floor: float = -np.inf,
    ) -> Evidence | None:
        from bayesmodels.catalogue.gmm.evidence import estimate

        if method not in ("auto", "bridge"):
            return None
        if chains is not None:
            mixtures = self._mixtures(arrays.merge_chains(chains))
            chains = arrays.split_chains(mixtures._asdict(), len(chains["weights"]))
        units = float(self.log_units.sum())
        found = estimate(self.sampler, chains, target_se, budget, rng, smaller, floor + units)
        return replace(found, log=found.log - units)

    def starting_near(self, mixture: Mixtures | None) -> Self:
        """The same model, whose searches also start from this fit or neighbour. A copy forgets it."""
        problem = replace(self)
        vars(problem)["sampler"] = replace(self.sampler, near=mixture)
        return problem

    def continuing(self, draws: Draws) -> Self:
        return self.starting_near(self._mixtures(arrays.take(draws, slice(-1, None))))

    def screened(self, tries: int, rng: np.random.Generator) -> tuple[Mixtures, float]:
        """A variational fit, and roughly a lower bound on the log evidence."""
        from bayesmodels.catalogue.gmm.optimum import variational

        mixture, bound = variational(self.sampler, self.sampler.search(tries, rng).state)
        return mixture, bound - float(self.log_units.sum())

    # Between the user's units and the kernels'

    @property
    def _standardised(self) -> tuple[Units, Packed, Array]:
        """Made once for a table, whatever the number of candidates."""
        made, common = _STANDARDISED.setdefault(self.data, {}), self.covariance == "spherical"
        if common not in made:
            units = Units.of(values := self.table.values, common)
            log_units = ~np.isnan(values) @ np.log(units.unit)
            made[common] = units, Packed.of(units.standard(values)), log_units
        return made[common]

    @property
    def _shared(self) -> dict[str, tuple[Array, Array]]:
        """The learned parts of `shared`, by name, each with its places there and its unit."""
        prior, variances = self.hyperprior, self.units.unit**2
        columns = 0 if prior.spherical else np.arange(len(variances))
        scalars = {"kappa": (KAPPA, 1.0), "nu": (NU, 1.0), "df": (DF, 1.0)}
        parts: dict[str, Any] = scalars | {"scale": (SCALE + columns, variances[columns])}
        return {name: part for name, part in parts.items() if prior.learned[part[0]].all()}

    def named(self, mixtures: Mixtures) -> dict[str, Array]:
        """As posterior variables, with their labels aligned."""
        mixtures, units = aligned(mixtures), self.units
        weights, covariances = (
            np.exp(mixtures.log_weights),
            mixtures.covariances * outer(units.unit),
        )
        named = {
            "weights": weights / weights.sum(axis=1, keepdims=True),
            "means": units.origin + units.unit * mixtures.means,
            "covariances": covariances,
            "occupied": mixtures.occupied.astype(int),
        }
        for name, dims in DISTINCT[self.covariance].items():
            variances = diagonal(covariances) if "feature" in dims else covariances[:, :, 0, 0]
            named[name] = np.array(variances if name == "variances" else covariances[:, 0])
        return named | {n: mixtures.shared[:, at] * unit for n, (at, unit) in self._shared.items()}

    def _point(self, mixture: Mixtures) -> Point:
        return {name: np.asarray(values[0]) for name, values in self.named(mixture).items()}

    def _mixtures(self, draws: Draws) -> Mixtures:
        """The inverse of `named`. A maximum likelihood point lacks the prior's own parameters."""
        size = len(draws["means"])
        shared = np.tile(self.hyperprior.floors, (size, 1))
        for name, (at, unit) in self._shared.items():
            if name in draws:
                shared[:, at] = draws[name] / unit
        return Mixtures(
            np.log(np.maximum(draws["weights"], 1e-300)),
            self.units.standard(draws["means"]),
            self.units.roots(draws["covariances"]),
            shared,
            np.array(draws.get("occupied", np.full(size, self.k)), dtype=float),
        )
