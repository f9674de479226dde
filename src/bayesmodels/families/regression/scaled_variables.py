"""The interface by which `priors.TermScales` adds its own variables to a regression's PyMC model."""

from typing import TYPE_CHECKING, Protocol

from bayesmodels.data.formulas.random_designs import RandomDesign
from bayesmodels.families.regression.predictors import LinearPredictor

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable


class ScaledVariables(Protocol):
    """Each method adds variables to the enclosing model, after the family's parameters."""

    def coefficients(self, predictor: LinearPredictor) -> "TensorVariable":
        """Add and return the coefficients of one linear predictor."""

    def group_scale(
        self, design: RandomDesign, name: str, dims: str | None = None
    ) -> "TensorVariable":
        """Add the sds of a group term or smooth or, without `dims`, the size of its covariance."""
