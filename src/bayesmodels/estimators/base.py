"""What the estimators share: scikit-learn checks the input, and the catalogue gets it with names."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from bayesmodels.core.arrays import Array


class Estimator(BaseEstimator):
    method: Any
    draws: int | None
    random_state: Any

    @property
    def _sampling(self) -> dict[str, Any]:
        options = {"method": self.method, "draws": self.draws, "random_seed": self.random_state}
        return options | {"progressbar": False}

    def _checked(self, X: Any, *y: Any, **options: Any) -> Any:
        gaps = self.__sklearn_tags__().input_tags.allow_nan
        finite = "allow-nan" if gaps else True
        return validate_data(self, X, *y, dtype=np.float64, ensure_all_finite=finite, **options)

    def _named(self, values: Array) -> pd.DataFrame:
        default = [f"x{j}" for j in range(values.shape[1])]
        return pd.DataFrame(values, columns=getattr(self, "feature_names_in_", default))

    def _new_rows(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self, "fit_")
        return self._named(self._checked(X, reset=False))
