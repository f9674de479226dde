"""One-line Bayesian models on PyMC, compared by evidence, LOO and WAIC.

>>> from bayesmodels import gmm
>>> fit = gmm.fit(x)
>>> fit.comparison.to_html("report.html")
"""

import lazy_loader

# The public names are listed in __init__.pyi, and each is imported on first use.
_public_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in __all__ if name != "estimators"]  # which needs scikit-learn


def __getattr__(name: str) -> object:
    if name == "__version__":  # reading the package's metadata is slow, so it waits until asked for
        from importlib.metadata import version

        return version(__name__)
    return _public_name(name)
