"""Saving and restoring a mixture's problem."""

from typing import Any

import numpy as np

from bayesmodels import priors
from bayesmodels.core import limits
from bayesmodels.data.tables.table import Table
from bayesmodels.families.mixtures.gmm.coding import MOST_LEVELS, Coding, ColumnCoding
from bayesmodels.families.mixtures.gmm.prior import (
    COMPONENTS,
    COVARIANCES,
    MOST_CONCENTRATION,
    MixturePrior,
)
from bayesmodels.families.mixtures.gmm.problem import MixtureProblem
from bayesmodels.families.mixtures.gmm.result import MixtureFit
from bayesmodels.files.data import Cells, restore_table, store_table
from bayesmodels.files.document import Part, read, require, translated
from bayesmodels.files.entries import Entry, register


class SavedColumnCoding(Part):
    """A saved `ColumnCoding`."""

    atoms: tuple[float, ...]
    is_measured: bool
    step: float
    transform: str
    least: float


class StoredMixtureOptions(Part):
    """The options of `gmm.fit` as they are saved, with one value each."""

    k: int
    concentration: float
    covariance: str = "full"
    components: str = "normal"
    columns: list[SavedColumnCoding] = []
    """How each column is coded. With none, all are plain measurements."""


def store(problem: MixtureProblem) -> tuple[StoredMixtureOptions, Cells, MixturePrior]:
    """Return the options, the data and the prior that a file holds."""
    columns = [
        translated(column, SavedColumnCoding, SavedColumnCoding)
        for column in problem.coding.columns
    ]
    options = StoredMixtureOptions(
        problem.k, problem.concentration, problem.covariance, problem.components, columns
    )
    return options, store_table(problem.data), problem.prior


def restore(options: Any, data: Any, prior: Any) -> MixtureProblem:
    """Rebuild the problem from a file's options, data and prior, none of which is trusted."""
    options = read(options, StoredMixtureOptions)
    table = restore_table(read(data, Cells), limits.MIXTURE_COLUMNS)
    k = limits.whole_number("k", options.k, 1, limits.COMPONENTS)
    require(0 < options.concentration < MOST_CONCENTRATION, "the concentration is above zero")
    coding = _restore_coding(options.columns, table)
    if d := len(coding.measured):
        known = isinstance(prior, priors.NormalInverseWishart | priors.LearnedNormalInverseWishart)
        require(known and prior.array("nu", ()) > d - 1, "the prior is proper")
    else:
        require(isinstance(prior, priors.Dirichlet), "the prior is of levels")
    kind = options.covariance, options.components
    require(kind[0] in COVARIANCES and kind[1] in COMPONENTS, "the kind of component is known")
    problem = MixtureProblem(table, coding, k, prior, options.concentration, *kind)
    _ = problem.hyperprior  # which checks the prior's shapes
    return problem


def _restore_coding(saved: list[SavedColumnCoding], table: Table) -> Coding:
    """Rebuild the coding of the columns, and check that it can code the table."""
    columns = [translated(column, ColumnCoding, SavedColumnCoding) for column in saved]
    coding = Coding(tuple(columns or [ColumnCoding()] * len(table.columns)))
    for name, column in zip(table.columns, coding.columns, strict=True):
        require(np.isfinite([*column.atoms, column.step, column.least]).all(), "a coding is finite")
        require(
            column.step > 0 and np.all(np.diff(column.atoms) > 0), "a column's atoms are in order"
        )
        require(column.is_measured or column.atoms, "a column has levels or measurements")
        require(not column.transform or (column.power and column.least > 0), "a transform is known")
        if name in table.levels:
            require(column == ColumnCoding.of_labels(len(table.levels[name])), "labels are levels")
    require(coding.level_starts[-1] <= MOST_LEVELS, "the levels are few")
    coding.check(table)
    return coding


register(Entry("gmm", (MixtureProblem,), MixtureFit, store, restore))
