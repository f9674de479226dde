"""What a PyMC model of a regression needs of a prior that brings its own variables."""

from typing import TYPE_CHECKING, Any, Protocol

from bayesmodels.catalogue.regression.predictors import LinearPredictor
from bayesmodels.data.random_designs import RandomDesign

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable


class ScaledVariables(Protocol):
    """Each method adds variables to the enclosing model, once that has the family's own."""

    def coefficients(self, predictor: LinearPredictor) -> "TensorVariable":
        """The coefficients of one linear predictor."""

    def group_scale(self, design: RandomDesign, name: str, **options: Any) -> "TensorVariable":
        """The sds of a group term or a smooth or, if they are correlated, their joint size."""
