"""A fit's costly answers, each computed on first use and cached."""

import numbers
from collections.abc import Callable
from dataclasses import field, replace
from typing import Any

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.core.digests import digest
from bayesmodels.core.executors import Workers
from bayesmodels.core.records import record
from bayesmodels.core.unheld import RowsNotHeld
from bayesmodels.engines.optimum import find_optimum
from bayesmodels.errors import DataError, MethodError
from bayesmodels.problem import Evidence, Objective, Optimum
from bayesmodels.scores import criteria
from bayesmodels.scores.evidence import TARGET_SE, evidence
from bayesmodels.scores.fitted import Fitted
from bayesmodels.scores.loo import loo
from bayesmodels.scores.pointwise import PredictiveScore
from bayesmodels.scores.refits import kfold
from bayesmodels.scores.waic import waic

type Key = tuple[str, tuple[tuple[str, Any], ...]]
"""A score's name and its options. Files hold both."""


def score_key(name: str, /, **options: Any) -> Key:
    def plain(value: Any) -> Any:  # an unusable value is for the score itself to refuse
        return np.asarray(value).item() if np.isscalar(value) or value is None else repr(value)

    return name, tuple((option, plain(options[option])) for option in sorted(options))


DEFAULT_EVIDENCE = score_key("evidence", method="auto", target_se=TARGET_SE)
DEFAULT_LOO = score_key("loo", refits=None)


@record()
class Scorecard(Fitted):
    """It never warns: what it returns carries its own flag."""

    cache: dict[Key, Any] = field(default_factory=dict)

    def cached[T](self, name: str, compute: Callable[[], T], /, **options: Any) -> T:
        """The score of this name and these options, computed once."""
        if (key := score_key(name, **options)) not in self.cache:
            self.cache[key] = compute()
        found: Any = self.cache[key]
        return found.copy() if isinstance(found, PredictiveScore) else found  # type: ignore[return-value]

    def evidence(
        self, method: str = "auto", target_se: float | None = None, assume_normalized: bool = False
    ) -> Evidence:
        target = TARGET_SE if target_se is None else target_se
        if not (isinstance(target, numbers.Real) and target > 0):
            raise DataError(f"target_se must be above zero, not {target!r}.")
        options: dict[str, Any] = {"method": method, "target_se": float(f"{target:g}")}
        if assume_normalized and self.problem.description.unchecked_prior:
            options["assume_normalized"] = True
        # A selection leaves a rougher default, which a stated target must not settle for.
        if target_se and score_key("evidence", **options) == DEFAULT_EVIDENCE:
            if DEFAULT_EVIDENCE in self.cache and self.cache[DEFAULT_EVIDENCE].se > target:
                options["target_stated"] = True

        def estimated() -> Evidence:
            if (problem := self.problem.for_evidence) is self.problem:
                return evidence(self, method, target, assume_normalized)
            other = evidence(self.unfitted(problem, "evidence"), method, target)
            return replace(other, note=f"{other.note} {self.problem.evidence_remark}")

        return self.cached("evidence", estimated, **options)

    @property
    def evidences(self) -> list[Evidence]:
        """The estimates so far by the best method, to whatever targets."""
        return [each for (_, options), each in self.cache.items() if ("method", "auto") in options]

    def sharpest_evidence(self) -> Evidence:
        """The default evidence or, if the user has since paid for a more precise one, that."""
        found = self.evidence()
        sharper = [each for each in self.evidences if each.reliable and each.se < found.se]
        return min(sharper, key=lambda each: each.se, default=found)

    def loo(self, refits: int | None = None, executor: Workers = None) -> PredictiveScore:
        self._require_rows("LOO")
        found = self.cached("loo", lambda: loo(self, refits, executor), refits=refits)
        if found.reliable and not self.cache.setdefault(DEFAULT_LOO, found.copy()).reliable:
            self.cache[DEFAULT_LOO] = found.copy()  # a repair that was paid for reaches comparisons
        return found

    def waic(self) -> PredictiveScore:
        self._require_rows("WAIC")
        return self.cached("waic", lambda: waic(self))

    def kfold(
        self,
        k: int | None = None,
        refits: int | None = None,
        executor: Workers = None,
        groups: Array | None = None,
    ) -> PredictiveScore:
        self._require_rows("K-fold cross-validation")
        options = {"k": k} if refits is None else {"k": k, "refits": refits}
        options |= {} if groups is None else {"groups": digest(groups)}
        return self.cached("kfold", lambda: kfold(self, k, refits, executor, groups), **options)

    def optimum(self, objective: Objective) -> Optimum:
        if self.posterior.method == objective:
            point = {name: values[0] for name, values in self.draws.items()}
            return Optimum(point, self.posterior.diagnostics.problems)
        return self.cached(objective, lambda: find_optimum(self.target, objective))

    def best_fit(self) -> criteria.BestFit:
        if not len(observed := self.problem.observed):
            raise MethodError("This needs a likelihood, and the model has no observations.")
        best = self.cached(
            "maximum_likelihood", lambda: criteria.best_fit(self.problem, self.optimum("mle"))
        )
        if self._is_one_series:  # with one row, log(rows) would charge nothing for parameters
            return replace(best, n_rows=int(np.sum(~np.isnan(observed.values))))
        return best

    def mdl(self, precision: Any = None) -> criteria.CodeLength:
        return criteria.code_length(self.best_fit(), self.problem.observed, precision)

    def occam(self) -> criteria.Occam:
        found, best = self.evidence(), self.best_fit()
        doubts = [*best.problems, *([] if found.reliable else [found.note])]
        factor = found.log - best.log_likelihood
        note = " ".join([*doubts, self.problem.evidence_remark]).strip()
        return criteria.Occam(best.log_likelihood, factor, not doubts, note)

    @property
    def _is_one_series(self) -> bool:
        """Whether the data are a single joint observation, as in `pm.AR` or a Gaussian process."""
        observed = self.problem.observed
        one_vector = len(observed) == 1 and len(observed.columns) > 1 and not observed.discrete
        return one_vector and isinstance(self.problem.exact, str)

    def _require_rows(self, score: str) -> None:
        if not self.problem.observed.held:
            raise RowsNotHeld(what=score)
        if self._is_one_series:
            raise MethodError(
                f"{score} predicts each row from the others, and this model has all its data in one "
                "joint observation. Use the evidence, or give each point a term of its own."
            )
