"""How does a household's spending on food bend with its income?

Data: 235 Belgian households, from Engel (1857), as statsmodels ships them.
"""

import numpy as np
from statsmodels.datasets import engel

from bayesmodels import curve

households = engel.load_pandas().data
income = np.log10(households.income).rename("log10 income")
share = (households.foodexp / households.income).rename("share spent on food")

fit = curve.fit(income, share, basis=["polynomial", "rbf", "spline"])
poor, rich = fit.predict(np.log10([500, 2000])).mean

print(fit.comparison.probabilities.nlargest(5))
print(f"The most probable curve is the {fit.name}.")
print(f"Food takes {poor:.0%} of an income of 500 francs, and {rich:.0%} of one of 2,000.")
fit.plot_stiffness().savefig("engel_curve.png")
fit.plot_evidence().savefig("engel_evidence.png")
