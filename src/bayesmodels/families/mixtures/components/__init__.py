"""The distributions that a mixture's components can have. A new one is one class."""

from bayesmodels.families.mixtures.components.base import Component
from bayesmodels.families.mixtures.components.discrete import Categorical, Poisson
from bayesmodels.families.mixtures.components.elliptical import NormalComponent, StudentTComponent

COMPONENTS: dict[str, type[Component]] = {
    kind.name: kind for kind in (NormalComponent, StudentTComponent, Poisson, Categorical)
}

__all__ = [
    "COMPONENTS",
    "Categorical",
    "Component",
    "NormalComponent",
    "Poisson",
    "StudentTComponent",
]
