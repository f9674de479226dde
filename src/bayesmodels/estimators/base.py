"""The base of the estimators: scikit-learn checks the input, which then gets column names."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from bayesmodels.core.arrays import Array


class Estimator(BaseEstimator):
    """What the estimators share. Each has `method`, `draws` and `random_state` as parameters."""

    method: Any
    draws: int | None
    random_state: Any

    @property
    def _sampling(self) -> dict[str, Any]:
        """The estimator's parameters as the sampling options of a catalogue entry."""
        options = {"method": self.method, "draws": self.draws, "random_seed": self.random_state}
        return options | {"progressbar": False}

    def _checked(self, X: Any, *y: Any, **options: Any) -> Any:
        """Validate X, and y if it is given, by scikit-learn's rules."""
        allows_gaps = self.__sklearn_tags__().input_tags.allow_nan
        finite = "allow-nan" if allows_gaps else True
        return validate_data(self, X, *y, dtype=np.float64, ensure_all_finite=finite, **options)

    def _named(self, values: Array) -> pd.DataFrame:
        """Give an array the fitted feature names, or x0, x1, ... if there were none."""
        default = [f"x{j}" for j in range(values.shape[1])]
        return pd.DataFrame(values, columns=getattr(self, "feature_names_in_", default))

    def _new_rows(self, X: Any) -> pd.DataFrame:
        """Validate rows to predict against the fitted features, and name their columns."""
        check_is_fitted(self, "fit_")
        return self._named(self._checked(X, reset=False))
