"""The predictive of whole rows, or of the cells that rows lack."""

import numpy as np

from bayesmodels.catalogue.pca.measurements import Measurements
from bayesmodels.catalogue.pca.rows import Conditional, Parameters, split_rows, tiles
from bayesmodels.core.arrays import Array
from bayesmodels.data.table import Table
from bayesmodels.numerics.marginals import Marginals, Mixture
from bayesmodels.numerics.partly_known import PartlyKnown
from bayesmodels.problem import Predictive


def predictive(parameters: Parameters, data: Measurements, table: Table) -> Predictive:
    """Each missing cell of `table`, given the rest of its row."""

    def marginals(rows: slice) -> Marginals:
        values = table.values[rows]
        partial = data.scaled(values[split_rows(values)[1]])
        mean, sd = np.empty((2, len(parameters), *partial.shape))
        for draws, some in tiles(parameters, np.arange(len(partial))):
            given = Conditional(parameters[draws], partial[some])
            mean[draws, some] = data.origin + data.scale * given.mean
            sd[draws, some] = data.scale * given.sd
        absent = np.isnan(partial)
        return PartlyKnown(values.ravel(), Mixture("norm", (mean[:, absent], sd[:, absent])))

    def simulate(rng: np.random.Generator) -> Array:
        found = np.tile(table.values, (len(parameters), 1, 1))
        for draws, some in tiles(parameters, split_rows(table.values)[1]):
            values = table.values[some]
            cells = Conditional(parameters[draws], data.scaled(values)).simulate(rng)
            found[draws, some] = np.where(
                np.isnan(values), data.origin + data.scale * cells, values
            )
        return found

    return Predictive(table.index, table.columns, marginals, simulate, vector=True)
