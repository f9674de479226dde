"""A regression under the horseshoe, as a PyMC model."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable

from bayesmodels.catalogue.linear.horseshoe import kernel
from bayesmodels.catalogue.linear.horseshoe.collapsed import Collapsed
from bayesmodels.catalogue.linear.normal_model import normal_model, observe
from bayesmodels.catalogue.regression.model import scale_variable
from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.data.regression import RegressionData
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.kernel import apply_kernel


class GivenScales(Transform):
    """Whitens `coef` by its normal posterior given the scales, so that NUTS meets no funnel."""

    name = "conditional"
    ndim_supp = 1

    def __init__(self, model: Collapsed) -> None:
        self.model = model

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        sds, root, centre = self._posterior(inputs)
        to_weights = pt.constant(np.linalg.inv(self.model.to_coef).T)
        return ((value - pt.constant(self.model.origin)) @ to_weights / sds) @ root - centre

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        sds, root, centre = self._posterior(inputs)
        weights = sds * pt.linalg.solve_triangular(root.T, value + centre, lower=False, b_ndim=1)
        return pt.constant(self.model.origin) + weights @ pt.constant(self.model.to_coef.T)

    def log_jac_det(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        sds, root, _ = self._posterior(inputs)
        constant = pt.constant(np.linalg.slogdet(self.model.to_coef)[1])
        return pt.zeros_like(value.sum(-1)) + constant + pt.log(sds / pt.diag(root)).sum()

    def _posterior(self, inputs: tuple[TensorVariable, ...]) -> tuple[TensorVariable, ...]:
        sds, sigma = inputs[3:5]  # after the generator, the size and the origin
        ratios, gram = sds / sigma, pt.constant(self.model.gram)
        root = pt.linalg.cholesky(
            gram * pt.outer(ratios, ratios) + pt.constant(np.eye(len(self.model.gram)))
        )
        scores = ratios * pt.constant(self.model.response @ self.model.design) / sigma
        return sds, root, pt.linalg.solve_triangular(root, scores, lower=True)


def build(data: RegressionData, model: Collapsed) -> pm.Model:
    with normal_model(data, slope=data.terms[len(model.lead_sd) :]) as built:
        sds, sigma = _scales(model)
        arrays = model.to_coef, np.linalg.inv(model.to_coef), np.linalg.slogdet(model.to_coef)[1]
        pm.CustomDist(
            "coef",
            as_input(model.origin),
            sds,
            sigma,
            *map(as_input, arrays),
            random=_draw,
            logp=_log_density,
            support_point=lambda rv, size, origin, *_: origin,
            signature="(p),(p),(),(p,p),(p,p),()->(p)",
            class_name="Horseshoe",
            default_transform=GivenScales(model),
            dims="term",
        )
        observe(built, data)
    return built


def of_scales(model: Collapsed) -> pm.Model:
    """The same with `coef` integrated out, which compiles in a fraction of the time."""
    rows = np.c_[model.design, model.response]
    with pm.Model(model=None) as built:
        built.add_coord("slope", length=model.slopes)
        pm.CustomDist(
            "y",
            *_scales(model),
            as_input(np.vstack([model.design.T @ rows, rows])),
            logp=_log_marginal,
            signature="(p),(),(m,q)->()",
            class_name="Compressed",
            observed=pm.Data("rows", float(model.rows)),
        )
    return built


def _scales(model: Collapsed) -> tuple[TensorVariable, TensorVariable]:
    """Each weight's prior sd, and sigma."""
    sigma = scale_variable(model.noise)
    common = sigma * pm.HalfCauchy("global_scale", as_input(model.scale))
    sds = common * pm.HalfCauchy("local_scale", 1.0, dims="slope")
    sds = pt.concatenate([as_input(model.lead_sd), sds]) if len(model.lead_sd) else sds
    return sds, sigma


def _log_marginal(
    rows: TensorVariable, sds: TensorVariable, sigma: TensorVariable, data: TensorVariable
) -> TensorVariable:
    return apply_kernel(kernel.log_marginal, [sds, sigma], data, rows[None])


def _draw(
    origin: Array,
    sds: Array,
    _: Array,
    to_coef: Array,
    *rest: Array,
    rng: np.random.Generator,
    size: Any,
) -> Array:
    weights = sds * rng.standard_normal(sds.shape if size is None else (*size, sds.shape[-1]))
    return origin + (to_coef * weights[..., None, :]).sum(-1)


def _log_density(
    coef: TensorVariable,
    origin: TensorVariable,
    sds: TensorVariable,
    _sigma: TensorVariable,
    _to_coef: TensorVariable,
    to_weights: TensorVariable,
    log_det: TensorVariable,
) -> TensorVariable:
    weights = (to_weights * (coef - origin)[..., None, :]).sum(-1)
    return -log_det - (pt.log(sds) + (LOG_2PI + (weights / sds) ** 2) / 2).sum(-1)
