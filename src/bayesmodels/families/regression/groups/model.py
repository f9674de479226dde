"""Add group effects and smooths to a regression's PyMC model."""

from collections.abc import Mapping, Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayesmodels import priors
from bayesmodels.core.arrays import Array
from bayesmodels.data.regression.grouped_rows import GroupedRows
from bayesmodels.families.regression.groups.covariance import (
    EffectCovariance,
    IsotropicCovariance,
    SeparateCovariance,
    SurfaceCovariance,
)
from bayesmodels.families.regression.groups.terms import GroupTerm
from bayesmodels.families.regression.scaled_variables import ScaledVariables
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.priors import variable
from bayesmodels.symbolic.transforms import FittedTransform


class PartlyCentred(FittedTransform):
    """A transform that divides effects by about their posterior sd, given their prior's.

    A level with much data is then sampled centred, and one with little non-centred, so neither
    makes a funnel. `information` is the likelihood's curvature, of shape (levels, terms, terms).
    """

    name = "scaled"
    reads_inputs = True

    def __init__(self, information: Array, correlated: bool) -> None:
        self.information = information
        self.ndim_supp = int(correlated)

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        root, sds = self._parts(inputs[-1])
        return (value @ pt.linalg.inv(root).T if self.ndim_supp else value / root) / sds

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        root, sds = self._parts(inputs[-1])
        return (value * sds) @ root.T if self.ndim_supp else value * sds * root

    def log_jac_det(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        root, sds = self._parts(inputs[-1])
        terms = pt.log(sds * (pt.diag(root) if self.ndim_supp else root)) + pt.zeros_like(value)
        return terms.sum(axis=-1) if self.ndim_supp else terms

    def _parts(self, spread: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
        """Return the prior's root, from its covariance or sds, and each whitened effect's posterior sd."""
        if not self.ndim_supp:
            return spread, (
                1 + spread**2 * self.tensor(np.einsum("maa->ma", self.information))
            ) ** -0.5
        root = pt.linalg.cholesky(spread[(0,) * (spread.ndim - 2)])
        precisions = ((self.tensor(self.information)[..., None] * root).sum(axis=2) * root).sum(
            axis=1
        )
        return root, (1 + precisions) ** -0.5


def shifts(
    terms: Sequence[GroupTerm],
    information: Sequence[Array],
    data: GroupedRows,
    scaled: ScaledVariables | None,
) -> Mapping[str, TensorVariable]:
    """Add the terms to the enclosing model, and return what they add to each linear predictor."""
    by_part: dict[str, TensorVariable] = {}
    for term, curvature in zip(terms, information, strict=True):
        rows = data.random_rows[term.place]
        name = term.design.name
        dims = term.variables[term.effect]
        transform = {
            "default_transform": PartlyCentred(curvature, term.covariance.correlated),
            "dims": dims,
        }
        spread = _spread(term.covariance, term, scaled)
        if isinstance(surface := term.covariance, SurfaceCovariance):
            length = variable(f"range_{name}", surface.range_prior, positive=True)
            spread = spread * surface.level_factors(length, as_input)[:, None]
        if term.covariance.correlated:
            effects = pm.MvNormal(term.effect, pt.zeros(term.width), chol=spread, **transform)
        else:
            effects = pm.Normal(term.effect, 0.0, spread, **transform)
        columns = pm.Data(f"Z_{name}", rows.columns, dims=("row", dims[rows.codes is not None]))
        if rows.codes is None:
            shift = columns @ effects[:, 0]
        else:
            shift = (effects[pm.Data(f"index_{name}", rows.codes, dims="row")] * columns).sum(
                axis=1
            )
        by_part[term.design.part] = by_part.get(term.design.part, 0.0) + shift
    return by_part


def _spread(
    covariance: EffectCovariance, term: GroupTerm, scaled: ScaledVariables | None
) -> TensorVariable:
    """Add a term's scale variables. Return its sds, or its covariance's lower root if correlated."""
    sd = f"sd_{covariance.name}"
    by_term = term.dim("term")
    by_pair = term.dim("pair")
    if isinstance(covariance, IsotropicCovariance):
        size, share = covariance.hidden
        values = {
            size: scaled.group_scale(term.design, size) if scaled else pm.HalfNormal(size),
            share: pm.Beta(share, *covariance.shapes, dims=term.dim("entry")),
        }
    else:
        assert isinstance(covariance, SeparateCovariance)
        if not isinstance(covariance.sd, priors.ScalarPrior):
            return pm.Deterministic(sd, as_input(covariance.sd), dims=by_term)
        if scaled:
            return scaled.group_scale(term.design, sd, dims=by_term)
        values = {sd: variable(sd, covariance.sd, (term.width,), positive=True, dims=by_term)}
        if not covariance.correlated:
            return values[sd]
        shapes = as_input(covariance.shapes)
        values |= {name: pm.Beta(name, shapes, shapes, dims=by_pair) for name in covariance.hidden}
    entries = covariance.entries(values)
    places = range(term.width)
    triangle = pt.stack(
        [pt.stack([entries.get((row, column), 0.0) for column in places]) for row in places]
    )
    root = as_input(covariance.left) @ triangle
    sds = (
        values[sd]
        if sd in values
        else pm.Deterministic(sd, pt.sqrt((root**2).sum(axis=1)), dims=by_term)
    )
    first, second = np.transpose(covariance.pairs)
    products = (root[first] * root[second]).sum(axis=1)
    pm.Deterministic(f"corr_{covariance.name}", products / (sds[first] * sds[second]), dims=by_pair)
    return root
