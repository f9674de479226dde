"""scikit-learn estimators for regression and classification."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets

from bayesmodels.catalogue import glm
from bayesmodels.core.arrays import Array
from bayesmodels.data.tables.labels import as_labels
from bayesmodels.errors import DataError
from bayesmodels.estimators.base import Estimator


class SupervisedEstimator(Estimator):
    """The base of estimators that may have an intercept.

    A pipeline often makes a constant column, which would duplicate the intercept. So if there is an
    intercept, each constant column is shifted to zero.
    """

    fit_intercept: bool

    def _fitted_rows(self, X: Array) -> pd.DataFrame:
        is_shifted = (np.ptp(X, axis=0) == 0) & bool(self.fit_intercept)
        self._origin = np.where(is_shifted, X[0], 0.0)
        return self._named(X - self._origin)

    def _new_rows(self, X: Any) -> pd.DataFrame:
        return super()._new_rows(X) - self._origin


class Regressor(RegressorMixin, SupervisedEstimator):
    """A regression of numbers, by `glm.fit`. The whole `Fit` is `fit_`.

    Parameters
    ----------
    family
        As in `glm.fit`, such as "student_t", "poisson" or "gamma". The default is `linear.fit`.
    prior, method, draws
        As in `glm.fit`.
    fit_intercept
        Whether the model has one.
    random_state
        A seed.

    Attributes
    ----------
    coef_, intercept_
        Posterior means, on the scale of the link.

    Examples
    --------
    >>> from bayesmodels.estimators import Regressor
    >>> model = Regressor(random_state=0).fit([[1], [2], [3], [4]], [2.01, 3.99, 6.0, 8.0])
    >>> model.predict([[5]]).round(1).tolist()
    [10.0]
    """

    def __init__(
        self,
        family: str = "normal",
        *,
        prior: Any = None,
        fit_intercept: bool = True,
        method: Any = "auto",
        draws: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.family, self.prior, self.fit_intercept = family, prior, fit_intercept
        self.method, self.draws, self.random_state = method, draws, random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from rows of numbers, and a response for each."""
        if self.family in ("bernoulli", "ordinal", "categorical"):
            raise DataError(f"family={self.family!r} is for classes. Use Classifier.")
        name = _name_of(y)
        X, y = self._checked(X, y, y_numeric=True, ensure_min_samples=2)
        options = {"family": self.family, "prior": self.prior} | self._sampling
        self.fit_ = glm.fit(
            self._fitted_rows(X), pd.Series(y, name=name), self.fit_intercept, **options
        )
        coef = self.fit_.point()["coef"]
        self.coef_ = coef[int(self.fit_intercept) :]
        self.intercept_ = float(coef[0] - self.coef_ @ self._origin) if self.fit_intercept else 0.0
        return self

    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Return the predictive mean and, if asked, its sd, which includes the noise."""
        rows = self._new_rows(X)
        prediction = self.fit_.predict(rows)
        return (prediction.mean, prediction.sd) if return_std else prediction.mean


class Classifier(ClassifierMixin, SupervisedEstimator):
    """Logistic regression of two classes or more, by `glm.fit`. The whole `Fit` is `fit_`.

    Parameters
    ----------
    prior, method, draws
        As in `glm.fit`.
    fit_intercept
        Whether the model has one.
    random_state
        A seed.

    Attributes
    ----------
    classes_
        The labels, sorted. In `fit_`, the first is the one that the others are measured against.
    coef_, intercept_
        Posterior means. With two classes, one row: the log odds of the second. With more, a row
        for each class, of which the first is zero.

    Examples
    --------
    >>> from bayesmodels.estimators import Classifier
    >>> model = Classifier(random_state=0).fit([[1], [2], [3], [4], [5], [6]], list("aababb"))
    >>> model.predict([[0], [7]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        *,
        prior: Any = None,
        fit_intercept: bool = True,
        method: Any = "auto",
        draws: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.prior, self.fit_intercept = prior, fit_intercept
        self.method, self.draws, self.random_state = method, draws, random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from rows of numbers, and a class for each."""
        name = _name_of(y)
        X, y = self._checked(X, y)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise DataError("y has only one class, and a classifier needs at least two.")
        classes = self.classes_.tolist()
        if as_labels(pd.Series(classes, dtype="category")).hasnans:
            classes = list(range(len(classes)))  # the catalogue would take a blank for missing
        labels = pd.Series(pd.Categorical.from_codes(codes, classes), name=name)
        options = {"success": classes[1]} if len(classes) == 2 else {"family": "categorical"}
        options |= {"prior": self.prior} | self._sampling
        self.fit_ = glm.fit(self._fitted_rows(X), labels, self.fit_intercept, **options)
        coef = np.reshape(self.fit_.point()["coef"], (len(classes) - 1, -1))
        # Add a row of zeros for the baseline of several classes, and a column if no intercept.
        coef = np.pad(coef, ((int(len(classes) > 2), 0), (int(not self.fit_intercept), 0)))
        self.intercept_, self.coef_ = coef[:, 0] - coef[:, 1:] @ self._origin, coef[:, 1:]
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return the posterior mean probability of each of `classes_`. Shape (rows, classes)."""
        rows = self._new_rows(X)
        probabilities = self.fit_.expected(rows).mean
        return (
            np.column_stack([1 - probabilities, probabilities])
            if probabilities.ndim == 1
            else probabilities
        )

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


def _name_of(y: object) -> Hashable:
    return y.name if isinstance(y, pd.Series) and y.name is not None else "y"
