"""The distribution of a response given its linear predictor, eta = X coef + offset.

Each family is one class. `params` holds whatever else it needs: its positive parameters, its further
columns such as "trials", and any "zeros" (their log odds) or "cutpoints". Everything broadcasts
against `eta`. Densities are written once, in the arithmetic `xp` of either NumPy or PyTensor.
"""

from dataclasses import dataclass
from types import ModuleType
from typing import ClassVar, Self

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import Array, Point
from bayesmodels.data.regression.reading import Outcome, RegressionData
from bayesmodels.errors import DataError
from bayesmodels.families.regression.default_priors.defaults import ContinuousDefaults, Defaults
from bayesmodels.families.regression.responses.arithmetic import NUMPY, Arithmetic, Operand
from bayesmodels.families.regression.responses.links import LINKS, Link
from bayesmodels.numerics.marginals import Marginals, Mixture
from bayesmodels.numerics.newton import STEP

MOST_LOG_MEAN = 230.0
"""A log mean is capped here, at 1e100, so that the mean's square cannot overflow."""
LOG_ODDS_NOISE = 2.0
"""The sd with which one outcome at even odds measures its log odds, as its information is 1 / 4."""
RESPONSES: dict[str, "Response"] = {}
"""Each family of `glm` by name, with its default link. A subclass that has a `name` adds itself."""
OTHER_RESPONSES: dict[str, type["Response"]] = {}
"""The families that an option of `linear`, or `survival`, asks for. They take settings from the rows."""


@dataclass(frozen=True)
class Response:
    """A response family with one link.

    The defaults here suit a continuous response with the identity link and a residual sd `sigma`.
    """

    link_name: str

    name: ClassVar[str]
    equation: ClassVar[str]
    """The distribution as it is shown to users, with fields for `eta` and the `inverse` link."""
    links: ClassVar[tuple[str, ...]] = ("identity",)
    """The names of the links that it takes, the default first."""
    outcome: ClassVar[Outcome] = "number"
    discrete: ClassVar[bool] = False
    has_sigma: ClassVar[bool] = True
    """Whether it has a noise in the units of eta, whose default prior follows them."""
    shapes: ClassVar[dict[str, priors.ScalarPrior]] = {}
    """Its other positive parameters, with their default priors."""
    is_in_glm: ClassVar[bool] = True
    """Whether `glm` takes it by name."""
    columns: ClassVar[tuple[str, ...]] = ()
    """The further columns that it needs, among those that `per_row.PER_ROW` declares."""
    optional_columns: ClassVar[tuple[str, ...]] = ()
    has_zeros: ClassVar[bool] = False
    """Whether it has a separate process for zeros, with a linear predictor of its own."""
    several_modes: ClassVar[bool] = False
    """Whether the likelihood may have more than one mode, so that a search needs a second start."""
    is_robust: ClassVar[bool] = False
    """Whether eta is in the units of y, and the tails are so heavy that a fit can leave outliers."""

    row_cost: ClassVar[float] = 25.0
    """Roughly the nanoseconds that a row adds to a gradient."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls) and cls.is_in_glm:
            RESPONSES[cls.name] = cls(cls.links[0])
        elif "name" in vars(cls):
            OTHER_RESPONSES[cls.name] = cls

    def for_rows(self, data: RegressionData) -> Self:
        """Return the family with any settings that it takes from the rows that are first fitted.

        Those are its further fields, each a number or a tuple of numbers, and they are saved.
        """
        return self

    @property
    def has_valid_settings(self) -> bool:
        """Whether settings that were read from a file could have come from `for_rows`."""
        return True

    def observe(
        self, pm: ModuleType, xp: Arithmetic, eta: Operand, params: Point, **arguments: object
    ) -> None:
        """Add the observed variable "y" to the enclosing PyMC model."""
        raise NotImplementedError

    def log_kernel(self, y: Operand, eta: Operand, params: Point, xp: Arithmetic) -> Operand:
        """Return the part of each row's log density that depends on eta."""
        raise NotImplementedError

    def log_constant(self, y: Operand, params: Point, xp: Arithmetic) -> Operand:
        """Return the rest of the log density, which is worked out once for each distinct y if it can be."""
        return 0 * y

    def slopes(self, y: Array, eta: Array, params: Point) -> Array:
        """Return each row's derivative in each of its linear predictors. Shape (predictors, ..., rows)."""
        above, below = (self.log_kernel(y, eta + step, params, NUMPY) for step in (STEP, -STEP))
        return (above - below)[None] / (2 * STEP)

    def distribution(self, eta: Array, params: Point) -> Mixture:
        """Return the predictive distribution, as a mixture with one component for each draw."""
        raise NotImplementedError

    def mean(self, eta: Array, params: Point) -> Array:
        """Return the expected response, with the shape of `eta`."""
        if self.link_name in LINKS:
            return self.link.p(eta)
        return np.exp(np.minimum(eta, MOST_LOG_MEAN)) if self.link_name == "log" else eta

    def check(self, data: RegressionData) -> None:
        """Refuse values outside the support."""

    def notes(self, data: RegressionData) -> tuple[str, ...]:
        """Say what a reader should know of how these rows are taken."""
        return ()

    def is_mass(self, data: RegressionData) -> Array:
        """Mark the rows of a continuous response that have a probability, and not a density."""
        return np.zeros(len(data.y), bool)

    def cdf_range(self, distribution: Marginals, rows: RegressionData) -> tuple[Array, Array]:
        """Return the interval of cumulative probability that each row's observation stands for."""
        y, which = rows.y, np.arange(len(rows.y))
        upper = distribution.cdf(y, which)
        if self.discrete:
            return distribution.cdf(y - 1, which), upper
        lower, masses = upper.copy(), np.flatnonzero(self.is_mass(rows))
        lower[masses] = distribution.cdf(np.nextafter(y[masses], -np.inf), masses)
        return lower, upper

    def recorded(
        self, distribution: Mixture, rows: RegressionData, rng: np.random.Generator
    ) -> Array:
        """Simulate the values that these rows would have on record. Shape (draws, rows)."""
        return distribution.sample(rng)

    def rough_eta(self, data: RegressionData) -> Array:
        """Return, for each row, an eta that fits it nearly perfectly, or NaN if it says nothing of eta."""
        return np.log(data.y) if self.link_name == "log" else data.y

    def default_priors(self, data: RegressionData) -> Defaults:
        """Return the default priors of the mean's coefficients for these rows."""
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

    def noise_sd(self, params: Point, mean: Operand) -> Operand:
        """Return roughly the sd with which one row measures eta, from arrays or graphs.

        It is the unit of `priors.TermScales`. `mean` is the mean of the response over the rows.
        """
        if self.has_sigma:
            return params["sigma"]
        return LOG_ODDS_NOISE * self.link.unit if self.link_name in LINKS else 1.0

    def eta_step(self, params: Point) -> Operand:
        """Return the unit of a step in eta for finite differences, which follows y under the identity."""
        return self.noise_sd(params, 0.0) if self.link_name == "identity" else 1.0

    def zeros_priors(self, data: RegressionData) -> Defaults:
        """Return the default priors of the zeros' coefficients, for a family that has them."""
        raise NotImplementedError

    @property
    def link(self) -> Link:
        """The link, for a family whose mean is a probability."""
        return LINKS[self.link_name]

    @property
    def label(self) -> str:
        """The words that tell it from other families in the name of a model."""
        return self.name

    @property
    def has_trials(self) -> bool:
        return "trials" in self.columns

    @property
    def is_linear(self) -> bool:
        """Whether its `mean` is eta itself."""
        return self.link_name == "identity"

    @property
    def may_lack_mean(self) -> bool:
        """Whether its `mean` grows exponentially with eta, and so may have no posterior mean."""
        return self.link_name == "log"

    @property
    def mean_nodes(self) -> int:
        """The number of quadrature nodes that each value of `mean` takes."""
        return 1

    @property
    def mean_qualifier(self) -> str:
        """Any words that must follow the response's name, wherever its `mean` is reported."""
        return ""

    @property
    def shape_priors(self) -> dict[str, priors.ScalarPrior]:
        """Its `shapes`. A family whose settings decide their number gives this instead."""
        return self.shapes

    @property
    def hidden(self) -> tuple[str, ...]:
        """The parameters that a summary leaves out."""
        return ()

    @property
    def follows_far_rows(self) -> bool:
        """Whether a fit must pass near every row, however far its x. Only a normal's must."""
        return self.name == "normal"

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The names of its positive parameters. `noise=` acts on the first."""
        return ("sigma", *self.shape_priors) if self.has_sigma else tuple(self.shape_priors)

    def log_density(self, y: Array, eta: Array, params: Point) -> Array:
        """Return each row's whole log density, from NumPy arrays."""
        values = kinds = y
        is_by_draw = all(np.shape(params[name])[1:] == (1,) for name in self.parameter_names)
        if self.discrete and self.parameter_names and is_by_draw and np.ndim(y) == 1:
            values, kinds = np.unique(
                y, return_inverse=True
            )  # log gammas cost more than the kernel
        with np.errstate(over="ignore"):
            constants = self.log_constant(values, params, NUMPY)
            return self.log_kernel(y, eta, params, NUMPY) + (
                constants if values is y else constants[:, kinds]
            )

    def refuse(self, data: RegressionData, wrong: Array, must: str, cure: str = "") -> None:
        """Raise an error if any row is `wrong`, naming the first and what the response `must` hold."""
        if wrong.any():
            row = int(np.argmax(wrong))
            raise DataError(
                f"For family={self.name!r}, {data.response!r} must hold {must}, but it has "
                f"{data.y[row]:g} in row {data.index[row]}. {cure or _suitable(data.y)}"
            )


def _suitable(y: Array) -> str:
    """Suggest the family that suits these values."""
    if y.min() < 0:
        return "With values below zero, use linear.fit or family='student_t'."
    if not (y % 1).any():
        return "For counts, use family='negative_binomial', or 'binomial' with trials=."
    if y.min() > 0 and y.max() < 1:
        return "For shares, use family='beta'."
    shares = " For successes out of a total, use 'binomial' with trials=." if y.max() <= 1 else ""
    if y.min() == 0:
        return f"For amounts with zeros, use family='hurdle_gamma' or 'hurdle_lognormal'.{shares}"
    return f"For positive amounts, use family='gamma'.{shares}"
