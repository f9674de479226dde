"""How many separate things do six blood tests measure?

The data are the blood serum measurements of 442 diabetes patients (Efron and others, 2004), which
scikit-learn ships. A tenth of the cells are hidden, to see how well the model fills them in.
"""

import numpy as np
from sklearn.datasets import load_diabetes

from bayesmodels import pca

tests = {
    "s1": "cholesterol",
    "s2": "LDL",
    "s3": "HDL",
    "s4": "cholesterol / HDL",
    "s5": "log triglycerides",
    "s6": "glucose",
}
blood = load_diabetes(as_frame=True, scaled=False).data[list(tests)].rename(columns=tests)
hidden = np.random.default_rng(1).random(blood.shape) < 0.1

fit = pca.fit(blood.mask(hidden), standardize=True, random_seed=1)
print(fit.comparison.verdict, end="\n\n")
print(fit.explained_variance().round(3), end="\n\n")

lower, upper = fit.impute().interval(0.9)
held = ((lower <= blood) & (blood <= upper)).to_numpy()[hidden]
print(f"The 90% intervals hold {held.mean():.0%} of the {len(held)} hidden cells.")

fit.plot().savefig("components.png")
print("Wrote components.png")
