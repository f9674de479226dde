"""Add the variables of `priors.TermScales` to a regression's PyMC model.

The standardised coefficients are `matrix @ coef`, and `inverse` maps them back. They are
independent normals. The *leading* ones, such as the intercept, have fixed sds. Each of the rest has
the sd `unit * term_scale`, where `term_scale` is half-Cauchy and is shared within a term of the
formula.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import LOG_2PI, Array, Point
from bayesmodels.data.formulas.random_designs import RandomDesign
from bayesmodels.families.regression.predictors import LinearPredictor
from bayesmodels.families.regression.term_scales.conditionals import shrinkage_of
from bayesmodels.families.regression.term_scales.density import ScaledPrior
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.transforms import FittedTransform


@dataclass(frozen=True, eq=False)
class TermScaleVariables:
    """The `ScaledVariables` that `model.build` calls on for this prior."""

    prior: ScaledPrior
    start: Point
    precisions: Array
    """The likelihood's precision of each standardised coefficient. It sets only how it is sampled."""
    pulls: Array
    """Those precisions times the estimates that the likelihood alone gives."""

    def coefficients(self, predictor: LinearPredictor) -> TensorVariable:
        """Add a predictor's coefficients, whose standardised form has independent normal elements."""
        model = pm.modelcontext(None)
        reference = shrinkage_of(predictor.prior)
        before = self.prior.predictors[: self.prior.predictors.index(predictor)]
        place = sum(len(other.terms) for other in before) + np.arange(len(predictor.terms))
        sds = as_input(reference.lead_sd)
        if reference.shrunk:
            if "term_scale" not in model.named_vars:
                pm.HalfCauchy("term_scale", 1.0, dims="scaled_term")
            term_numbers = as_input(self.prior.owners[place[reference.leading :]], "int64")
            sds = pt.concatenate(
                [sds, self._unit(predictor.part) * model["term_scale"][term_numbers]]
            )
        matrix, inverse = reference.matrix, reference.inverse.copy()
        matrix[0] += reference.center
        inverse[0] -= reference.center @ inverse
        means = self.prior.reference[0][place]
        arrays = self.start[predictor.variable], matrix, inverse, reference.log_det, means
        return pm.CustomDist(
            predictor.variable,
            *map(as_input, arrays),
            sds,
            random=_draw,
            logp=_log_density,
            support_point=lambda rv, size, guess, *_: guess,
            signature="(p),(p,p),(p,p),(),(p),(p)->(p)",
            class_name="ScaledTerms",
            default_transform=PartlyCentredTerms(
                matrix, inverse, reference.log_det, means, self.precisions[place], self.pulls[place]
            ),
            dims=predictor.dim,
        )

    def group_scale(
        self, design: RandomDesign, name: str, dims: str | None = None
    ) -> TensorVariable:
        """Add the sds of a group term or smooth or, without `dims`, the size of its covariance."""
        units = self.prior.scaling.group_units[design.name]
        beta = self._unit(design.part) * as_input(units if dims else units[0])
        return pm.HalfCauchy(name, beta, dims=dims)

    def _unit(self, part: str) -> TensorVariable:
        return self.prior.scaling.unit(part, self.prior.family, pm.modelcontext(None), as_input)


class PartlyCentredTerms(FittedTransform):
    """A transform that measures each standardised coefficient in sds from its conditional mean.

    Both depend on the prior's sd. A strong term is then sampled centred and a null one non-centred,
    so neither makes a funnel.
    """

    name = "scaled"
    reads_inputs = True
    ndim_supp = 1

    def __init__(
        self,
        matrix: Array,
        inverse: Array,
        log_det: float,
        means: Array,
        precisions: Array,
        pulls: Array,
    ) -> None:
        self.matrix = matrix
        self.inverse = inverse
        self.log_det = log_det
        self.means = means
        self.precisions = precisions
        self.pulls = pulls

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        mean, sd = self._moments(inputs[-1])
        return (value @ self.tensor(self.matrix.T) - mean) / sd

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        mean, sd = self._moments(inputs[-1])
        return (mean + sd * value) @ self.tensor(self.inverse.T)

    def log_jac_det(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        logs = pt.log(self._moments(inputs[-1])[1]) + pt.zeros_like(value)
        return logs.sum(axis=-1) - self.tensor(self.log_det)

    def _moments(self, prior_sds: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
        """Return each standardised coefficient's approximate posterior mean and sd, given its prior's."""
        variance = 1 / (self.tensor(self.precisions) + prior_sds**-2)
        pulls = self.tensor(self.pulls) + self.tensor(self.means) / prior_sds**2
        return variance * pulls, pt.sqrt(variance)


def _draw(
    _guess: Array,
    _matrix: Array,
    inverse: Array,
    _log_det: Array,
    means: Array,
    sds: Array,
    rng: np.random.Generator,
    size: Any,
) -> Array:
    shape = np.broadcast_shapes(sds.shape, (*(() if size is None else size), 1))
    return (inverse @ rng.normal(means, sds, shape)[..., None])[..., 0]


def _log_density(
    coef: TensorVariable,
    _guess: TensorVariable,
    matrix: TensorVariable,
    _inverse: TensorVariable,
    log_det: TensorVariable,
    means: TensorVariable,
    sds: TensorVariable,
) -> TensorVariable:
    scores = ((matrix * coef[..., None, :]).sum(axis=-1) - means) / sds
    return log_det - (pt.log(sds) + (scores**2 + LOG_2PI) / 2).sum(axis=-1)
