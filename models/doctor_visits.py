"""Do people see a doctor less often when they pay part of the bill?

Data: a sample of the RAND Health Insurance Experiment, as statsmodels ships it.
"""

import numpy as np
from statsmodels.datasets import randhie

import bayesmodels as bm
from bayesmodels import glm

people = randhie.load_pandas().data.sample(1500, random_state=0)
people["pays"] = ((people.lncoins > 0) | (people.idp > 0)).astype(int)

fits = {
    family: glm.fit("mdvis ~ pays + disea + physlm", people, family=family, random_seed=1)
    for family in ("poisson", "negative_binomial")
}
print(bm.compare(fits).bayes_factor("negative_binomial", "poisson"))
for family, fit in fits.items():
    low, high = np.exp(fit.interval("coef").loc["coef[pays]"])
    print(f"{family}: paying multiplies the rate of visits by {low:.2f} to {high:.2f} (95%).")
