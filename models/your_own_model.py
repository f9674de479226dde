"""A model from outside the package: are the lengths of strikes exponential, or Weibull?

A `Problem` needs five members. With them it gets every engine, score, plot and report, and can be
saved. The data are strikes in US manufacturing (Kennan 1985), which statsmodels ships.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
from scipy import stats
from statsmodels.datasets import strikes

import bayesmodels as bm
from bayesmodels import extend

type Draws = dict[str, np.ndarray]


@extend.record("weibull")  # a frozen dataclass, saved under this tag
class Weibull:
    table: extend.Table
    typical: float

    @property
    def description(self) -> extend.Description:
        return extend.Description(
            name="Weibull",
            equation="y ~ Weibull(shape, scale)",
            variables={"shape": (), "scale": ()},
            n_parameters=2,
            prior={
                "shape": bm.priors.LogNormal(0, 1),
                "scale": bm.priors.LogNormal(np.log(self.typical), 2),
            },
        )

    @property
    def observed(self) -> extend.Observed:
        return extend.Observed(self.table.values, self.table.index, self.table.columns)

    def build(self) -> pm.Model:
        with pm.Model() as model:
            shape, scale = (
                pm.LogNormal("shape", 0, 1),
                pm.LogNormal("scale", np.log(self.typical), 2),
            )
            pm.Weibull("y", shape, scale, observed=pm.Data("y_data", self.table.values[:, 0]))
        return model

    def log_likelihood(self, draws: Draws, rows: Any) -> np.ndarray:
        return stats.weibull_min.logpdf(self.table.values[rows, 0], *_arguments(draws))

    def predictive(self, draws: Draws) -> extend.Predictive:
        def given(draws: Draws, rows: slice) -> extend.Mixture:
            return extend.Mixture("weibull_min", _arguments(draws, len(self.table.values[rows])))

        return extend.independent_rows(self.table.index, self.table.columns[0], given, draws)

    def subset(self, rows: np.ndarray) -> "Weibull":
        """Optional. It allows k-fold cross-validation, and refits for LOO."""
        return replace(self, table=self.table.take(rows))


def _arguments(draws: Draws, rows: int = 1) -> tuple[np.ndarray, ...]:
    return draws["shape"][:, None], np.zeros(rows), draws["scale"][:, None]


days = strikes.load_pandas().data["duration"]
weibull = bm.fit(Weibull(extend.read_table(days), typical=30.0), random_seed=1)
print(bm.load(weibull.save("weibull.nc")))
print(bm.compare({"Weibull": weibull, "exponential": bm.gamma_exponential.fit(days)}).verdict)
