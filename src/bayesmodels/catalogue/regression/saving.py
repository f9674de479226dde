"""What the regressions share in coming back from a file."""

from dataclasses import dataclass
from typing import Any

from bayesmodels import priors
from bayesmodels.catalogue.regression.defaults import Defaults
from bayesmodels.files.document import require
from bayesmodels.files.public import built


@dataclass(frozen=True, eq=False)
class SavedDefaults(Defaults):
    """A saved prior is complete, so nothing is taken from the data again."""

    saved: Any
    """What a `Ridge` left to the default."""

    @property
    def default(self) -> priors.Standardized:
        raise ValueError("its prior is not complete")

    @property
    def shrinkage(self) -> priors.Standardized:
        prior = built(self.saved)
        require(isinstance(prior, priors.Standardized), "its prior is complete")
        return prior

    def resolve(self, prior: Any) -> Any:
        """It is in the order of the terms already."""
        return self.default if prior is None else prior
