"""One-line Bayesian models on PyMC, compared by evidence, LOO and WAIC.

>>> from bayesmodels import gmm
>>> fit = gmm.fit(x)
>>> fit.comparison.to_html("report.html")
"""

import lazy_loader

# The public names are listed in __init__.pyi, and each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in __all__ if name != "estimators"]  # which needs scikit-learn
