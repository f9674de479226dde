"""The shares of several categories, bound to a column of labels."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmodels.catalogue.conjugate.outcomes import Outcomes, new_rows
from bayesmodels.catalogue.conjugate.problem import PairProblem
from bayesmodels.catalogue.conjugate.shares import MOST_EXACT_TRIALS, beta_binomial
from bayesmodels.catalogue.dirichlet_categorical.pairs import (
    DirichletCategorical,
    OrderedReference,
    broken,
)
from bayesmodels.catalogue.dirichlet_categorical.reading import coded, comparable, read_labels
from bayesmodels.core.arrays import Array, Draws
from bayesmodels.core.records import record
from bayesmodels.core.unheld import is_held
from bayesmodels.data.labels import with_levels
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.problem import Observed, Predictive

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable


@record()
class CategoricalProblem(PairProblem):
    """The data's values are positions in `categories`. The prior is a Dirichlet or "reference"."""

    categories: tuple[Any, ...]
    name = "dirichlet_categorical"

    @property
    def flat(self) -> DirichletCategorical:
        return DirichletCategorical(np.ones(len(self.categories)))

    @property
    def belief(self) -> DirichletCategorical:
        if self.prior == "reference":
            return OrderedReference(self.flat.eta / 2)
        return DirichletCategorical(self.prior.array("a", (len(self.categories),), "p"))

    @property
    def coords(self) -> dict[str, Sequence[Any]]:
        return {"category": self.categories}

    @cached_property
    def observed(self) -> Observed:
        data, values = self.data, self.data.values[:, None]
        if is_held(codes := values):  # otherwise its fingerprint is of the comparable numbers
            values = comparable(self.categories, codes.astype(int))[codes.astype(int)]
        return Observed(values, data.index, (data.name,), True, modelled=codes)

    def prior_variable(self) -> "TensorVariable":
        import pymc as pm

        from bayesmodels.symbolic.inputs import as_input

        if self.prior == "reference":
            return _reference_shares(as_input(self.belief.mean))
        return pm.Dirichlet("p", as_input(self.belief.eta), dims="category")

    def predict(
        self,
        posterior: DirichletCategorical | None,
        draws: Draws,
        rows: Any = None,
        trials: Any = None,
    ) -> Predictive:
        """How many of each row's trials fall in each category."""
        new = new_rows(rows, trials, "trials")
        sizes, width = new.sizes.astype(np.int64), len(self.categories)

        def marginals(rows: slice) -> Mixture:
            cells, count = np.repeat(sizes[rows], width), len(sizes[rows])
            if posterior is not None and cells.max() <= 1:
                return Mixture("binom", (cells, np.tile(posterior.mean, count)))
            if type(posterior) is DirichletCategorical and cells.max() <= MOST_EXACT_TRIALS:
                own = np.tile(posterior.eta, count)
                return beta_binomial(cells, own, posterior.eta.sum() - own)
            return Mixture("binom", (cells, np.tile(draws["p"], count)))

        def simulate(rng: np.random.Generator) -> Array:
            return rng.multinomial(sizes, draws["p"][:, None])

        columns = tuple(map(str, self.categories))
        return Predictive(new.index, columns, marginals, simulate, vector=True)

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        shape = len(self.categories), len(self.data.values)
        return np.array([rng.choice(*shape, p=shares) for shares in draws["p"]])

    def read(self, y: Any, counts: Any = None) -> Outcomes:
        column, counts = read_labels(y, counts, self.categories)
        return coded(with_levels(column, self.categories), counts)


def _reference_shares(centre: Any) -> Any:
    """`p` under the ordered reference prior. `centre` is its mean."""
    import pymc as pm

    return pm.CustomDist(
        "p",
        centre,
        logp=_reference_logp,
        random=_reference_random,
        support_point=_reference_centre,
        signature="(k)->(k)",
        default_transform=pm.distributions.transforms.simplex,
        dims="category",
    )


def _reference_logp(value: Any, centre: Any) -> Any:
    import pytensor.tensor as pt

    left = pt.cumsum(value[..., ::-1], axis=-1)[..., 1:-1]
    logs = pt.log(value).sum(axis=-1) + pt.log(left).sum(axis=-1)
    return -logs / 2 - (value.shape[-1] - 1) * np.log(np.pi)


def _reference_random(centre: Array, rng: np.random.Generator, size: Any) -> Array:
    batch = () if size is None else tuple(size)
    return broken(rng.beta(0.5, 0.5, (*batch, centre.shape[-1] - 1)))


def _reference_centre(rv: Any, size: Any, centre: Any) -> Any:
    return centre
