"""A curve of one basis and size: a linear regression on that basis."""

from dataclasses import dataclass, replace
from typing import Self

from bayesmodels import priors
from bayesmodels.families.regression.curve.bases import Basis
from bayesmodels.families.regression.curve.design import CurveDesign, CurvePoints
from bayesmodels.families.regression.linear.problem import LinearProblem
from bayesmodels.families.regression.responses import NORMAL
from bayesmodels.priors.named import Hyper


@dataclass(frozen=True, eq=False)
class CurveProblem(LinearProblem):
    """A linear regression whose design is a `CurveDesign`."""

    entry = "curve"

    @classmethod
    def through(
        cls, points: CurvePoints, kind: type[Basis], size: int, prior: object, hyper: Hyper
    ) -> Self:
        """Bind the points to one basis and size. A `Ridge` gets the weights in their natural units."""
        data = points.expanded(kind, size, natural=isinstance(prior, priors.Ridge))
        return cls.checked(data, NORMAL, prior, hyper, defaults=replace(points, data=data))

    @property
    def design(self) -> CurveDesign:
        """The basis, as it was fitted."""
        assert isinstance(self.data.design, CurveDesign)
        return self.data.design

    @property
    def points(self) -> CurvePoints:
        """The fitted (x, y) pairs, from which another basis or size can be made."""
        assert self.data.x is not None
        return CurvePoints(self.data, self.design.layout, self.data.x)

    def wording(self) -> tuple[str, str, tuple[str, ...]]:
        """Return the model's name and its equation, with no notes."""
        basis, (x,) = self.design.basis, self.design.input_names
        name = f"{basis.name} {basis.size_name} {basis.size}"
        equation = f"{self.data.response} ~ Normal(f({x}), sigma), f = coef . ({name})"
        if self.anchor is not None:
            equation += f", with {self.anchor.intercept} for its level and slope"
        return name, equation, ()
