"""How many kinds of wine are there?

The data are the UCI wine measurements (Forina and others), which scikit-learn ships. The wines come
from three cultivars, but the model is not told so.
"""

import pandas as pd
from sklearn.datasets import load_wine

from bayesmodels import gmm

wine = load_wine(as_frame=True)
fit = gmm.fit(wine.data, random_seed=1)
print(fit.comparison.verdict, end="\n\n")
print(pd.crosstab(wine.target.rename("cultivar"), fit.labels()), end="\n\n")
print("Wrote", fit.comparison.to_html("report.html"))
