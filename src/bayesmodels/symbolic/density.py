"""A PyMC model as one compiled function of one flat, unconstrained vector."""

from collections.abc import Callable, Mapping
from functools import cached_property, reduce
from math import isfinite
from operator import mul

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pymc.pytensorf import rewrite_pregrad
from pytensor.gradient import NullTypeGradError, disconnected_grad
from pytensor.graph.replace import clone_replace
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import Array, Draws, count_draws
from bayesmodels.errors import Refusal
from bayesmodels.numerics.numba_internals import cause_of
from bayesmodels.symbolic.compiling import Compiled, Variables, batched, compile_graph
from bayesmodels.symbolic.forward import initial_point, starting_values
from bayesmodels.symbolic.inputs import as_input
from bayesmodels.symbolic.quiet import quiet
from bayesmodels.symbolic.transforms import FittedTransform

# The weights of the log prior, the log likelihood and the log Jacobian of the transforms.
WEIGHTS = {
    "posterior": np.array([1.0, 1.0, 1.0]),
    "map": np.array([1.0, 1.0, 0.0]),
    "mle": np.array([0.0, 1.0, 0.0]),
}
_BAD_POINT = (np.linalg.LinAlgError, ZeroDivisionError, ValueError, AssertionError)
"""What compiled operations raise at a point outside the support, such as a singular matrix."""


class CompiledDensity:
    """The log density of a model's continuous unknowns, with every constant kept.

    A "point" is a vector of length `size` that joins the transformed free variables, whose
    `shapes` are in the model's order. `likelihood`, a graph in the model's variables, replaces
    its observed terms.
    """

    def __init__(self, model: pm.Model, likelihood: TensorVariable | None = None) -> None:
        self.model, self._likelihood = model, likelihood
        self._free = {rv.name: rv for rv in model.free_RVs}
        self._values = {name: model.rvs_to_values[rv] for name, rv in self._free.items()}
        start = initial_point(model, transformed=True)
        self.shapes = {name: value.shape for name, value in start.items()}
        initial = self.join({name: value[None] for name, value in start.items()})[0]
        self.initial = np.where(np.isfinite(initial), initial, 0.0)  # an ordered start may be tied
        self.size = len(self.initial)

    def function(self, objective: str = "posterior") -> Callable[[Array], tuple[float, Array]]:
        """Return the function from a point to (log density, gradient), for a key of `WEIGHTS`.

        Outside the support it gives minus infinity and a zero gradient, and raises nothing.
        """
        function, rest = self._compiled.function, (WEIGHTS[objective], *self._compiled.data)

        def evaluate(x: Array) -> tuple[float, Array]:
            try:
                value, gradient, _ = function(x, *rest)
            except _BAD_POINT:
                return -np.inf, np.zeros(len(x))
            except SystemError as error:
                raise cause_of(error) from None
            value = float(value)
            return (value, gradient) if isfinite(value) else (-np.inf, np.zeros(len(x)))

        return evaluate

    def values(self, points: Array) -> Array:
        """Return the unnormalised log posterior at (count, size) points. Shape (count,)."""
        evaluate = self.function()
        return np.array([evaluate(x)[0] for x in np.array(points, dtype=float, order="C")])

    def parts(self, x: Array) -> Array:
        """Return the log prior, log likelihood and log Jacobian at one point. Shape (3,)."""
        try:
            return self._compiled(np.array(x, dtype=float), WEIGHTS["posterior"])[2]
        except _BAD_POINT:
            return np.full(3, -np.inf)

    @property
    def data_cells(self) -> int:
        """How many numbers each evaluation reads: a guide to its cost."""
        return sum(value.size for value in self._compiled.data)

    @property
    def owners(self) -> Array:
        """The name of the variable that each coordinate belongs to."""
        return np.repeat(list(self.shapes), [int(np.prod(s)) for s in self.shapes.values()])

    def join(self, values: Mapping[str, Array]) -> Array:
        """Flatten draws of the transformed variables into points. Shape (draws, size)."""
        count = count_draws(values)
        return np.concatenate([values[n].reshape(count, -1) for n in self._free], 1, dtype=float)

    def split(self, points: Array) -> dict[str, Array]:
        """Cut (draws, size) points into draws of the transformed variables."""
        ends = np.cumsum([int(np.prod(shape)) for shape in self.shapes.values()])
        pieces = np.split(points, ends[:-1], axis=1)
        return {
            name: piece.reshape(len(points), *shape)
            for (name, shape), piece in zip(self.shapes.items(), pieces, strict=True)
        }

    def constrain(self, points: Array, rng: np.random.Generator | None = None) -> dict[str, Array]:
        """Turn (draws, size) points into draws of the free and deterministic variables.

        `rng` draws any variables that have been summed out.
        """
        return self._constrain(self.split(points))

    def unconstrain(self, draws: Draws) -> Array:
        """Turn draws of the free variables into points. Shape (draws, size)."""
        return self.join(self._unconstrain(draws))

    def prior_points(self, count: int, rng: np.random.Generator) -> Array:
        """Draw up to `count` finite points from the prior: none, if it cannot be drawn from."""
        try:
            draw = starting_values(self.model, True, "prior", rng)
            draws = [draw() for _ in range(count)]
        except (NotImplementedError, ValueError, TypeError):
            return np.empty((0, self.size))
        points = self.join({name: np.stack([d[name] for d in draws]) for name in self._free})
        return points[np.isfinite(points).all(axis=1)]

    @cached_property
    def _constrain(self) -> Callable[[Draws], dict[str, Array]]:
        named = [*self.model.free_RVs, *self.model.deterministics]
        with quiet():
            outputs = self.model.replace_rvs_by_values(named)
        return batched(self._values, dict(zip([v.name for v in named], outputs, strict=True)))

    @cached_property
    def _unconstrain(self) -> Callable[[Draws], dict[str, Array]]:
        with quiet():
            inputs = {name: rv.type() for name, rv in self._free.items()}
            outputs = [
                transform.forward(rv, *rv.owner.inputs) if transform else rv
                for rv in self._free.values()
                for transform in [self.model.rvs_to_transforms[rv]]
            ]
            outputs = clone_replace(outputs, {self._free[n]: v for n, v in inputs.items()})
        return batched(inputs, dict(zip(self._free, outputs, strict=True)))

    @cached_property
    def _compiled(self) -> Compiled:
        """The function from (point, weights) to the weighted total, its gradient and its three parts."""
        x, weights = pt.dvector("x"), pt.dvector("weights")
        with quiet():
            terms = _log_terms(self.model, self._likelihood, self.shapes, x)
            try:
                return compile_graph(
                    [x, weights], terms, (self.initial, WEIGHTS["posterior"]), _with_gradient
                )
            except (NullTypeGradError, NotImplementedError) as error:
                raise Refusal(
                    f"The model has no gradient ({error}).", instead=["metropolis"]
                ) from None


def _log_terms(
    model: pm.Model,
    summed: TensorVariable | None,
    shapes: Mapping[str, tuple[int, ...]],
    x: TensorVariable,
) -> list[TensorVariable]:
    """Return the log prior, the log likelihood and the log Jacobian, as graphs of the point `x`.

    `summed`, if given, is the log likelihood as a graph of the model's variables.
    """
    values, transforms = dict(model.rvs_to_values), dict(model.rvs_to_transforms)
    pieces, jacobians, offset = dict[TensorVariable, TensorVariable](), [], 0
    for rv in model.free_RVs:
        transform, fitted = transforms[rv], isinstance(transforms[rv], FittedTransform)
        # Lengths are inputs too, so one function serves a model at every size.
        shape = [
            as_input(length, "int64") if static is None or fitted else static
            for length, static in zip(shapes[rv.name], values[rv].type.shape, strict=True)
        ]
        size = reduce(mul, shape) if shape else 1
        piece = x[offset : offset + size].reshape(shape) if shape else x[offset]
        offset = offset + size
        if not rv.dtype.startswith(
            "float"
        ):  # it has no gradient, and `SummedDensity` asks for none
            piece = disconnected_grad(piece)
        if fitted:
            # It is applied here, and hidden from PyMC, so that its numbers can be inputs.
            lifted = transform.lifted()
            inputs = rv.owner.inputs[2:] if transform.reads_inputs else []  # after rng and size
            if inputs:
                inputs = replace_rvs_by_values(
                    inputs, rvs_to_values=values, rvs_to_transforms=transforms
                )
                inputs = clone_replace(inputs, pieces)
            jacobians.append(lifted.log_jac_det(piece, *inputs).sum())
            values[rv], transforms[rv], piece = rv.type(), None, lifted.backward(piece, *inputs)
        elif transform:
            jacobians.append(transform.log_jac_det(values[rv], *rv.owner.inputs).sum())
        pieces[values[rv]] = values[rv].type.filter_variable(piece.astype(values[rv].dtype))

    mapping = {"rvs_to_values": values, "rvs_to_transforms": transforms}

    def total(rvs: list[TensorVariable], graphs: list[TensorVariable]) -> TensorVariable:
        terms = transformed_conditional_logp(rvs, jacobian=False, **mapping) if rvs else []
        terms += replace_rvs_by_values(graphs, **mapping) if graphs else []
        return pt.cast(sum((term.sum() for term in terms), pt.zeros(())), "float64")

    prior = total(model.free_RVs, model.potentials)
    likelihood = total(model.observed_RVs, []) if summed is None else total([], [summed])
    return clone_replace([prior, likelihood, total([], jacobians)], pieces)


def _with_gradient(inputs: Variables, parts: Variables) -> Variables:
    """Return the weighted total of the parts, its gradient in the point, and the parts as a vector."""
    x, weights = inputs[:2]
    parts = rewrite_pregrad(list(parts))
    total = sum(weights[i] * part for i, part in enumerate(parts))
    return [total, pt.grad(total, x, disconnected_inputs="ignore"), pt.stack(parts)]
