"""A fit's costly answers, each computed on first use and kept."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesmodels.engines.optimum import find_optimum
from bayesmodels.errors import DataError, MethodError
from bayesmodels.problem import Evidence, Objective, Optimum
from bayesmodels.scores import criteria, refits
from bayesmodels.scores.evidence import TARGET_SE, evidence
from bayesmodels.scores.fitted import Fitted
from bayesmodels.scores.loo import loo
from bayesmodels.scores.pointwise import PredictiveScore
from bayesmodels.scores.waic import waic

# The keys of `kept` are part of the file format.
DEFAULT_EVIDENCE = f"evidence auto {TARGET_SE:g}"


@dataclass(frozen=True, eq=False)
class Scorecard:
    """It never warns: what it returns carries its own flag."""

    fitted: Fitted
    kept: dict[str, Any]

    def evidence(
        self, method: str = "auto", target_se: float | None = None, assume_normalized: bool = False
    ) -> Evidence:
        asked, target_se = target_se is not None, TARGET_SE if target_se is None else target_se
        if not (isinstance(target_se, numbers.Real) and target_se > 0):
            raise DataError(f"target_se must be above zero, not {target_se!r}.")
        vouched = assume_normalized and self.fitted.problem.description.unchecked_prior
        key = f"evidence {method} {target_se:g}{' vouched' if vouched else ''}"
        # A sweep leaves a rougher figure as the default, which a stated target must not settle for.
        if asked and key == DEFAULT_EVIDENCE and key in self.kept and self.kept[key].se > target_se:
            key += " asked"
        return self._keep(key, lambda: evidence(self.fitted, method, target_se, assume_normalized))

    def sharpest_evidence(self) -> Evidence:
        """The default evidence or, if the user has since paid for a more precise one, that."""
        found = self.evidence()
        later = [each for key, each in self.kept.items() if key.startswith("evidence auto ")]
        sharper = [each for each in later if each.reliable and each.se < found.se]
        return min(sharper, key=lambda each: each.se, default=found)

    def loo(self, most_refits: int | None = None, executor: Any = None) -> PredictiveScore:
        self._require_rows("LOO")
        found = self._keep(f"loo {most_refits}", lambda: loo(self.fitted, most_refits, executor))
        if found.reliable and not getattr(self.kept.get("loo None"), "reliable", False):
            self.kept["loo None"] = found.copy()  # a repair that was paid for reaches comparisons
        return found

    def waic(self) -> PredictiveScore:
        self._require_rows("WAIC")
        return self._keep("waic", lambda: waic(self.fitted))

    def kfold(
        self, k: int | None = None, executor: Any = None, most_refits: int | None = None
    ) -> PredictiveScore:
        self._require_rows("K-fold cross-validation")
        key = f"kfold {k}" if most_refits is None else f"kfold {k} {most_refits}"
        return self._keep(key, lambda: refits.kfold(self.fitted, k, most_refits, executor))

    def optimum(self, objective: Objective) -> Optimum:
        posterior = self.fitted.posterior
        if posterior.method == objective:
            point = {name: values[0, 0] for name, values in posterior.chains.items()}
            return Optimum(point, posterior.diagnostics.problems)
        return self._keep(objective, lambda: find_optimum(self.fitted.target, objective))

    def best_fit(self) -> criteria.BestFit:
        problem = self.fitted.problem
        if not len(problem.observed):
            raise MethodError("This needs a likelihood, and the model has no observations.")
        best = self._keep("best fit", lambda: criteria.best_fit(problem, self.optimum("mle")))
        if self._is_one_series:  # with one row, log(rows) would charge nothing for parameters
            return replace(best, n_rows=int(np.sum(~np.isnan(problem.observed.values))))
        return best

    def mdl(self, precision: Any = None) -> criteria.CodeLength:
        return criteria.code_length(self.best_fit(), self.fitted.problem.observed, precision)

    def occam(self) -> criteria.Occam:
        found, best = self.evidence(), self.best_fit()
        doubts = [*best.problems, *([] if found.reliable else [found.note])]
        factor = found.log - best.log_likelihood
        return criteria.Occam(best.log_likelihood, factor, not doubts, " ".join(doubts))

    @property
    def _is_one_series(self) -> bool:
        """Whether the data are a single joint observation, as in `pm.AR` or a Gaussian process."""
        observed = self.fitted.problem.observed
        one_vector = len(observed) == 1 and len(observed.columns) > 1 and not observed.discrete
        return one_vector and isinstance(self.fitted.problem.exact, str)

    def _require_rows(self, score: str) -> None:
        if self._is_one_series:
            raise MethodError(
                f"{score} predicts each row from the others, and this model has all its data in one "
                "joint observation. Use the evidence, or give each point a term of its own."
            )

    def _keep[T](self, key: str, compute: Callable[[], T]) -> T:
        if key not in self.kept:
            self.kept[key] = compute()
        found = self.kept[key]
        return found.copy() if isinstance(found, PredictiveScore) else found  # type: ignore[return-value]
