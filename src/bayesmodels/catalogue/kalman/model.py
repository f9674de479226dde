"""A state-space model as a PyMC model, with its states integrated out by the kernel."""

from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from bayesmodels.catalogue.kalman.averaging import Passes
from bayesmodels.catalogue.kalman.batches import Batch
from bayesmodels.catalogue.kalman.kernel import log_likelihood
from bayesmodels.catalogue.kalman.layout import BREAKS, Layout
from bayesmodels.catalogue.kalman.matrices import assemble
from bayesmodels.catalogue.kalman.spherical import Spherical
from bayesmodels.catalogue.kalman.states import simulate
from bayesmodels.core.arrays import Array, Point
from bayesmodels.core.records import field_values
from bayesmodels.engines.declared.parameters import Parameter
from bayesmodels.engines.declared.pymc_variables import add_derived, pymc_variable
from bayesmodels.errors import Refusal
from bayesmodels.problem import Observed
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.kernel import apply_kernel
from bayesmodels.symbolic.priors import variable


def build(
    passes: Passes, observed: Observed, mode: Point, rivals: tuple[str, ...] = ()
) -> pm.Model:
    """`mode`, a rough value of each unknown, sets only the coordinates in which it is sampled.

    The three sds in `rivals` become one variable, so that they can share their coordinates.
    """
    layout = passes.layout
    coords = {dim: list(labels) for dim, labels in layout.coords.items()}
    series = len(observed.columns)
    with pm.Model(coords=coords, model=None) as model:
        model.add_coord("row", length=len(observed))
        if series > 1:
            model.add_coord("feature", observed.columns)
        unknowns = {each.name: each for each in layout.unknowns}
        values = {
            n: pymc_variable(each, mode[n]) for n, each in unknowns.items() if n not in rivals
        }
        values |= _joined([unknowns[name] for name in rivals], mode) if rivals else {}
        add_derived(layout.derived, values)
        axes = ("row", "feature")[: 1 + (series > 1)]
        # PyMC would impute a NaN. The zeros in their place are never read.
        cells = np.nan_to_num(observed.values if series > 1 else observed.values[:, 0])
        y = pm.Data("y_data", cells, dims=axes)
        core = "(n,p)" if series > 1 else "(n)"
        pm.CustomDist(
            "y",
            pt.concatenate([part.ravel() for part in _parameters(layout, values)]),
            pt.zeros_like(y),  # gives the draws their shape
            logp=partial(_logp, passes),
            random=partial(_random, passes, series),
            signature=f"(k),{core}->{core}",
            observed=y,
            dims=axes,
        )
    return model


def summed_log_likelihood(model: pm.Model, passes: Passes) -> pt.TensorVariable:
    """The same kernel, on data that are already laid out for it."""
    if (layout := passes.layout).breaks:
        raise Refusal(
            "With breaks the likelihood comes from a particle filter, and has no gradient.",
            instead=["importance", "metropolis"],
        )
    values = {each.name: model[each.name] for each in layout.unknowns}
    inputs = as_input(passes.data), as_input(layout.sizes, "int64")
    total = apply_kernel(log_likelihood, _parameters(layout, values), *inputs)
    return total + as_input(passes.log_jacobian.sum())


class BreaksLikelihood(Op):
    """The particle filter's estimate. Its noise changes with the point, so samplers average it out."""

    def __init__(self, layout: Layout) -> None:
        self.batch = Batch(layout)

    def make_node(self, parameters: Any, data: Any) -> Any:
        return Apply(self, [pt.as_tensor(parameters), pt.as_tensor(data)], [pt.dscalar()])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        from bayesmodels.catalogue.kalman.breaks import Particles

        parameters, data = inputs
        learned = parameters[None, : len(self.batch.layout.sizes[4:])]
        terms = Particles(self.batch, data).run(learned, parameters[None, -len(BREAKS) :]).terms
        outputs[0][0] = np.asarray(np.nan_to_num(terms.sum(), nan=-np.inf, neginf=-np.inf))


def _parameters(layout: Layout, values: Any) -> list[Any]:
    entries = (each.values(values, pt) for each in layout.entries)
    return [*entries, as_input(layout.constants), *(values[n] for n in BREAKS * layout.breaks)]


def _seen_times(passes: Passes) -> Array:
    return np.flatnonzero(~np.isnan(passes.data[:, : passes.series]).all(axis=1))


def _logp(passes: Passes, value: Any, parameters: Any, _: Any) -> Any:
    layout, cells = passes.layout, (_seen_times(passes), slice(passes.series))
    gaps, value = as_input(0 * passes.data[cells]), pt.log(value) if layout.log else value
    rows = value[:, None] if value.ndim == 1 else value.reshape(gaps.shape)
    filled, sizes = as_input(passes.data)[cells].set(rows + gaps), as_input(layout.sizes, "int64")
    if layout.breaks:
        total = BreaksLikelihood(layout)(parameters, filled)
    else:
        total = apply_kernel(log_likelihood, [parameters], filled, sizes)
    return total - value.sum() if layout.log else total


def _random(
    passes: Passes, series: int, parameters: Array, like: Array, rng: Any = None, size: Any = None
) -> Array:
    batch = parameters.shape[:-1] if size is None else tuple(size)
    rows = np.broadcast_to(parameters, (*batch, parameters.shape[-1])).reshape(
        -1, parameters.shape[-1]
    )
    layout, times, made = passes.layout, _seen_times(passes), []
    for row in rows:
        inputs = passes.data[:, passes.series :]
        if layout.breaks:
            row, own = row[: -len(BREAKS)], dict(zip(BREAKS, row[-len(BREAKS) :], strict=True))
            inputs = np.column_stack([inputs, np.zeros((len(inputs), 2))])
            inputs[times, -2:] = passes.particles.future(own, len(times), rng).T
        made.append(simulate(assemble(row.copy(), layout.sizes), inputs, rng)[1][times])
    with np.errstate(over="ignore"):  # a vague prior on the log scale reaches that far
        found = passes.in_units(np.array(made))
    if series < passes.series:  # one series, spread over the shifts of its clock
        found = found[:, ~np.isnan(passes.data[times, : passes.series])]
    return found.reshape(*batch, *like.shape[-1 - int(series > 1) :])


def _joined(sds: list[Parameter], mode: Point) -> dict[str, Any]:
    names, family = [each.name for each in sds], type(sds[0].prior)
    prior = family(*zip(*(field_values(each.prior).values() for each in sds), strict=True))
    # The variance of a change in y counts the level's noise once, and the others twice.
    units = [np.sqrt(2) if name == "sigma_level" else 1.0 for name in names]
    sphere = Spherical(np.array([mode[name] for name in names]), np.array(units))
    whole = variable(" or ".join(names), prior, (3,), positive=True, default_transform=sphere)
    return {name: pm.Deterministic(name, whole[i]) for i, name in enumerate(names)}
