"""A fit of a user's own model, whose observed variables keep their own names and shapes."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.core.records import record
from bayesmodels.families.custom.problem import CustomProblem
from bayesmodels.results.checks import Statistic, column_statistics
from bayesmodels.results.fit import Fit
from bayesmodels.results.layout import ObservedLayout
from bayesmodels.results.prediction import Prediction


@record()
class CustomFit(Fit):
    """A fitted PyMC model. New data are a mapping from the name of a `pm.Data` to its values."""

    problem: CustomProblem

    def expected(self, new: Any = None, *, variable: str | None = None) -> Prediction:
        """The mean of the observations, with its uncertainty but without their noise.

        It needs a distribution for whose mean PyMC has a formula, and otherwise says so.

        Parameters
        ----------
        new
            New values for the model's `pm.Data`, by name. By default, the fitted ones.
        variable
            One of the observed variables, if there are several.

        Returns
        -------
        Prediction

        Examples
        --------
        >>> import pymc as pm
        >>> with pm.Model() as model:
        ...     _ = pm.Poisson("y", pm.Exponential("rate", 1), observed=[2, 4])
        >>> bm.fit(model, "mle").expected().mean.round(2).tolist()
        [3.0, 3.0]
        """
        return self._prediction(
            self.problem.predictive(self.posterior.draws, new, variable, means=True)
        )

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
