"""A normal distribution bound to its rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.conjugate.family import ConjugateSolution, boundary
from bayesmodels.catalogue.conjugate.problem import refuse_options
from bayesmodels.catalogue.normal import gibbs
from bayesmodels.catalogue.normal.beliefs import distances
from bayesmodels.catalogue.normal.compressed import Compressed, compress
from bayesmodels.catalogue.normal.coordinates import Coordinates
from bayesmodels.catalogue.normal.structure import Structure, structure_of
from bayesmodels.core.arrays import Array, Draws, Point, Rows, count_draws, thin
from bayesmodels.data.table import Table
from bayesmodels.errors import DataError, counted, listing
from bayesmodels.numerics import gaussians
from bayesmodels.numerics.marginals import Marginals, Mixture
from bayesmodels.numerics.partly_known import PartlyKnown
from bayesmodels.problem import (
    Density,
    Description,
    Evidence,
    Objective,
    Observed,
    Optimum,
    Predictive,
    Problem,
    Sweeps,
)

if TYPE_CHECKING:
    import pymc as pm

# As a share of each column's variance: it keeps a maximum likelihood cov invertible.
RIDGE = 1e-13
MOST_IMBALANCE = 25


@dataclass(frozen=True, eq=False)
class NormalProblem(Problem):
    data: Table
    prior: Any
    mean: Array | None = None
    cov: Array | None = None

    @cached_property
    def present(self) -> Table:
        """The rows that have any cell."""
        return self.data.without_empty_rows()

    @cached_property
    def structure(self) -> Structure:
        return structure_of(self.prior, self.mean, self.cov, len(self.data.columns))

    @cached_property
    def compressed(self) -> Compressed:
        return compress(self.present.values)

    @cached_property
    def exact(self) -> ConjugateSolution | str:
        self._refuse_improper_posterior()
        if (belief := self.structure.belief) is None:
            return "the prior of 'mean' is independent of 'cov', and so not conjugate"
        if self.structure.unknown and np.isnan(self.present.values).any():
            return "some cells are missing"
        return ConjugateSolution(belief, self.present, self.forecast)

    @cached_property
    def description(self) -> Description:
        columns, unknown = self.data.columns, self.structure.unknown
        dims = {"mean": ("feature",), "cov": ("feature", "other_feature")}
        sizes = {"mean": len(columns), "cov": len(columns) * (len(columns) + 1) // 2}
        known = " and ".join(name for name in dims if name not in unknown)
        suffix, improper = f", known {known}" if known else "", self.structure.improper
        return Description(
            name=f"normal{suffix}",
            equation=f"row ~ Normal(mean, cov){suffix}",
            variables={name: dims[name] for name in unknown},
            n_parameters=sum(sizes[name] for name in unknown),
            coords={"feature": columns, "other_feature": columns},
            prior=self.prior,
            no_evidence=f"the prior of {listing(improper)} is improper" if improper else "",
        )

    @cached_property
    def observed(self) -> Observed:
        data = self.present
        return Observed(data.values, data.index, data.columns, variable="x", vector=True)

    def build(self) -> "pm.Model":
        from bayesmodels.catalogue.normal import model

        return model.build(self.data, self.structure, *self._mode[:2])

    @property
    def density(self) -> Density:
        def model() -> "pm.Model":
            from bayesmodels.catalogue.normal.model import sampler_model

            return sampler_model(self._space) if self.structure.unknown else self.build()

        return Density(
            model,
            starts=lambda *_: [{"theta": np.zeros(len(self._space.powers))}],
            finish=lambda raw, rng: self._space.constrain(raw["theta"]),
            cost=lambda: 3.0 * self.compressed.values.size * len(self.data.columns),
        )

    def parameters(self, draws: Draws) -> tuple[Array, Array]:
        """The mean and cov of each draw, whether known or not."""
        count, d = count_draws(draws), len(self.data.columns)
        mean: Any = draws.get("mean", self.mean)
        cov: Any = draws.get("cov", self.cov)
        return np.broadcast_to(mean, (count, d)), np.broadcast_to(cov, (count, d, d))

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        return gaussians.log_densities(self.present.values[rows], *self.parameters(draws))

    def predictive(self, draws: Draws, *new: Any, **options: Any) -> Predictive:
        return self.forecast(None, draws, *new, **options)

    def forecast(self, posterior: Any, draws: Draws, new: Any = None, **rest: Any) -> Predictive:
        """A number of new rows, or the missing cells of given ones."""
        refuse_options(rest)
        rows = new if isinstance(new, Table) else self.data.to_predict(new)

        def marginals(block: slice) -> Marginals:
            values = rows.values[block]
            if posterior is not None:
                return PartlyKnown(values.ravel(), _conditional_t(values, *posterior.new_row))
            found = gaussians.conditional_moments(values, *self.parameters(thin(draws, 4000)))
            gaps = tuple(each[:, np.isnan(values)] for each in found)
            return PartlyKnown(values.ravel(), Mixture("norm", gaps))

        def simulate(rng: np.random.Generator) -> Array:
            return gaussians.conditional_draws(rows.values, *self.parameters(draws), rng)

        return Predictive(rows.index, self.data.columns, marginals, simulate, vector=True)

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        return self.predictive(draws, len(self.present.values)).simulate(rng)

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum:
        if objective == "map":
            (mean, cov, converged), singular = self._mode, False
        else:
            flat = structure_of("flat", self.mean, self.cov, len(self.data.columns))
            ridge = replace(flat, scale=np.diag(RIDGE * len(self.present.values) * self._variances))
            mean, cov, converged = ridge.mode(self.compressed, np.diag(self._variances))
            least = np.linalg.eigvalsh(cov / np.sqrt(np.outer(*[self._variances] * 2)))[0]
            singular = self.cov is None and least < 2 * RIDGE * len(self.present.values) ** 0.5
        doubts = boundary("cov", "too few rows, or constant or collinear columns") * int(singular)
        if not (converged or singular):
            doubts += (
                "The optimiser did not converge. Use method='auto' for the whole posterior.",
            )
        return Optimum(self._named(mean, cov), doubts)

    @property
    def gibbs(self) -> Sweeps | str:
        if not self.structure.unknown:
            return "the model has no unknowns"
        if self._crawls:
            return "it would mix too slowly, as some columns are present together in very few rows"
        return Sweeps(
            lambda count, rng: [gibbs.NormalChain(self._space, own) for own in rng.spawn(count)],
            gibbs.sweep_cost(self.compressed),
        )

    def estimate_evidence(
        self, method: str, chains: Draws | None, target_se: float, rng: np.random.Generator
    ) -> Evidence | None:
        if self._crawls or (method != "auto" and (method != "bridge" or chains is None)):
            return None
        return gibbs.bridge_evidence(self._space, chains, target_se, rng)

    def read(self, x: Any) -> Table:
        return self.data.matching(x)

    def widened(self, factor: float) -> Self:
        """The prior of the mean is widened or, if that is known, that of cov."""
        name = "mean" if self.mean is None else "cov"
        part = self.prior[name] if isinstance(self.prior, Mapping) else self.prior
        if name == "cov" and isinstance(part, priors.NormalInverseWishart):
            part = replace(part, scale=np.multiply(part.scale, factor**2))
        elif isinstance(part, priors.Prior):
            part = part.widened(factor)
        prior = {**self.prior, name: part} if isinstance(self.prior, Mapping) else part
        return replace(self, prior=prior)

    @cached_property
    def _variances(self) -> Array:
        """Each column's, or 1 if it has none."""
        data = self.compressed
        found = (data.values**2).sum(axis=0) / np.maximum(data.shares @ data.present, 1)
        found += 0 if self.mean is None else (data.origin - self.mean) ** 2
        return np.where(found > 0, found, 1.0)

    @cached_property
    def _mode(self) -> tuple[Array, Array, bool]:
        self._refuse_improper_posterior()
        return self.structure.mode(self.compressed, np.diag(self._variances))

    @cached_property
    def _space(self) -> Coordinates:
        mean, cov, _ = self._mode
        return Coordinates(self.compressed, self.structure, mean, np.linalg.cholesky(cov))

    @property
    def _crawls(self) -> bool:
        """Drawn cells hold a parameter where it is, for about as long as they outnumber its data."""
        data = self.compressed
        together = data.present.T * data.shares @ data.present
        least = (together if self.cov is None else np.diag(together)).min()
        return bool(data.count > MOST_IMBALANCE * (least + 1))

    def _named(self, mean: Array, cov: Array) -> Point:
        return {name: {"mean": mean, "cov": cov}[name] for name in self.structure.unknown}

    def _refuse_improper_posterior(self) -> None:
        """The complete rows must make it proper: the others may or may not."""
        if "cov" not in self.structure.improper:
            return
        complete = self.present.take(~np.isnan(self.present.values).any(axis=1))
        belief: Any = replace(self.structure, sd=None).belief
        posterior, d = belief.updated(complete), len(self.data.columns)
        if np.isfinite(posterior.log_normaliser):
            return
        why = f"some of the columns ({listing(self.data.columns)}) are constant or collinear"
        if posterior.nu <= d - 1 or len(complete.values) < d + (self.mean is None):
            why = f"it has only {counted(len(complete.values), 'complete row')}"
        raise DataError(
            f"With this prior the posterior of 'cov' is improper, as {why}. Use a proper prior, "
            "such as the default."
        )


def _conditional_t(values: Array, centre: Array, shape: Array, freedom: float) -> Mixture:
    """Each missing cell of a multivariate t, given its row's present cells."""
    means, sds = gaussians.conditional_moments(values, centre, shape)
    absent = np.isnan(values)
    if np.isinf(freedom):
        return Mixture("norm", (means[absent], sds[absent]))
    freedoms = freedom + (~absent).sum(axis=1)
    widening = np.sqrt((freedom + distances(values, centre, shape)[0]) / freedoms)
    row = np.nonzero(absent)[0]
    return Mixture("t", (freedoms[row], means[absent], sds[absent] * widening[row]))
