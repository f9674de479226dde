"""A regression under the horseshoe, as a PyMC model."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import LOG_2PI, Array
from bayesmodels.data.regression.reading import RegressionData
from bayesmodels.families.regression.linear.horseshoe import kernel
from bayesmodels.families.regression.linear.horseshoe.collapsed import Collapsed
from bayesmodels.families.regression.linear.normal_model import normal_model, observe
from bayesmodels.families.regression.model import scale_variable
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.kernel import apply_kernel


class WhitenedGivenScales(Transform):
    """The transform that whitens `coef` by its posterior given the scales, so NUTS meets no funnel."""

    name = "conditional"
    ndim_supp = 1

    def __init__(self, collapsed: Collapsed) -> None:
        self.collapsed = collapsed

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        sds, root, centre = self._posterior(inputs)
        to_weights = pt.constant(np.linalg.inv(self.collapsed.to_coef).T)
        return ((value - pt.constant(self.collapsed.origin)) @ to_weights / sds) @ root - centre

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        sds, root, centre = self._posterior(inputs)
        weights = sds * pt.linalg.solve_triangular(root.T, value + centre, lower=False, b_ndim=1)
        return pt.constant(self.collapsed.origin) + weights @ pt.constant(self.collapsed.to_coef.T)

    def log_jac_det(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        sds, root, _ = self._posterior(inputs)
        constant = pt.constant(np.linalg.slogdet(self.collapsed.to_coef)[1])
        return pt.zeros_like(value.sum(-1)) + constant + pt.log(sds / pt.diag(root)).sum()

    def _posterior(self, inputs: tuple[TensorVariable, ...]) -> tuple[TensorVariable, ...]:
        """Return the prior sds, and the root L and the centre c of L'(weights / sds) ~ N(c, I)."""
        sds, sigma = inputs[3:5]  # after the generator, the size and the origin
        ratios, gram = sds / sigma, pt.constant(self.collapsed.gram)
        root = pt.linalg.cholesky(
            gram * pt.outer(ratios, ratios) + pt.constant(np.eye(len(self.collapsed.gram)))
        )
        scores = ratios * pt.constant(self.collapsed.response @ self.collapsed.design) / sigma
        return sds, root, pt.linalg.solve_triangular(root, scores, lower=True)


def build(data: RegressionData, collapsed: Collapsed) -> pm.Model:
    """Build the whole model, with `coef`, `sigma`, `global_scale` and `local_scale`."""
    with normal_model(data, slope=data.terms[len(collapsed.lead_sd) :]) as built:
        sds, sigma = _scales(collapsed)
        arrays = (
            collapsed.to_coef,
            np.linalg.inv(collapsed.to_coef),
            np.linalg.slogdet(collapsed.to_coef)[1],
        )
        pm.CustomDist(
            "coef",
            as_input(collapsed.origin),
            sds,
            sigma,
            *map(as_input, arrays),
            random=_draw,
            logp=_log_density,
            support_point=lambda rv, size, origin, *_: origin,
            signature="(p),(p),(),(p,p),(p,p),()->(p)",
            class_name="Horseshoe",
            default_transform=WhitenedGivenScales(collapsed),
            dims="term",
        )
        observe(built, data)
    return built


def of_scales(collapsed: Collapsed) -> pm.Model:
    """Build the model with `coef` integrated out, which compiles in a fraction of the time."""
    rows = np.c_[collapsed.design, collapsed.response]
    with pm.Model(model=None) as built:
        built.add_coord("slope", length=collapsed.slopes)
        pm.CustomDist(
            "y",
            *_scales(collapsed),
            as_input(np.vstack([collapsed.design.T @ rows, rows])),
            logp=_log_marginal,
            signature="(p),(),(m,q)->()",
            class_name="Compressed",
            observed=pm.Data("rows", float(collapsed.rows)),
        )
    return built


def _scales(collapsed: Collapsed) -> tuple[TensorVariable, TensorVariable]:
    """Add the scales to the model, and return each weight's prior sd, and sigma."""
    sigma = scale_variable(collapsed.noise)
    common = sigma * pm.HalfCauchy("global_scale", as_input(collapsed.scale))
    sds = common * pm.HalfCauchy("local_scale", 1.0, dims="slope")
    sds = pt.concatenate([as_input(collapsed.lead_sd), sds]) if len(collapsed.lead_sd) else sds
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
    size: Sequence[int] | None,
) -> Array:
    """Draw `coef` from its prior given the scales."""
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
    """Return the log prior density of `coef` given the scales.

    It takes sigma only because the transform reads that from the distribution's parameters.
    """
    weights = (to_weights * (coef - origin)[..., None, :]).sum(-1)
    return -log_det - (pt.log(sds) + (LOG_2PI + (weights / sds) ** 2) / 2).sum(-1)
