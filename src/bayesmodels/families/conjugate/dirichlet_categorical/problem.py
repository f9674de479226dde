"""The shares of several categories, bound to a column of labels."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.core.arrays import Array, Draws
from bayesmodels.core.records import record
from bayesmodels.core.unheld import is_held
from bayesmodels.data.tables.labels import with_levels
from bayesmodels.families.conjugate.dirichlet_categorical.pairs import (
    DirichletCategorical,
    OrderedReference,
    break_stick,
)
from bayesmodels.families.conjugate.dirichlet_categorical.reading import (
    comparable_codes,
    one_row_per_case,
    read_labels,
)
from bayesmodels.families.conjugate.outcomes import Outcomes
from bayesmodels.families.conjugate.problem import PairProblem
from bayesmodels.families.conjugate.reading import rows_to_predict
from bayesmodels.families.conjugate.shares import MOST_EXACT_TRIALS, beta_binomial
from bayesmodels.numerics.marginals import Mixture
from bayesmodels.problem import Observed, Predictive

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable


@record()
class CategoricalProblem(PairProblem):
    """The model of the share of each category. The data's values are positions in `categories`.

    The prior is a `priors.Dirichlet`, or the word "reference".
    """

    categories: tuple[Hashable, ...]
    name = "dirichlet_categorical"

    @property
    def flat(self) -> DirichletCategorical:
        return DirichletCategorical(np.ones(len(self.categories)))

    @property
    def conjugate_prior(self) -> DirichletCategorical:
        if self.prior == "reference":
            return OrderedReference(self.flat.eta / 2)
        return DirichletCategorical(self.prior.array("a", (len(self.categories),), "p"))

    @property
    def coords(self) -> dict[str, Sequence[Hashable]]:
        return {"category": self.categories}

    @cached_property
    def observed(self) -> Observed:
        data, values = self.data, self.data.values[:, None]
        if is_held(codes := values):  # streamed rows were given comparable codes as they were read
            values = comparable_codes(self.categories, codes.astype(int))[codes.astype(int)]
        return Observed(values, data.index, (data.name,), True, modelled=codes)

    def prior_variable(self) -> "TensorVariable":
        import pymc as pm

        from bayesmodels.symbolic.inputs import as_input

        if self.prior == "reference":
            return _reference_shares(as_input(self.conjugate_prior.mean))
        return pm.Dirichlet("p", as_input(self.conjugate_prior.eta), dims="category")

    def predict(
        self,
        posterior: DirichletCategorical | None,
        draws: Draws,
        rows: int | None = None,
        trials: object = None,
    ) -> Predictive:
        """Predict how many of each new row's trials fall in each category.

        Each count's marginal is exact for a single trial, or under a Dirichlet posterior. Otherwise
        it is a mixture of binomials over the draws.
        """
        new = rows_to_predict(rows, trials, "trials")
        sizes, width = new.sizes.astype(np.int64), len(self.categories)

        def marginals(rows: slice) -> Mixture:
            cell_trials, count = np.repeat(sizes[rows], width), len(sizes[rows])
            if posterior is not None and cell_trials.max() <= 1:
                return Mixture("binom", (cell_trials, np.tile(posterior.mean, count)))
            if type(posterior) is DirichletCategorical and cell_trials.max() <= MOST_EXACT_TRIALS:
                alpha = np.tile(posterior.eta, count)
                return beta_binomial(cell_trials, alpha, posterior.eta.sum() - alpha)
            return Mixture("binom", (cell_trials, np.tile(draws["p"], count)))

        def simulate(rng: np.random.Generator) -> Array:
            return rng.multinomial(sizes, draws["p"][:, None])

        columns = tuple(map(str, self.categories))
        return Predictive(new.index, columns, marginals, simulate, vector=True)

    def replicate(self, draws: Draws, rng: np.random.Generator) -> Array:
        shape = len(self.categories), len(self.data.values)
        return np.array([rng.choice(*shape, p=shares) for shares in draws["p"]])

    def read(self, y: object, counts: object = None) -> Outcomes:
        column, repeats = read_labels(y, counts, self.categories)
        return one_row_per_case(with_levels(column, self.categories), repeats)


def _reference_shares(centre: "TensorVariable") -> "TensorVariable":
    """Add `p` to the PyMC model, under the ordered reference prior. `centre` is the prior's mean."""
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


def _reference_logp(value: "TensorVariable", centre: "TensorVariable") -> "TensorVariable":
    """Return the log of pi^-(k - 1) / sqrt(prod of the shares x prod of their inner tail sums)."""
    import pytensor.tensor as pt

    tail_sums = pt.cumsum(value[..., ::-1], axis=-1)[..., 1:-1]
    logs = pt.log(value).sum(axis=-1) + pt.log(tail_sums).sum(axis=-1)
    return -logs / 2 - (value.shape[-1] - 1) * np.log(np.pi)


def _reference_random(centre: Array, rng: np.random.Generator, size: Sequence[int] | None) -> Array:
    batch = () if size is None else tuple(size)
    return break_stick(rng.beta(0.5, 0.5, (*batch, centre.shape[-1] - 1)))


def _reference_centre(
    rv: "TensorVariable", size: "TensorVariable", centre: "TensorVariable"
) -> "TensorVariable":
    return centre
