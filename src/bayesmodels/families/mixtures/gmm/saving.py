"""Saving and restoring a mixture's problem."""

from typing import Any

from bayesmodels import priors
from bayesmodels.core import limits
from bayesmodels.families.mixtures.gmm.prior import (
    COMPONENTS,
    COVARIANCES,
    MOST_CONCENTRATION,
    MixturePrior,
)
from bayesmodels.families.mixtures.gmm.problem import MixtureProblem
from bayesmodels.families.mixtures.gmm.result import MixtureFit
from bayesmodels.files.data import Cells, restore_table, store_table
from bayesmodels.files.document import Part, read, require
from bayesmodels.files.entries import Entry, register


class StoredMixtureOptions(Part):
    """The options of `gmm.fit` as they are saved, with one value each."""

    k: int
    concentration: float
    covariance: str = "full"
    components: str = "normal"


def store(problem: MixtureProblem) -> tuple[StoredMixtureOptions, Cells, MixturePrior]:
    """Return the options, the data and the prior that a file holds."""
    options = StoredMixtureOptions(
        problem.k, problem.concentration, problem.covariance, problem.components
    )
    return options, store_table(problem.data), problem.prior


def restore(options: Any, data: Any, prior: Any) -> MixtureProblem:
    """Rebuild the problem from a file's options, data and prior, none of which is trusted."""
    options = read(options, StoredMixtureOptions)
    table = restore_table(read(data, Cells), limits.MIXTURE_COLUMNS)
    k = limits.whole_number("k", options.k, 1, limits.COMPONENTS)
    require(0 < options.concentration < MOST_CONCENTRATION, "the concentration is above zero")
    known = isinstance(prior, priors.NormalInverseWishart | priors.LearnedNormalInverseWishart)
    require(known and prior.array("nu", ()) > len(table.columns) - 1, "the prior is proper")
    kind = options.covariance, options.components
    require(kind[0] in COVARIANCES and kind[1] in COMPONENTS, "the kind of component is known")
    problem = MixtureProblem(table, k, prior, options.concentration, *kind)
    _ = problem.hyperprior  # which checks the prior's shapes
    return problem


register(Entry("gmm", (MixtureProblem,), MixtureFit, store, restore))
