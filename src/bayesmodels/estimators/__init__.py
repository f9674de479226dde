"""The catalogue as scikit-learn estimators. They need the extra `bayesmodels[sklearn]`."""

from bayesmodels.estimators.supervised import Classifier, Regressor
from bayesmodels.estimators.unsupervised import Factors, Mixture

__all__ = ["Classifier", "Factors", "Mixture", "Regressor"]
