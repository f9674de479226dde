"""The density of a model's continuous unknowns, with its few discrete unknowns summed out.

A *state* is one value of all the discrete unknowns. With x the continuous ones,

    p(x, data) = sum over states of p(x, state, data),    p(state | x, data) ∝ p(x, state, data),

and the gradient of the first's log is the mean of the states' gradients under the second.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from math import prod

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from bayesmodels.core.arrays import Array, Draws, log_sum_exp
from bayesmodels.errors import Refusal
from bayesmodels.symbolic.compiling import interpreted
from bayesmodels.symbolic.density import CompiledDensity
from bayesmodels.symbolic.forward import initial_point

MOST_STATES = 2000
"""Each state costs a call of the compiled density, and an evidence takes thousands of sums."""
STATE_CELLS = 1500
"""Such a call costs as much as reading so many numbers of the data."""


def discrete_states(model: pm.Model) -> Array | None:
    """List every value that the discrete unknowns can take together, as (states, their cells).

    Return None if there are too many, or if a range is unbounded or moves with a continuous unknown.
    """
    start, states = initial_point(model), [list[Array]()]
    earlier: dict[TensorVariable, TensorVariable] = {}
    for rv in (rv for rv in model.free_RVs if not rv.dtype.startswith("float")):
        if (ends := _ends(rv, model)) is None:
            return None
        ends = clone_replace([pt.as_tensor(end) for end in ends], earlier)
        if set(ancestors(ends)) & set(model.basic_RVs):
            return None
        ends_given, shape = interpreted(list(earlier.values()), ends), start[rv.name].shape
        longer: list[list[Array]] = []
        for state in states:  # a range may depend on an earlier unknown, as a second change's does
            lows, highs = (np.broadcast_to(end, shape).ravel() for end in ends_given(*state))
            ranges = [range(int(low), int(high) + 1) for low, high in zip(lows, highs, strict=True)]
            if len(longer) + prod(map(len, ranges)) > MOST_STATES:
                return None
            longer += [[*state, np.array(v, rv.dtype).reshape(shape)] for v in product(*ranges)]
        states, earlier[rv] = longer, rv.type()
    if not states:
        return None
    return np.array([np.concatenate([value.ravel() for value in state]) for state in states], float)


def _ends(rv: TensorVariable, model: pm.Model) -> tuple[object, object] | None:
    """Return the least and the greatest value of a discrete variable, if its kind has them."""
    op = rv.owner.op
    if isinstance(op, pm.Bernoulli):
        return 0, 1
    if isinstance(op, pm.Binomial | pm.BetaBinomial):
        return 0, op.dist_params(rv.owner)[0]
    if isinstance(op, pm.DiscreteUniform):
        return tuple(op.dist_params(rv.owner))
    if isinstance(op, pm.Categorical):  # its chances may be unknown, but their number is not
        inputs = {free: free.type() for free in model.free_RVs}
        count = clone_replace([op.dist_params(rv.owner)[0].shape[-1]], inputs)
        return 0, interpreted(list(inputs.values()), count)(*initial_point(model).values())[0] - 1
    return None


class SummedDensity(CompiledDensity):
    """A `CompiledDensity` whose points hold only the continuous unknowns, if there are any."""

    def __init__(self, model: pm.Model, states: Array) -> None:
        self.model, self.joint, self.state_count = model, CompiledDensity(model), len(states)
        continuous = [rv.name for rv in model.free_RVs if rv.dtype.startswith("float")]
        self.shapes = {name: self.joint.shapes[name] for name in continuous}
        self._is_continuous, self._states = np.isin(self.joint.owners, continuous), states
        self.initial = self.joint.initial[self._is_continuous]
        self.size = len(self.initial)

    def function(self, objective: str = "posterior") -> Callable[[Array], tuple[float, Array]]:
        if objective == "mle":
            raise Refusal(
                "Maximum likelihood, BIC and AIC need continuous unknowns, and some are discrete. "
                "Use evidence() or loo().",
                instead=["map"],
            )
        joint = self.joint.function(objective)

        def evaluate(x: Array) -> tuple[float, Array]:
            values, gradients = map(np.array, zip(*map(joint, self._in_each_state(x)), strict=True))
            if (top := values.max()) == -np.inf:
                return -np.inf, np.zeros(len(x))
            weights = np.exp(values - top)
            gradient = (weights @ gradients)[self._is_continuous] / weights.sum()
            return float(top + np.log(weights.sum())), gradient

        return evaluate

    def given_each_state(self) -> list[Callable[[Array], tuple[float, Array]]]:
        """Return log p(x, state, data) for each state, as a function of x with its gradient."""
        joint = self.joint.function()

        def evaluate(state: Array, x: Array) -> tuple[float, Array]:
            point = np.empty(self.joint.size)
            point[self._is_continuous], point[~self._is_continuous] = x, state
            value, gradient = joint(point)
            return value, gradient[self._is_continuous]

        return [partial(evaluate, state) for state in self._states]

    def parts(self, x: Array) -> Array:
        by_state = np.array([self.joint.parts(point) for point in self._in_each_state(x)])
        prior, likelihood, jacobian = np.where(np.isnan(by_state), -np.inf, by_state).T
        sums = log_sum_exp(
            np.array([prior, prior + jacobian, prior + jacobian + likelihood]), axis=1
        )
        if sums[1] == -np.inf:
            return np.full(3, -np.inf)
        return np.array([sums[0], sums[2] - sums[1], sums[1] - sums[0]])

    @property
    def data_cells(self) -> int:
        return self.state_count * (STATE_CELLS + self.joint.data_cells)

    def constrain(self, points: Array, rng: np.random.Generator | None = None) -> dict[str, Array]:
        """Draw each point's state from its conditional or, without `rng`, take the most probable."""
        joint, complete = self.joint.function(), np.empty((len(points), self.joint.size))
        for i, x in enumerate(points):
            if i == 0 or not np.array_equal(x, points[i - 1]):
                candidates = self._in_each_state(x)
                log_weights = np.array([joint(point)[0] for point in candidates])
            # The largest of log weights plus Gumbel noise is a draw in proportion to the weights.
            noise = rng.gumbel(size=self.state_count) if rng else 0.0
            complete[i] = candidates[np.argmax(log_weights + noise)]
        return self.joint.constrain(complete)

    def unconstrain(self, draws: Draws) -> Array:
        return self.joint.unconstrain(draws)[:, self._is_continuous]

    def prior_points(self, count: int, rng: np.random.Generator) -> Array:
        return self.joint.prior_points(count, rng)[:, self._is_continuous]

    def _in_each_state(self, x: Array) -> Array:
        """Complete a point with each state in turn. Shape (states, size of the joint density)."""
        points = np.empty((self.state_count, self.joint.size))
        points[:, self._is_continuous], points[:, ~self._is_continuous] = x, self._states
        return points
