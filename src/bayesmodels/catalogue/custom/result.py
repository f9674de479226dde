"""A fit of a user's own model, whose observed variables keep their own names and shapes."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmodels.catalogue.custom.layout import spans
from bayesmodels.catalogue.custom.problem import CustomProblem
from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, split_chains
from bayesmodels.core.records import record
from bayesmodels.errors import MethodError
from bayesmodels.results.fit import Fit

if TYPE_CHECKING:
    import xarray as xr


@record()
class CustomFit(Fit):
    """A fitted PyMC model. New data are a mapping from the name of a `pm.Data` to its values."""

    problem: CustomProblem

    @property
    def idata(self) -> "xr.DataTree":
        """A fresh ArviZ `DataTree`, with the posterior, the sampler's statistics and the data."""
        import xarray as xr

        from bayesmodels.results.inference_data import posterior_tree

        tree, values = posterior_tree(self.problem, self.posterior), self.problem.whole.values
        data = {
            part.name: (
                part.dims,
                values[rows, : part.width]
                .reshape(part.shape)
                .astype(
                    int
                    if part.discrete and not np.isnan(values[rows, : part.width]).any()
                    else float
                ),
            )
            for part, rows in spans(self.problem.parts)
        }
        return tree.assign(observed_data=xr.DataTree(xr.Dataset(data))) if data else tree

    def prior_predictive(self, draws: int = 500, random_seed: Any = None) -> dict[str, Array]:
        """Draws of every variable, the data included, from the prior: (draws, ...)."""
        from bayesmodels.catalogue.custom.prior_draws import prior_draws

        if reason := self.problem.description.no_evidence:
            raise MethodError(f"The prior cannot be drawn from: {reason}.")
        count = limits.whole_number("draws", draws, 1, limits.DRAWS)
        return prior_draws(
            self.problem.build(), count, self.sampling.reseeded(random_seed).rng("prior")
        )

    def to_arviz(self) -> "xr.DataTree":
        """`idata`, plus the pointwise log likelihood, the prior and the posterior predictive."""
        from bayesmodels.results.inference_data import PRIOR_DRAWS, require_room, sampled

        require_room(self.problem, self.posterior)
        tree, problem, draws = self.idata, self.problem, self.posterior.draws
        chains, description = self.posterior.shape[0], problem.description
        dims = {part.name: part.dims for part in problem.parts}
        if problem.parts:
            terms = problem.log_likelihood(draws, slice(None))
            terms_by_name = {
                p.name: terms[:, rows].reshape(-1, *p.shape[: p.batch])
                for p, rows in spans(problem.parts)
            }
            row_dims = {part.name: part.dims[: part.batch] for part in problem.parts}
            tree["log_likelihood"] = sampled(
                split_chains(terms_by_name, chains), row_dims, description.coords
            )
            again = problem.simulate(draws, self.sampling.rng("replicates"))
            tree["posterior_predictive"] = sampled(
                split_chains(again, chains), dims, description.coords
            )
        with suppress(MethodError):  # a prior that cannot be drawn from is left out
            prior = split_chains(self.prior_predictive(PRIOR_DRAWS), 1)
            for group, names in (("prior", description.variables), ("prior_predictive", dims)):
                tree[group] = sampled(
                    {name: prior[name] for name in names}, names, description.coords
                )
        return tree
