"""A user's own PyMC model, as a problem."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, Draws, Rows, count_draws, thin
from bayesmodels.engines.target import Target
from bayesmodels.errors import DataError, MethodError, StorageError, listing, suggest
from bayesmodels.numerics.marginals import Empirical
from bayesmodels.problem import (
    Density,
    Description,
    Objective,
    Observed,
    Optimum,
    Predictive,
    Problem,
)
from bayesmodels.results.layout import ObservedVariable, as_rows

if TYPE_CHECKING:
    import pymc as pm

MOST_SIMULATED_CELLS = 2**25
"""A prediction is summarised from simulated draws x cells. This many take 256 MB."""
JOINT_NOTE = (
    "The values of {} are one joint observation. This is a whole new one under the fitted parameters, "
    "which neither follows the data nor continues them."
)
FEWEST_SIMULATIONS = 200
"""However many cells there are, fewer simulations would not place the ends of an interval."""
POINT_SIMULATIONS = 1000
"""A point fit has one draw, which is repeated so often to show the noise around it."""
DATA_TOLERANCE = 1e-14
"""Data that were computed, as by a log, may differ in their last digits on another processor."""
DIGEST_TOLERANCE = 1e-7
"""The same model's log density may differ by this share between machines and library versions."""


@dataclass(frozen=True, eq=False)
class DataChange:
    """The `data` of a `CustomProblem`. Its real data live inside the model, so this is a change to them."""

    rows: Array | None = None
    """The rows to keep, for a refit on some of them."""
    new: object = None
    """The user's mapping from the name of a `pm.Data` to its new values."""
    append: bool = False
    """Whether the new rows follow the fitted ones, or take their place."""

    def subset(self, rows: Array) -> "DataChange":
        return DataChange(rows)

    def followed_by(self, other: "DataChange") -> "DataChange":
        return replace(other, append=True)


@dataclass(frozen=True, eq=False)
class CustomProblem(Problem):
    """A copy of a user's `pm.Model`, with what has been read from it.

    A loaded fit has all but the model itself, and so can show its results and cannot compute new ones.
    """

    described: Description
    whole: Observed
    """All the model's observations, as rows."""
    parts: tuple[ObservedVariable, ...]
    """Where each observed variable lies among those rows."""
    log_correction: float
    """What to add to the log prior so that it integrates to one."""
    digest: float
    """The log density at a fixed point, by which the model is recognised when it is given again."""
    rows: Array | None = None
    """The rows whose likelihood counts, if not all."""
    source: bytes | None = field(default=None, metadata={"saved": False}, repr=False)
    """The pickled model, which the user's later changes cannot reach. It is never written to a file."""

    data = DataChange()
    prior = None
    block_cells = 2**25  # every call costs a pass over all rows, so blocks are large

    @classmethod
    def of(cls, model: object, vouched: bool = False) -> "CustomProblem":
        """Check, read and copy a model. If `vouched`, the user says that its prior is normalised."""
        import pymc as pm

        from bayesmodels.families.custom import copying, plain_tensors, reading
        from bayesmodels.symbolic.quiet import quiet

        if not isinstance(model, pm.Model):
            raise DataError(
                f"This takes a pm.Model, not a {type(model).__name__}. For data, choose a model "
                "from the catalogue, as in linear.fit(...) or gmm.fit(...)."
            )
        with quiet():
            copying.refuse_confused_operations(model)
            model = plain_tensors.on_plain_tensors(model)
            description, log_correction = reading.describe(model, vouched)
            whole, parts = reading.read_observed(model)
            digest, source = reading.digest(model), copying.pickled(model)
        return cls(description, whole, parts, log_correction, digest, source=source)

    @property
    def description(self) -> Description:
        return self.described

    @cached_property
    def observed(self) -> Observed:
        if self.rows is None:
            return self.whole
        values, index = self.whole.values[self.rows], self.whole.index[self.rows]
        return replace(self.whole, values=values, index=index, trials=None)

    def build(self) -> "pm.Model":
        import cloudpickle

        if self.source is None:
            raise MethodError(
                "This needs the PyMC model, which a file does not hold. Pass it again: "
                "bm.load(path, model=model)."
            )
        return cloudpickle.loads(self.source)

    def with_model(self, model: object) -> Self:
        """Give a loaded problem its model again, if that is the one that was fitted."""
        other = CustomProblem.of(model)
        same = dict(other.description.variables) == dict(self.description.variables)
        ours, theirs = (x[~np.isnan(x)] for x in (self.whole.values, other.whole.values))
        same = same and ours.shape == theirs.shape and np.allclose(ours, theirs, DATA_TOLERANCE, 0)
        if not (
            same and np.isclose(other.digest, self.digest, rtol=DIGEST_TOLERANCE, equal_nan=True)
        ):
            raise StorageError(
                "This is not the model that was fitted: its variables, data or density differ."
            )
        if other.parts != self.parts:  # a file may hold a series with gaps as separate rows
            return replace(self, source=other.source, whole=other.whole, parts=other.parts)
        return replace(self, source=other.source)

    @property
    def density(self) -> Density:
        return Density(self._sampler_model, is_users=True)

    def _sampler_model(self) -> "pm.Model":
        from bayesmodels.families.custom.sampler_model import prepare_for_engines

        dropped = None if self.rows is None else ~np.isin(np.arange(len(self.whole)), self.rows)
        return prepare_for_engines(
            self.build(), self.description.variables, self.log_correction, dropped
        )

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        which = rows if self.rows is None else self.rows[rows]
        result = np.empty((count_draws(draws), len(self.observed.values[rows])))
        for i in range(len(result)):
            result[i] = self._row_likelihood(draws, i)[which]
        return result

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum | None:
        from bayesmodels.families.custom.likelihood import maximum_likelihood

        if objective != "mle":
            return None
        return maximum_likelihood(self.build(), Target(self, int(rng.integers(2**62))), rng)

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        return as_rows(self.parts, self.simulate(draws, rng))

    def simulate(
        self,
        draws: Draws,
        rng: np.random.Generator,
        new: object = None,
        variable: str | None = None,
        means: bool = False,
    ) -> dict[str, Array]:
        """Simulate each observed variable, with any `new` values in the model's `pm.Data`.

        If only one `variable` is wanted, the new data need only suit that one. With `means`, it gives
        each variable's mean at each draw.
        """
        from bayesmodels.families.custom import new_data
        from bayesmodels.families.custom.simulation import simulate_observed

        if not self.parts:
            raise MethodError("The model has no observed variable to predict.")
        model = self.build()
        if new is None:
            return simulate_observed(model, draws, rng, resized=False, means=means)
        wanted = [
            rv
            for rv in model.observed_RVs
            if variable in (None, rv.name, rv.name.removesuffix("_observed"))
        ]
        new_data.substitute(model, new_data.read(model, new), wanted, scored=False)
        with new_data.explained():
            return simulate_observed(model, draws, rng, resized=True, means=means)

    def predictive(
        self, draws: Draws, new: object = None, variable: str | None = None, *, means: bool = False
    ) -> Predictive:
        """Predict one observed variable or all of them, or else their `means`, by simulation."""
        names = [part.name for part in self.parts]
        if variable is not None and variable not in names:
            raise DataError(
                f"There is no observed variable {variable!r}. {suggest(variable, names)}"
            )
        parts = [part for part in self.parts if variable in (None, part.name)]
        _refuse_gaussian_processes(self, parts)
        joint = _joint_observations(parts)

        def simulate(rng: np.random.Generator, most: int) -> Array:
            return as_rows(parts, self.simulate(thin(draws, most), rng, new, variable, means))

        rng = np.random.default_rng(0)  # so that the same prediction has the same summary
        _, rows, width = simulate(rng, 1).shape
        most = max(FEWEST_SIMULATIONS, MOST_SIMULATED_CELLS // (rows * width))
        if count_draws(draws) == 1 and not means:
            draws = {
                name: values.repeat(POINT_SIMULATIONS, axis=0) for name, values in draws.items()
            }
        simulated, has_all_variables = simulate(rng, most), len(parts) == len(self.parts)
        if means and not np.isfinite(simulated).all():
            raise MethodError(
                "At some of the posterior's draws the observations have no finite mean. Use the "
                "median of predict()."
            )
        note = JOINT_NOTE.format(listing(joint)) if joint else ""
        columns = (
            self.whole.columns
            if has_all_variables
            else tuple(f"{variable}[{i}]" for i in range(width))
        )
        return Predictive(
            self.whole.index
            if new is None and has_all_variables
            else _index_of(new, pd.RangeIndex(rows)),
            columns if width > 1 or has_all_variables else (str(variable),),
            lambda block: Empirical(simulated[:, block].reshape(len(simulated), -1)),
            lambda rng: simulate(rng, count_draws(draws))[..., slice(None) if width > 1 else 0],
            vector=width > 1,
            note="The mean, without noise." if means else note,
        )

    def read(self, new: object) -> DataChange:
        return DataChange(new=new)

    def with_data(self, data: DataChange) -> "CustomProblem":
        if data.rows is not None:
            return replace(self, rows=data.rows if self.rows is None else self.rows[data.rows])
        from bayesmodels.families.custom import new_data

        model = self.build()
        values = new_data.read(model, data.new)
        new_data.require_observations(model, values)
        if not data.append:
            _refuse_gaussian_processes(self, self.parts)
            new_data.substitute(model, values, model.observed_RVs, scored=True)
        with new_data.explained():
            if data.append:
                new_data.append(model, values)
            changed = CustomProblem.of(model, vouched=not self.description.unchecked_prior)
        index = changed.whole.index if data.append else _index_of(data.new, changed.whole.index)
        return replace(changed, whole=replace(changed.whole, index=index))

    @cached_property
    def _row_likelihood(self) -> Callable[[Draws, int], Array]:
        from bayesmodels.families.custom.likelihood import RowLikelihood

        return RowLikelihood(self.build())


def _index_of(new: object, otherwise: pd.Index) -> pd.Index:
    """Return a data frame's own labels, if it has a row for each row of the answer."""
    return new.index if isinstance(new, pd.DataFrame) and len(new) == len(otherwise) else otherwise


def _joint_observations(parts: Sequence[ObservedVariable]) -> list[str]:
    """Name the observed variables whose values are all one multivariate observation."""
    return [part.name for part in parts if part.rows == 1 < part.width]


def _refuse_gaussian_processes(problem: CustomProblem, parts: Sequence[ObservedVariable]) -> None:
    """Refuse to predict a joint observation that is a marginal Gaussian process.

    Its function is integrated out, so the model's own draws of it are from the prior. The noise is
    inside the same covariance, so the function cannot be conditioned on the data here.
    """
    from bayesmodels.families.custom.reading import gaussian_vectors

    joint = _joint_observations(parts)
    if joint and (processes := sorted(gaussian_vectors(problem.build()).intersection(joint))):
        raise MethodError(
            f"The values of {listing(processes)} are one draw of a multivariate distribution, as "
            "in gp.Marginal, so a prediction from the parameters alone would ignore the data. "
            "Add gp.conditional to the model, and use pm.sample_posterior_predictive(fit.idata)."
        )
