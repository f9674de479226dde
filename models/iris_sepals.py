"""How closely do the length and width of Iris setosa's sepals go together?

A fifth of the widths are then hidden, to see how well the lengths fill them in.
"""

import numpy as np
from sklearn.datasets import load_iris

from bayesmodels import normal

flowers = load_iris(as_frame=True).frame
sepals = flowers.loc[flowers.target == 0, ["sepal length (cm)", "sepal width (cm)"]]

fit = normal.fit(sepals, random_seed=1)
cov = fit.draws["cov"]
correlation = cov[:, 0, 1] / np.sqrt(cov[:, 0, 0] * cov[:, 1, 1])
low, middle, high = np.quantile(correlation, [0.025, 0.5, 0.975])
print(fit.summary(), end="\n\n")
print(f"The correlation is {middle:.2f}, with a 95% interval of {low:.2f} to {high:.2f}.")
fit.plot().savefig("iris_sepals.png")

gappy = sepals.copy()
gappy.iloc[::5, 1] = np.nan
lower, upper = normal.fit(gappy, random_seed=1).impute().interval(0.9)
hidden = sepals.to_numpy()[::5, 1]
covered = np.sum((lower[::5, 1] <= hidden) & (hidden <= upper[::5, 1]))
print(f"{covered} of the {len(hidden)} hidden widths lie within their 90% intervals.")
