"""The PyMC variables of a mixture whose rows have levels, heaps, transforms or Student-t tails."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import lgamma

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import Array
from bayesmodels.data.tables.table import Table
from bayesmodels.families.mixtures.components import NormalComponent, StudentTComponent
from bayesmodels.families.mixtures.gmm.coding import Coding
from bayesmodels.families.mixtures.gmm.prior import Hyperprior
from bayesmodels.symbolic.covariance import start_at_last

CORE_SHAPES = {
    "weights": "(k)",
    "means": "(k,d)",
    "covariances": "(k,d,d)",
    "df": "()",
    "probabilities": "(k,l)",
}
"""Of each parameter of a row's distribution, for k components, d measurements and l levels."""


class LogOdds(Transform):
    """Several columns' probabilities, as the log odds of each level against its column's first."""

    name = "logodds"
    ndim_supp = 1

    def __init__(self, prior: Hyperprior) -> None:
        columns = prior.level_columns
        self.firsts, self.same_column = (
            prior.level_starts[columns],
            1.0 * (columns[:, None] == columns),
        )
        self.free = np.flatnonzero(self.firsts != np.arange(len(columns)))

    def forward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return pt.log(value[..., self.free] / value[..., self.firsts[self.free]])

    def backward(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        odds = pt.exp(value @ np.eye(len(self.firsts))[self.free])
        return odds / (odds @ self.same_column)

    def log_jac_det(self, value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return pt.log(self.backward(value)).sum(axis=-1)


def level_probabilities(prior: Hyperprior, guess: Array) -> TensorVariable:
    """Declare `probabilities`: for each component and each categorical column, a symmetric Dirichlet."""
    transform, alpha = LogOdds(prior), prior.pseudocount
    constant = sum(
        lgamma(size * alpha) - size * lgamma(alpha) for size in np.diff(prior.level_starts)
    )

    def draw(guess: TensorVariable, size: TensorVariable) -> TensorVariable:
        gammas = pm.Gamma.dist(alpha + pt.zeros_like(guess), 1.0)
        return gammas / (gammas @ transform.same_column)

    return pm.CustomDist(
        "probabilities",
        guess,
        dist=draw,
        logp=lambda value, guess: constant + (alpha - 1) * pt.log(value).sum(axis=-1),
        support_point=start_at_last,
        signature="(l)->(l)",
        class_name="Dirichlets",
        default_transform=transform,
        dims=("component", "level"),
    )


def observe_coded_rows(
    table: Table, coding: Coding, parameters: Mapping[str, TensorVariable]
) -> None:
    """Add the table to the open model as `x`, in the user's units, with labels as their codes."""
    model, values = pm.modelcontext(None), table.values
    dims = "row", "feature" if coding.is_plain else "table_column"
    model.add_coord("row", length=len(values))
    model.add_coord(dims[1], table.columns)
    pm.CustomDist(
        "x",
        *parameters.values(),
        pm.Data("present", 1.0 - np.isnan(values), dims=dims),
        dist=partial(_draw_rows, coding, list(parameters)),
        logp=partial(_log_density, coding, list(parameters)),
        signature=",".join([*(CORE_SHAPES[name] for name in parameters), "(c)->(c)"]),
        class_name="CodedMixture",
        observed=pm.Data("x_data", np.nan_to_num(values), dims=dims),
        dims=dims,
    )


def _log_density(
    coding: Coding, names: Sequence[str], value: TensorVariable, *inputs: TensorVariable
) -> TensorVariable:
    """Return the log density of each row's present cells, with its component summed out: (rows,)."""
    parameters, present = dict(zip(names, inputs, strict=False)), inputs[-1]
    by_component, jacobian = pt.log(parameters["weights"])[None], 0.0
    cells, is_measured = [], []
    for j, column in enumerate(coding.columns):
        cell, is_present = value[:, j], present[:, j]
        is_other = is_present
        if column.atoms:
            is_atom = pt.eq(cell[:, None], np.array(column.atoms)) * is_present[:, None]
            is_other = is_present - is_atom.sum(axis=1)
            is_level = pt.concatenate([is_atom, is_other[:, None]], axis=1)[:, : column.level_count]
            by_component += is_level @ pt.log(parameters["probabilities"][:, coding.levels_of(j)]).T
            jacobian -= is_atom.sum(axis=1) * np.log(column.step)
        if column.power:
            cell = pt.switch(cell > 0, cell, column.least)
            jacobian += is_other * column.power.log_slope(cell, pt)
            cell = column.power.forward(cell, pt)
        if column.is_measured:
            cells.append(cell)
            is_measured.append(is_other)
    if cells:
        kind = StudentTComponent if "df" in parameters else NormalComponent
        component = kind(tuple(map(str, coding.measured)))
        by_component += component.log_density_graph(
            parameters, pt.stack(cells, 1), pt.stack(is_measured, 1)
        )
    return pt.logsumexp(by_component, axis=-1) + jacobian


def _draw_rows(coding: Coding, names: Sequence[str], *inputs: TensorVariable) -> TensorVariable:
    """Draw whole rows, as many as the mask of present cells has."""
    parameters, present = dict(zip(names, inputs, strict=False)), inputs[len(names)]
    labels = pm.Categorical.dist(parameters["weights"], shape=present.shape[:1])
    columns = {}
    if coding.measured:
        means, covariances = parameters["means"][labels], parameters["covariances"][labels]
        if "df" in parameters:
            cells = pm.MvStudentT.dist(parameters["df"], mu=means, scale=covariances)
        else:
            cells = pm.MvNormal.dist(means, covariances)
        columns = {j: cells[:, place] for place, j in enumerate(coding.measured)}
    for j, column in enumerate(coding.columns):
        if column.power:
            columns[j] = column.power.backward(columns[j], pt)
        if column.atoms:
            levels = pm.Categorical.dist(
                parameters["probabilities"][labels][:, coding.levels_of(j)]
            )
            atoms = pt.as_tensor([*column.atoms, 0.0])[levels]
            columns[j] = pt.switch(levels < len(column.atoms), atoms, columns.get(j, 0.0))
    return pt.stack([columns[j] for j in range(len(coding.columns))], axis=1)
