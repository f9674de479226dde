"""Do blood tests predict the course of diabetes better than a bedside examination alone?

Data: 442 patients, from Efron, Hastie, Johnstone and Tibshirani (2004), as scikit-learn ships them.
"""

from sklearn.datasets import load_diabetes

import bayesmodels as bm
from bayesmodels import linear

patients = load_diabetes(as_frame=True, scaled=False).frame.rename(
    columns={"target": "progression"}
)
formulas = {
    "bedside": "progression ~ age + sex + bmi + bp",
    "with blood tests": "progression ~ .",
    "with blood tests, log scale": "log(progression) ~ .",
}
comparison = bm.compare({name: linear.fit(formula, patients) for name, formula in formulas.items()})

print(comparison.table[["log_evidence", "probability", "elpd_loo"]])
print(comparison.verdict)
print(comparison.fits[comparison.best].summary())
