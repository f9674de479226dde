"""A state-space model as a PyMC model, with its states integrated out by the kernel."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from bayesmodels.core.arrays import Array, Point
from bayesmodels.core.records import field_values
from bayesmodels.engines.declared.parameters import Parameter
from bayesmodels.engines.declared.pymc_variables import add_derived, pymc_variable
from bayesmodels.errors import Refusal
from bayesmodels.families.series.assembly import assemble
from bayesmodels.families.series.averaging import StateSpace
from bayesmodels.families.series.batches import BatchedSystem
from bayesmodels.families.series.layout import BREAKS, SystemLayout
from bayesmodels.families.series.likelihood import log_likelihood
from bayesmodels.families.series.spherical import Spherical
from bayesmodels.families.series.states import simulate
from bayesmodels.problem import Observed
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.kernel import apply_kernel
from bayesmodels.symbolic.priors import variable


def build(
    state_space: StateSpace, observed: Observed, mode: Point, rivals: tuple[str, ...] = ()
) -> pm.Model:
    """Build the model. `mode`, a rough value of each unknown, sets only its sampling coordinates.

    The three sds named in `rivals` become one variable, so that they can share their coordinates.
    """
    layout = state_space.layout
    coords = {dim: list(labels) for dim, labels in layout.coords.items()}
    series = len(observed.columns)
    with pm.Model(coords=coords, model=None) as model:
        model.add_coord("row", length=len(observed))
        if series > 1:
            model.add_coord("feature", observed.columns)
        unknowns = {unknown.name: unknown for unknown in layout.unknowns}
        values = {
            n: pymc_variable(unknown, mode[n]) for n, unknown in unknowns.items() if n not in rivals
        }
        values |= _joined([unknowns[name] for name in rivals], mode) if rivals else {}
        add_derived(layout.derived, values)
        axes = ("row", "feature") if series > 1 else ("row",)
        # PyMC would impute a NaN. The zeros in their place are never read.
        cells = np.nan_to_num(observed.values if series > 1 else observed.values[:, 0])
        y = pm.Data("y_data", cells, dims=axes)
        core = "(n,p)" if series > 1 else "(n)"
        pm.CustomDist(
            "y",
            pt.concatenate([part.ravel() for part in _parameters(layout, values)]),
            pt.zeros_like(y),  # gives the draws their shape
            logp=partial(_logp, state_space),
            random=partial(_random, state_space, series),
            signature=f"(k),{core}->{core}",
            observed=y,
            dims=axes,
        )
    return model


def summed_log_likelihood(model: pm.Model, state_space: StateSpace) -> pt.TensorVariable:
    """Return the model's log likelihood as one call of the kernel, on data already laid out for it."""
    if (layout := state_space.layout).breaks:
        raise Refusal(
            "With breaks the likelihood comes from a particle filter, and has no gradient.",
            instead=["importance", "metropolis"],
        )
    values = {unknown.name: model[unknown.name] for unknown in layout.unknowns}
    inputs = as_input(state_space.data), as_input(layout.sizes, "int64")
    total = apply_kernel(log_likelihood, _parameters(layout, values), *inputs)
    return total + as_input(state_space.log_jacobian.sum())


class BreaksLikelihood(Op):
    """The particle filter's estimate of the log likelihood, as an operation with no gradient.

    Its noise changes with the parameters, so samplers average it out.
    """

    def __init__(self, layout: SystemLayout) -> None:
        self.batch = BatchedSystem(layout)

    def make_node(self, parameters: pt.TensorVariable, data: pt.TensorVariable) -> Apply:
        return Apply(self, [pt.as_tensor(parameters), pt.as_tensor(data)], [pt.dscalar()])

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list[Array]]) -> None:
        from bayesmodels.families.series.breaks import BreakFilter

        parameters, data = inputs
        learned = parameters[None, : len(self.batch.layout.learned_places)]
        terms = BreakFilter(self.batch, data).run(learned, parameters[None, -len(BREAKS) :]).terms
        outputs[0][0] = np.asarray(np.nan_to_num(terms.sum(), nan=-np.inf, neginf=-np.inf))


def _parameters(
    layout: SystemLayout, values: Mapping[str, pt.TensorVariable]
) -> list[pt.TensorVariable]:
    """Return the pieces of the kernels' vector: learned entries, constants, and any `BREAKS`."""
    entries = [entry.values(values, pt) for entry in layout.entries]
    breaks = [values[name] for name in BREAKS] if layout.breaks else []
    return [*entries, as_input(layout.constants), *breaks]


def _seen_times(state_space: StateSpace) -> Array:
    return np.flatnonzero(~np.isnan(state_space.data[:, : state_space.series]).all(axis=1))


def _logp(
    state_space: StateSpace,
    value: pt.TensorVariable,
    parameters: pt.TensorVariable,
    _: pt.TensorVariable,
) -> pt.TensorVariable:
    """Return the log density of the observed rows, `value`, once they are put back among their gaps."""
    layout = state_space.layout
    cells = (_seen_times(state_space), slice(state_space.series))
    # Zero times the data is NaN at each missing cell, and zero elsewhere.
    gaps = as_input(0 * state_space.data[cells])
    value = pt.log(value) if layout.log else value
    rows = value[:, None] if value.ndim == 1 else value.reshape(gaps.shape)
    filled = as_input(state_space.data)[cells].set(rows + gaps)
    sizes = as_input(layout.sizes, "int64")
    if layout.breaks:
        total = BreaksLikelihood(layout)(parameters, filled)
    else:
        total = apply_kernel(log_likelihood, [parameters], filled, sizes)
    return total - value.sum() if layout.log else total


def _random(
    state_space: StateSpace,
    series: int,
    parameters: Array,
    like: Array,
    rng: np.random.Generator,
    size: tuple[int, ...] | None = None,
) -> Array:
    """Simulate the observed rows at each vector of `parameters`. `like` has the shape of one data set."""
    batch = parameters.shape[:-1] if size is None else tuple(size)
    rows = np.broadcast_to(parameters, (*batch, parameters.shape[-1])).reshape(
        -1, parameters.shape[-1]
    )
    layout = state_space.layout
    times = _seen_times(state_space)
    simulated = []
    for row in rows:
        inputs = state_space.data[:, state_space.series :]
        if layout.breaks:
            row, break_parameters = (
                row[: -len(BREAKS)],
                dict(zip(BREAKS, row[-len(BREAKS) :], strict=True)),
            )
            inputs = np.column_stack([inputs, np.zeros((len(inputs), 2))])
            inputs[times, -2:] = state_space.break_filter.future(
                break_parameters, len(times), rng
            ).T
        simulated.append(simulate(assemble(row.copy(), layout.sizes), inputs, rng)[1][times])
    with np.errstate(over="ignore"):  # a vague prior on the log scale reaches that far
        values = state_space.in_units(np.array(simulated))
    if series < state_space.series:  # one series, spread over the shifts of its clock
        values = values[:, ~np.isnan(state_space.data[times, : state_space.series])]
    return values.reshape(*batch, *like.shape[-1 - int(series > 1) :])


def _joined(sds: list[Parameter], mode: Point) -> dict[str, pt.TensorVariable]:
    """Declare three sds with priors of one family as a single variable, in spherical coordinates."""
    names, family = [sd.name for sd in sds], type(sds[0].prior)
    prior = family(*zip(*(field_values(sd.prior).values() for sd in sds), strict=True))
    # The variance of a change in y counts the level's noise once, and the others twice.
    units = [np.sqrt(2) if name == "sigma_level" else 1.0 for name in names]
    sphere = Spherical(np.array([mode[name] for name in names]), np.array(units))
    joint = variable(" or ".join(names), prior, (3,), positive=True, default_transform=sphere)
    return {name: pm.Deterministic(name, joint[i]) for i, name in enumerate(names)}
