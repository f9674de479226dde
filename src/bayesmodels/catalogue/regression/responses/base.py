"""The distribution of a response given its linear predictor, eta = X coef + offset.

Each family is one class. `own` holds whatever else it needs: its positive parameters, and any
"trials", "zeros" (their log odds) or "cutpoints". Everything broadcasts against `eta`. Densities are
written once, in the arithmetic `xp` of either NumPy or PyTensor.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.regression.default_priors.defaults import ContinuousDefaults, Defaults
from bayesmodels.catalogue.regression.responses.arithmetic import NUMPY, Arithmetic
from bayesmodels.catalogue.regression.responses.links import LINKS, Link
from bayesmodels.core.arrays import Array, Point
from bayesmodels.data.regression import Outcome, RegressionData
from bayesmodels.errors import DataError
from bayesmodels.numerics.marginals import Mixture

MOST_LOG_MEAN = 230.0
LOG_ODDS_NOISE = 2.0
"""One outcome at even odds has an information of 1 / 4 about its log odds."""
RESPONSES: dict[str, "Response"] = {}


@dataclass(frozen=True)
class Response:
    """The defaults suit a continuous response with the identity link, and a noise `sigma`."""

    link_name: str

    name: ClassVar[str]
    equation: ClassVar[str]
    links: ClassVar[tuple[str, ...]] = ("identity",)
    """Those that it takes, the default first."""
    outcome: ClassVar[Outcome] = "number"
    discrete: ClassVar[bool] = False
    has_sigma: ClassVar[bool] = True
    """Whether it has a noise in the units of eta, whose default prior follows them."""
    shapes: ClassVar[dict[str, priors.ScalarPrior]] = {}
    """Its other positive parameters, with their default priors."""
    has_trials: ClassVar[bool] = False
    has_zeros: ClassVar[bool] = False
    several_modes: ClassVar[bool] = False
    is_robust: ClassVar[bool] = False
    """Whether eta is in the units of y, and the tails are so heavy that a fit can leave outliers."""
    """Whether the likelihood may have more than one, so that a search needs a second start."""
    row_cost: ClassVar[float] = 25.0
    """Roughly the nanoseconds that a row adds to a gradient."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            RESPONSES[cls.name] = cls(cls.links[0])

    def observe(self, pm: Any, xp: Arithmetic, eta: Any, own: Point, **arguments: Any) -> None:
        """Add the observed variable "y" to the enclosing PyMC model."""
        raise NotImplementedError

    def log_kernel(self, y: Any, eta: Any, own: Point, xp: Arithmetic) -> Any:
        """The part of the log density that depends on eta."""
        raise NotImplementedError

    def log_constant(self, y: Any, own: Point, xp: Arithmetic) -> Any:
        """The rest. Where it can be, it is worked out once for each distinct y."""
        return 0 * y

    def distribution(self, eta: Array, own: Point) -> Mixture:
        """The predictive, with one component for each draw."""
        raise NotImplementedError

    def mean(self, eta: Array, own: Point) -> Array:
        if self.link_name in LINKS:
            return self.link.p(eta)
        return np.exp(np.minimum(eta, MOST_LOG_MEAN)) if self.link_name == "log" else eta

    def check(self, data: RegressionData) -> None:
        """Refuse values outside the support."""

    def rough_eta(self, data: RegressionData) -> Array:
        """For each row, an eta that fits it nearly perfectly, or NaN if it says nothing of eta."""
        return np.log(data.y) if self.link_name == "log" else data.y

    def default_priors(self, data: RegressionData) -> Defaults:
        is_y = self.link_name == "identity" and data.offset is None
        eta = None if is_y else lambda rows: self.rough_eta(rows) - rows.offsets
        return ContinuousDefaults(
            data,
            eta,
            self.has_sigma,
            self.follows_far_rows,
            self.link_name != "identity",
            self.is_robust,
        )

    def noise_sd(self, own: Point, mean: Any) -> Any:
        """About the sd with which one row measures eta, from arrays or graphs.

        It is the unit of `priors.TermScales`. `mean` is that of the response over the rows.
        """
        if self.has_sigma:
            return own["sigma"]
        return LOG_ODDS_NOISE * self.link.unit if self.link_name in LINKS else 1.0

    def zeros_priors(self, data: RegressionData) -> Defaults:
        raise NotImplementedError

    @property
    def link(self) -> Link:
        return LINKS[self.link_name]

    @property
    def follows_far_rows(self) -> bool:
        """Whether a fit must pass near every row, however far its x. Only a normal's must."""
        return self.name == "normal"

    @property
    def own_names(self) -> tuple[str, ...]:
        """Its positive parameters. `noise=` acts on the first."""
        return ("sigma",) * self.has_sigma + tuple(self.shapes)

    def log_density(self, y: Array, eta: Array, own: Point) -> Array:
        with np.errstate(over="ignore"):
            return self.log_kernel(y, eta, own, NUMPY) + self.log_constant(y, own, NUMPY)

    def refuse(self, data: RegressionData, wrong: Array, must: str, cure: str = "") -> None:
        """Name the column, a value that is `wrong`, and a family that suits."""
        if wrong.any():
            row = int(np.argmax(wrong))
            raise DataError(
                f"For family={self.name!r}, {data.response!r} must hold {must}, but it has "
                f"{data.y[row]:g} in row {data.index[row]}. {cure or _suitable(data.y)}"
            )


def _suitable(y: Array) -> str:
    if y.min() < 0:
        return "With values below zero, use linear.fit or family='student_t'."
    if not (y % 1).any():
        return "For counts, use family='negative_binomial', or 'binomial' with trials=."
    if y.min() > 0 and y.max() < 1:
        return "For shares, use family='beta'."
    shares = " For successes out of a total, use 'binomial' with trials=." * bool(y.max() <= 1)
    if y.min() == 0:
        return f"For amounts with zeros, use family='hurdle_gamma' or 'hurdle_lognormal'.{shares}"
    return f"For positive amounts, use family='gamma'.{shares}"
