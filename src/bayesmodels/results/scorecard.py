"""A fit's costly answers, each computed on first use and kept."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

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
        self, method: str = "auto", target_se: float = TARGET_SE, assume_normalized: bool = False
    ) -> Evidence:
        if not (isinstance(target_se, numbers.Real) and target_se > 0):
            raise DataError(f"target_se must be above zero, not {target_se!r}.")
        vouched = assume_normalized and self.fitted.problem.description.unchecked_prior
        return self._keep(
            f"evidence {method} {target_se:g}{' vouched' if vouched else ''}",
            lambda: evidence(self.fitted, method, target_se, assume_normalized),
        )

    def loo(self, most_refits: int | None = None, executor: Any = None) -> PredictiveScore:
        found = self._keep(f"loo {most_refits}", lambda: loo(self.fitted, most_refits, executor))
        if found.reliable and not getattr(self.kept.get("loo None"), "reliable", False):
            self.kept["loo None"] = found  # a repair that the user paid for reaches comparisons
        return found

    def waic(self) -> PredictiveScore:
        return self._keep("waic", lambda: waic(self.fitted))

    def kfold(self, k: int | None = None, executor: Any = None) -> PredictiveScore:
        return self._keep(f"kfold {k}", lambda: refits.kfold(self.fitted, k, executor))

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
        return self._keep("best fit", lambda: criteria.best_fit(problem, self.optimum("mle")))

    def mdl(self, precision: Any = None) -> criteria.CodeLength:
        return criteria.code_length(self.best_fit(), self.fitted.problem.observed, precision)

    def occam(self) -> criteria.Occam:
        found, best = self.evidence(), self.best_fit()
        doubts = [*best.problems, *([] if found.reliable else [found.note])]
        factor = found.log - best.log_likelihood
        return criteria.Occam(best.log_likelihood, factor, not doubts, " ".join(doubts))

    def _keep[T](self, key: str, compute: Callable[[], T]) -> T:
        if key not in self.kept:
            self.kept[key] = compute()
        return self.kept[key]
