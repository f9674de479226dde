"""Putting new values in the `pm.Data` of a user's model, and refusing those that cannot serve.

A model may take statistics of its own rows, as in `x - x.mean()`. `hold_statistics` fixes those at
their fitted values before the data change, so that the draws keep their meaning.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import Array
from bayesmodels.data.tables.lazy import collected_together
from bayesmodels.errors import DataError, MethodError, listing, suggest
from bayesmodels.families.custom.labelled_data import in_model_order
from bayesmodels.families.custom.row_statistics import (
    hold_statistics,
    read_by_value,
    resized_dims,
    value_of,
)
from bayesmodels.symbolic.forward import initial_point
from bayesmodels.symbolic.quiet import quiet

SHAPE_ERRORS = (ValueError, IndexError, AssertionError)
"""What PyTensor raises when arrays do not fit together, or an index is out of range."""


def read(model: pm.Model, new: object) -> dict[str, Array]:
    """Check the new values of each `pm.Data`, and return them in that variable's type and order."""
    names = [variable.name for variable in model.data_vars]
    if not isinstance(new, Mapping | pd.DataFrame) or not names:
        raise DataError(
            "New data for your own model are a mapping from the name of a pm.Data to its "
            f"values. This model has {listing(names) or 'none: wrap its inputs in pm.Data'}."
        )
    if unknown := [name for name in new if name not in names]:
        name = unknown[0]
        raise DataError(f"The model has no pm.Data named {name!r}. {suggest(name, names)}")
    arranged = in_model_order(model, collected_together(**dict(new.items())))
    return {name: _cast(model, name, values) for name, values in arranged.items()}


def require_observations(model: pm.Model, values: Mapping[str, Array]) -> None:
    """Refuse new data that do not include new values of every observed variable."""
    for rv in model.observed_RVs:
        sources = set(ancestors([model.rvs_to_values[rv]]))
        if not any(model[name] in sources for name in values):
            raise DataError(
                f"This needs new observations of {rv.name!r}: hold them in a pm.Data, and pass it."
            )


def append(model: pm.Model, values: Mapping[str, Array]) -> None:
    """Add rows after the fitted ones, in the model itself."""
    _require_effect(model, values, model.observed_RVs, scored=True, priors=True)
    with quiet():
        hold_statistics(model, {name: v for name, v in values.items() if v.ndim})
    _set_data(model, {n: np.concatenate([model[n].get_value(), v]) for n, v in values.items()})


def substitute(
    model: pm.Model,
    values: Mapping[str, Array],
    variables: Collection[TensorVariable],
    scored: bool,
) -> None:
    """Put new rows in place of the fitted ones, if the posterior draws still apply to them.

    `variables` are the observed ones that are to be predicted or, if `scored`, given a density.
    """
    old = {name: model[name].get_value() for name in values}
    differing = {n: v for n, v in values.items() if not np.array_equal(v, old[n])}
    changed = {name: old[name] for name in differing if old[name].ndim}
    if tied := _tied_to_rows(model, changed):
        raise MethodError(
            f"The draws of {listing(tied)} belong to the fitted rows of {listing(changed)}, and "
            "say nothing of new ones. Add a variable for the new rows (for a Gaussian process, "
            "gp.conditional), and use pm.sample_posterior_predictive(fit.idata)."
        )
    _require_effect(model, differing, variables, scored)
    with quiet():
        ignores_later_rows = not changed or hold_statistics(
            model, {name: values[name] for name in changed}
        )
    if not ignores_later_rows:
        raise MethodError(
            f"The model computes each row of {listing(changed)} from the rows after it, as a rank "
            "or a softmax over rows does, so new rows would change what the draws mean. Compute "
            "that outside the model, and hold the result in a pm.Data."
        )
    _set_data(model, values)


def _require_effect(
    model: pm.Model,
    names: Collection[str],
    variables: Collection[TensorVariable],
    scored: bool,
    priors: bool = False,
) -> None:
    """Refuse new data that would be ignored, so that the fitted rows would pass for new ones.

    Data have an effect if the distributions of the observed `variables` read them. So do the
    observations themselves if they are `scored`, and data in priors if `priors` are refitted.
    """
    passed = {model[name] for name in names}
    observations = set(ancestors(model.rvs_to_values[rv] for rv in model.observed_RVs))
    in_likelihood = read_by_value(variables, model)
    parameters = [v for rv in model.free_RVs for v in rv.owner.inputs]
    in_prior = read_by_value([*parameters, *model.potentials], model)
    effective = set(in_likelihood)
    if scored:
        effective |= observations
    if priors:
        effective |= in_prior
    # New observations may go unread, but only beside other new data that do have an effect.
    unread = passed - effective - observations if passed & effective else passed
    # Unread data are harmless in a model that lacks that predictor. They are not if the likelihood
    # reads another array of their length, which may be a fixed copy of them.
    lengths = {len(v.get_value()) for v in unread if v.ndim}
    leaves = [v for v in in_likelihood - passed if isinstance(v, Constant | SharedVariable)]
    has_fixed_copy = any(lengths & set(np.shape(value_of(leaf))) for leaf in leaves)
    any_is_used = passed & (effective | set(ancestors(variables, model.free_RVs)))
    if unread and (has_fixed_copy or not any_is_used or unread & in_prior):
        raise DataError(
            f"The distribution of {listing(rv.name for rv in variables)} does not read "
            f"{listing(sorted(v.name for v in unread))}, given the unknowns, so new values "
            "would change nothing. Build the likelihood from the variable that pm.Data returns, "
            "not from the array."
        )


@contextmanager
def explained() -> Iterator[None]:
    """Turn PyTensor's errors about shapes, within this block, into one that names the cure."""
    try:
        yield
    except DataError:
        raise
    except SHAPE_ERRORS as error:
        raise DataError(
            f"The model cannot run on the new data: {str(error).splitlines()[0].strip(' .')}. Pass "
            "every pm.Data that has a value for each row, at one length, and only fitted groups. "
            "If the observed variable keeps its old length, declare it with dims= or shape=x.shape."
        ) from None


def _set_data(model: pm.Model, values: Mapping[str, Array]) -> None:
    """Put values in the model's `pm.Data`, and resize their dims to match."""
    for name, value in values.items():
        model[name].set_value(value)
        for dim, length in resized_dims(model, name, value).items():
            model.set_dim(dim, length, range(length))


def _tied_to_rows(model: pm.Model, data: Mapping[str, Array]) -> list[str]:
    """Name the free variables that would grow if these data had one more row."""
    sources = {model[name] for name in data}
    sources |= {model.dim_lengths.get(d) for n in data for d in model.named_vars_to_dims.get(n, ())}
    suspects = [rv.name for rv in model.free_RVs if sources & set(ancestors([rv]))]
    if not suspects:
        return []
    before = initial_point(model)
    _set_data(model, {name: np.concatenate([value, value[:1]]) for name, value in data.items()})
    try:
        after = initial_point(model)
    except SHAPE_ERRORS:  # a size was written as a number
        return suspects
    finally:
        _set_data(model, data)
    return [name for name in suspects if after[name].shape != before[name].shape]


def _cast(model: pm.Model, name: str, values: ArrayLike) -> Array:
    """Convert new values to the type of their `pm.Data`, and refuse any that this would corrupt."""
    variable = model[name]
    try:
        numbers = np.array(values, dtype=float, ndmin=min(variable.ndim, 1))
    except (TypeError, ValueError):
        raise DataError(f"The new values of {name!r} must be numbers.") from None
    if numbers.ndim != variable.ndim or not numbers.size or not np.isfinite(numbers).all():
        raise DataError(
            f"The new values of {name!r} must be finite, and in an array of {variable.ndim} "
            "dimensions, as the fitted ones are."
        )
    cast = numbers.astype(variable.dtype)
    if cast.dtype.kind != "f" and np.any(cast != numbers):
        raise DataError(
            f"The pm.Data {name!r} holds whole numbers, and the new values are not. To allow "
            "fractions, build it from values.astype(float)."
        )
    # pandas codes an unseen level as -1, which as an index would pick the last group.
    if np.any(cast < 0) and np.all(variable.get_value() >= 0) and _is_index(model, variable):
        raise DataError(f"{name!r} picks a group, and {cast.min()} is not a fitted one.")
    return cast


def _is_index(model: pm.Model, variable: TensorVariable) -> bool:
    """Tell whether the model uses this variable to index an array, as in effects[group]."""
    nodes = (ancestor.owner for ancestor in ancestors(model.basic_RVs) if ancestor.owner)
    return any(
        "Subtensor" in type(node.op).__name__ and variable in node.inputs[1:] for node in nodes
    )
