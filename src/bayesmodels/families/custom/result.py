"""A fit of a user's own model, whose observed variables keep their own names and shapes."""

from collections.abc import Iterable

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.families.custom.problem import CustomProblem
from bayesmodels.results.checks import Statistic, column_statistics
from bayesmodels.results.fit import Fit
from bayesmodels.results.layout import ObservedLayout


@record()
class CustomFit(Fit):
    """A fitted PyMC model. New data are a mapping from the name of a `pm.Data` to its values."""

    problem: CustomProblem

    @property
    def _layout(self) -> ObservedLayout:
        """The observed variables' own shapes, with the coords that still match their lengths."""
        parts, coords = self.problem.parts, self.problem.description.coords
        sizes = {
            dim: size for part in parts for dim, size in zip(part.dims, part.shape, strict=False)
        }
        labels = {
            dim: coords[dim] for dim, size in sizes.items() if len(coords.get(dim, ())) == size
        }
        return ObservedLayout(parts, labels)

    def _statistics(self, rng: np.random.Generator) -> Iterable[Statistic]:
        """Check all the rows, and not a sample, since the model can only simulate them all."""
        return column_statistics(self.problem, self.posterior.draws, rng)

    def _draw_prior(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        from bayesmodels.families.custom.prior_draws import prior_draws

        return prior_draws(self.problem.build(), count, rng)
