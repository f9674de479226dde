"""A curve of one basis and size: a linear regression on that basis."""

from dataclasses import dataclass, replace
from typing import Any, Self

from bayesmodels import priors
from bayesmodels.catalogue.curve.bases import Basis
from bayesmodels.catalogue.curve.design import CurveDesign, Points
from bayesmodels.catalogue.linear.problem import LinearProblem
from bayesmodels.catalogue.regression.responses import NORMAL
from bayesmodels.priors.named import Hyper


@dataclass(frozen=True, eq=False)
class CurveProblem(LinearProblem):
    entry = "curve"

    @classmethod
    def through(
        cls, points: Points, kind: type[Basis], size: int, prior: Any, hyper: Hyper
    ) -> Self:
        data = points.expanded(kind, size, natural=isinstance(prior, priors.Ridge))
        return cls.checked(data, NORMAL, prior, hyper, defaults=replace(points, data=data))

    @property
    def design(self) -> CurveDesign:
        assert isinstance(self.data.design, CurveDesign)
        return self.data.design

    @property
    def points(self) -> Points:
        assert self.data.x is not None
        return Points(self.data, self.design.layout, self.data.x)

    def wording(self) -> tuple[str, str, tuple[str, ...]]:
        basis, (x,) = self.design.basis, self.design.input_names
        name = f"{basis.name} {basis.size_name} {basis.size}"
        equation = f"{self.data.response} ~ Normal(f({x}), sigma), f = coef . ({name})"
        if self.anchor is not None:
            equation += f", with {self.anchor.intercept} for its level and slope"
        return name, equation, ()
