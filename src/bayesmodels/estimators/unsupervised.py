"""scikit-learn estimators for clusters and factors. Both accept missing values."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from bayesmodels.catalogue import factor, gmm
from bayesmodels.core.arrays import Array
from bayesmodels.estimators.base import Estimator


class DensityEstimator(Estimator):
    """The base of estimators that model the joint density of a row's values."""

    fit_: Any

    def score_samples(self, X: Any) -> Array:
        """Return each row's log density under the posterior predictive. Shape (rows,)."""
        rows = self._new_rows(X)
        # A row with no cells has probability one.
        return self.fit_.log_predictive(rows).reindex(range(len(rows)), fill_value=0.0).to_numpy()

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean of `score_samples`. Higher is better."""
        return float(self.score_samples(X).mean())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Mixture(DensityEstimator):
    """Clusters and their density, by `gmm.fit`. The whole `Fit` is `fit_`.

    Parameters
    ----------
    k
        The number of components, several to weigh, or None to find it.
    covariance, components, prior, method, draws
        As in `gmm.fit`.
    random_state
        A seed.

    Attributes
    ----------
    k_, labels_
        The number of components, and that of each fitted row.
    weights_, means_, covariances_
        Posterior means. If any column was transformed, taken as categories or left out, or has a
        heap, the last two are instead the moments of each cluster's rows, in the data's units.

    Examples
    --------
    >>> from bayesmodels.estimators import Mixture
    >>> Mixture(2, method="mle", random_state=0).fit_predict([[0], [1], [2], [10], [11], [12]])
    array([0, 0, 0, 1, 1, 1])
    """

    def __init__(
        self,
        k: Any = None,
        *,
        covariance: Any = "full",
        components: Any = None,
        prior: Any = None,
        method: Any = "auto",
        draws: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.k, self.covariance, self.components, self.prior = k, covariance, components, prior
        self.method, self.draws, self.random_state = method, draws, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from rows of numbers. `y` is ignored."""
        rows = self._named(self._checked(X, ensure_min_samples=2))
        options = {"covariance": self.covariance, "components": self.components} | self._sampling
        self.fit_ = gmm.fit(rows, self.k, self.prior, **options)
        self.k_, self.labels_, point = self.fit_.k, self.fit_.labels().to_numpy(), self.fit_.point()
        self.weights_, problem = point["weights"], self.fit_.problem
        if problem.coding.is_plain and not problem.table.left_out:
            self.means_, self.covariances_ = point["means"], point["covariances"]
        else:
            memberships = self.fit_.responsibilities().to_numpy()
            self.means_, self.covariances_ = _cluster_moments(np.asarray(rows, float), memberships)
        return self

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        """Learn from these rows, and give the most probable component of each."""
        return self.fit(X).labels_

    def predict_proba(self, X: Any) -> Array:
        """Return the posterior probability of each component. Shape (rows, components)."""
        rows = self._new_rows(X)
        return self.fit_.responsibilities(rows).to_numpy(copy=True)

    def predict(self, X: Any) -> Array:
        """Return the most probable component of each row."""
        return self.predict_proba(X).argmax(axis=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        return tags


def _cluster_moments(rows: Array, memberships: Array) -> tuple[Array, Array]:
    """Return each cluster's weighted means (k, columns) and covariances (k, columns, columns).

    `memberships` is (rows, k). Each figure uses the rows that have the cells which it needs.
    """
    is_present, cells = ~np.isnan(rows), np.nan_to_num(rows)
    weights = memberships.T + np.finfo(float).tiny  # so an empty cluster gets the whole table's
    means = weights @ cells / (weights @ is_present)
    covariances = []
    for mean, weight in zip(means, weights[..., None], strict=True):
        deviations = (cells - mean) * is_present
        pairs = (weight * is_present).T @ is_present
        covariances.append((weight * deviations).T @ deviations / np.where(pairs > 0, pairs, 1))
    return means, np.array(covariances)


class Factors(ClassNamePrefixFeaturesOutMixin, TransformerMixin, DensityEstimator):
    """Factor scores, by `factor.fit`. The whole `Fit` is `fit_`.

    Parameters
    ----------
    k
        The number of factors, several to weigh, or None to find it.
    rotation, prior, method, draws
        As in `factor.fit`.
    items
        As in `factor.fit`, but the default is "normal", which can score any number in a new row.
    random_state
        A seed.

    Attributes
    ----------
    k_
        The number of factors.
    components_, mean_, noise_variance_
        Posterior means, in the data's units. `components_` is factors by features. A column that
        follows from the others, and so is left out, has NaN.

    Examples
    --------
    >>> from bayesmodels.estimators import Factors
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(100, 1)) + 0.5 * rng.normal(size=(100, 4))
    >>> Factors(1, method="mle").fit_transform(x).shape
    (100, 1)
    """

    def __init__(
        self,
        k: Any = None,
        *,
        rotation: Any = "varimax",
        items: Any = "normal",
        prior: Any = None,
        method: Any = "auto",
        draws: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.k, self.rotation, self.items, self.prior = k, rotation, items, prior
        self.method, self.draws, self.random_state = method, draws, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from rows of numbers. `y` is ignored."""
        rows = self._named(self._checked(X, ensure_min_samples=2, ensure_min_features=2))
        options = {"items": self.items, "prior": self.prior} | self._sampling
        self.fit_ = factor.fit(rows, self.k, self.rotation, **options)
        point, self.k_ = self.fit_.point(), self.fit_.k
        self._n_features_out, kept = self.k_, list(self.fit_.problem.table.positions)
        self.components_ = np.full((self.k_, rows.shape[1]), np.nan)
        self.mean_, self.noise_variance_ = np.full((2, rows.shape[1]), np.nan)
        self.components_[:, kept] = point.get("loadings", np.empty((len(kept), 0))).T
        self.mean_[kept] = point["mean"]
        self.noise_variance_[kept] = np.mean(self.fit_.posterior.draws["noise_sd"] ** 2, axis=0)
        return self

    def transform(self, X: Any) -> Array:
        """Return the posterior mean of each row's factor scores. Shape (rows, factors)."""
        rows = self._new_rows(X)
        return self.fit_.transform(rows).to_numpy(copy=True)
