"""A user's own PyMC model, as a problem."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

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
from bayesmodels.results.layout import Part, as_rows

if TYPE_CHECKING:
    import pymc as pm

MOST_SIMULATED_CELLS = 2**25
JOINT_NOTE = (
    "The values of {} are one joint observation. This is a whole new one under the fitted parameters, "
    "which neither follows the data nor continues them."
)


@dataclass(frozen=True, eq=False)
class Change:
    """The data live inside the model, so other data are given as a change to those."""

    rows: Array | None = None
    new: Any = None
    append: bool = False

    def subset(self, rows: Array) -> "Change":
        return Change(rows)

    def followed_by(self, other: "Change") -> "Change":
        return replace(other, append=True)


@dataclass(frozen=True, eq=False)
class CustomProblem(Problem):
    described: Description
    whole: Observed
    parts: tuple[Part, ...]
    log_correction: float
    digest: float
    """The log density at the starting point, by which a model that is given again is known."""
    rows: Array | None = None
    """The rows that it sees, if not all."""
    source: bytes | None = field(default=None, metadata={"saved": False}, repr=False)
    """The pickled model, which the user's later changes cannot reach. It is never written to a file."""

    data, prior = Change(), None
    block_cells = 2**25  # every call costs a pass over all rows, so blocks are large

    @classmethod
    def of(cls, model: Any, vouched: bool = False) -> "CustomProblem":
        import pymc as pm

        from bayesmodels.catalogue.custom import copying, graphs, lowering, reading
        from bayesmodels.symbolic.quiet import quiet

        if not isinstance(model, pm.Model):
            raise DataError(
                f"This takes a pm.Model, not a {type(model).__name__}. For data, choose a model "
                "from the catalogue, as in linear.fit(...) or gmm.fit(...)."
            )
        with quiet():
            copying.refuse_confused_operations(model)
            model = lowering.on_plain_tensors(model)
            description, log_correction = reading.describe(model, vouched)
            whole, parts = reading.read_observed(model)
            digest, source = graphs.digest(model), copying.pickled(model)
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

    def with_model(self, model: Any) -> Self:
        """After loading: the problem with its model again, if that is the one it was fitted to."""
        other = CustomProblem.of(model)
        same = dict(other.description.variables) == dict(self.description.variables)
        ours, theirs = (x[~np.isnan(x)] for x in (self.whole.values, other.whole.values))
        same = same and np.array_equal(ours, theirs)
        if not (same and np.isclose(other.digest, self.digest, rtol=1e-7, equal_nan=True)):
            raise StorageError(
                "This is not the model that was fitted: its variables, data or density differ."
            )
        if other.parts != self.parts:  # a file may hold a series with gaps as separate rows
            return replace(self, source=other.source, whole=other.whole, parts=other.parts)
        return replace(self, source=other.source)

    @property
    def density(self) -> Density:
        return Density(self._sampler_model)

    def _sampler_model(self) -> "pm.Model":
        from bayesmodels.catalogue.custom.graphs import prepared

        dropped = None if self.rows is None else ~np.isin(np.arange(len(self.whole)), self.rows)
        return prepared(self.build(), self.description.variables, self.log_correction, dropped)

    def log_likelihood(self, draws: Draws, rows: Rows) -> Array:
        which = rows if self.rows is None else self.rows[rows]
        result = np.empty((count_draws(draws), len(self.observed.values[rows])))
        for i in range(len(result)):
            result[i] = self._terms(draws, i)[which]
        return result

    def optimum(self, objective: Objective, rng: np.random.Generator) -> Optimum | None:
        from bayesmodels.catalogue.custom.likelihood import maximum_likelihood

        if objective != "mle":
            return None
        return maximum_likelihood(self.build(), Target(self, int(rng.integers(2**62))), rng)

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        return as_rows(self.parts, self.simulate(draws, rng))

    def simulate(
        self, draws: Draws, rng: np.random.Generator, new: Any = None, variable: str | None = None
    ) -> dict[str, Array]:
        """Draws of each observed variable, with these new values in the model's `pm.Data`."""
        from bayesmodels.catalogue.custom import graphs, new_data

        if not self.parts:
            raise MethodError("The model has no observed variable to predict.")
        model = self.build()
        if new is None:
            return graphs.simulate(model, draws, rng, resized=False)
        wanted = [
            rv
            for rv in model.observed_RVs
            if variable in (None, rv.name, rv.name.removesuffix("_observed"))
        ]
        new_data.substitute(model, new_data.read(model, new), wanted, scored=False)
        with new_data.explained():
            return graphs.simulate(model, draws, rng, resized=True)

    def predictive(self, draws: Draws, new: Any = None, variable: str | None = None) -> Predictive:
        names = [part.name for part in self.parts]
        if variable is not None and variable not in names:
            raise DataError(
                f"There is no observed variable {variable!r}. {suggest(variable, names)}"
            )
        parts = [part for part in self.parts if variable in (None, part.name)]
        joint = [part.name for part in parts if part.rows == 1 < part.width]
        self._refuse_to_ignore_data(joint)

        def simulate(rng: np.random.Generator, most: int) -> Array:
            return as_rows(parts, self.simulate(thin(draws, most), rng, new, variable))

        rng = np.random.default_rng(0)
        _, rows, width = simulate(rng, 1).shape
        most = max(200, MOST_SIMULATED_CELLS // (rows * width))
        if count_draws(draws) == 1:  # a point fit, whose noise needs many
            draws = {name: values.repeat(1000, axis=0) for name, values in draws.items()}
        fixed, alike = simulate(rng, most), len(parts) == len(self.parts)
        columns = self.whole.columns if alike else tuple(f"{variable}[{i}]" for i in range(width))
        return Predictive(
            self.whole.index if new is None and alike else _index(new, pd.RangeIndex(rows)),
            columns if width > 1 or alike else (str(variable),),
            lambda block: Empirical(fixed[:, block].reshape(len(fixed), -1)),
            lambda rng: simulate(rng, count_draws(draws))[..., slice(None) if width > 1 else 0],
            vector=width > 1,
            note=JOINT_NOTE.format(listing(joint)) if joint else "",
        )

    def read(self, new: Any) -> Change:
        return Change(new=new)

    def with_data(self, data: Change) -> "CustomProblem":
        if data.rows is not None:
            return replace(self, rows=data.rows if self.rows is None else self.rows[data.rows])
        from bayesmodels.catalogue.custom import new_data

        model = self.build()
        values = new_data.read(model, data.new)
        new_data.require_observations(model, values)
        if not data.append:
            self._refuse_to_ignore_data([p.name for p in self.parts if p.rows == 1 < p.width])
            new_data.substitute(model, values, model.observed_RVs, scored=True)
        with new_data.explained():
            if data.append:
                new_data.append(model, values)
            found = CustomProblem.of(model, vouched=not self.description.unchecked_prior)
        index = found.whole.index if data.append else _index(data.new, found.whole.index)
        return replace(found, whole=replace(found.whole, index=index))

    def _refuse_to_ignore_data(self, joint: Sequence[str]) -> None:
        """Refuse to predict one of these joint observations if it is a Gaussian process.

        Its function is integrated out, so the model's own draws of it are from the prior. The noise
        is inside the same covariance, so the function cannot be conditioned on the data here.
        """
        from bayesmodels.catalogue.custom.reading import gaussian_vectors

        if joint and (processes := sorted(gaussian_vectors(self.build()).intersection(joint))):
            raise MethodError(
                f"The values of {listing(processes)} are one draw of a multivariate distribution, as "
                "in gp.Marginal, so a prediction from the parameters alone would ignore the data. "
                "Add gp.conditional to the model, and use pm.sample_posterior_predictive(fit.idata)."
            )

    @cached_property
    def _terms(self) -> Any:
        from bayesmodels.catalogue.custom.likelihood import RowLikelihood

        return RowLikelihood(self.build())


def _index(new: Any, otherwise: pd.Index) -> pd.Index:
    """A data frame's own labels, if it has a row for each row of the answer."""
    return new.index if isinstance(new, pd.DataFrame) and len(new) == len(otherwise) else otherwise
