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
from bayesmodels.errors import DataError, EvidenceError, MethodError
from bayesmodels.problem import Evidence, Objective, Optimum, Unavailable
from bayesmodels.scores import criteria
from bayesmodels.scores.evidence import TARGET_SE, evidence
from bayesmodels.scores.fitted import Fitted
from bayesmodels.scores.loo import loo
from bayesmodels.scores.pointwise import PredictiveScore
from bayesmodels.scores.refits import kfold
from bayesmodels.scores.waic import waic

type Key = tuple[str, tuple[tuple[str, Any], ...]]
"""A score's name and its options. Files hold both."""


def score_key(name: str, /, **options: object) -> Key:
    """Return the key under which a score with these options is cached and saved."""

    def plain(value: object) -> object:  # an unusable value is for the score itself to refuse
        return np.asarray(value).item() if np.isscalar(value) or value is None else repr(value)

    return name, tuple((option, plain(options[option])) for option in sorted(options))


DEFAULT_EVIDENCE = score_key("evidence", method="auto", target_se=TARGET_SE)
DEFAULT_LOO = score_key("loo", refits=None)


@record()
class Scorecard(Fitted):
    """A fit's scores, with their cache. It never warns: what it returns carries its own flag."""

    cache: dict[Key, Any] = field(default_factory=dict)

    def cached[T](self, name: str, compute: Callable[[], T], /, **options: object) -> T:
        """Return the score of this name and these options, which is computed only once."""
        if (key := score_key(name, **options)) not in self.cache:
            self.cache[key] = compute()
        score: Any = self.cache[key]
        return score.copy() if isinstance(score, PredictiveScore) else score  # type: ignore[return-value]

    def evidence(
        self, method: str = "auto", target_se: float | None = None, assume_normalized: bool = False
    ) -> Evidence:
        """Return the log marginal likelihood, under the prior that the family takes it under."""
        target = TARGET_SE if target_se is None else target_se
        if not (isinstance(target, numbers.Real) and target > 0):
            raise DataError(f"target_se must be above zero, not {target!r}.")
        options: dict[str, object] = {"method": method, "target_se": float(f"{target:g}")}
        if assume_normalized and self.problem.description.unchecked_prior:
            options["assume_normalized"] = True
        # A selection leaves a rougher default, which a stated target must not settle for.
        if target_se and score_key("evidence", **options) == DEFAULT_EVIDENCE:
            if DEFAULT_EVIDENCE in self.cache and self.cache[DEFAULT_EVIDENCE].se > target:
                options["target_stated"] = True

        def estimated() -> Evidence:
            if (problem := self.problem.for_evidence) is self.problem:
                return evidence(self, method, target, assume_normalized)
            # A user who names an estimator, or has waited for NUTS, is ready to wait for this too.
            is_unasked = method == "auto" and self.posterior.method != "nuts"
            if is_unasked and (obstacle := self.problem.evidence_obstacle):
                raise EvidenceError(obstacle)
            other = evidence(self.unfitted(problem, "evidence"), method, target)
            return replace(other, note=f"{other.note} {self.problem.evidence_remark}")

        return self.cached("evidence", estimated, **options)

    @property
    def evidences(self) -> list[Evidence]:
        """The estimates of the evidence so far by the best method, to whatever targets."""
        return [
            score for (_, options), score in self.cache.items() if ("method", "auto") in options
        ]

    def sharpest_evidence(self) -> Evidence:
        """Return the default evidence or, if the user has since paid for a more precise one, that."""
        default = self.evidence()
        sharper = [
            estimate
            for estimate in self.evidences
            if estimate.reliable and estimate.se < default.se
        ]
        return min(sharper, key=lambda estimate: estimate.se, default=default)

    def loo(self, refits: int | None = None, executor: Workers = None) -> PredictiveScore:
        """Return leave-one-out cross-validation. A reliable one replaces a default that was not."""
        self._require_rows("LOO")
        score = self.cached("loo", lambda: loo(self, refits, executor), refits=refits)
        if score.reliable and not self.cache.setdefault(DEFAULT_LOO, score.copy()).reliable:
            self.cache[DEFAULT_LOO] = score.copy()  # a repair that was paid for reaches comparisons
        return score

    def quick_loo(self) -> PredictiveScore:
        """Return the default LOO if it is in hand, and otherwise one that repairs no rows."""
        if DEFAULT_LOO in self.cache:
            return self.loo()
        self._require_rows("LOO")
        score = loo(self, repair=False)
        if score.reliable:  # no row needed repair, so it is the default
            self.cache[DEFAULT_LOO] = score.copy()
        return score

    def waic(self) -> PredictiveScore:
        """Return the widely applicable information criterion."""
        self._require_rows("WAIC")
        return self.cached("waic", lambda: waic(self))

    def kfold(
        self,
        k: int | None = None,
        refits: int | None = None,
        executor: Workers = None,
        groups: Array | None = None,
    ) -> PredictiveScore:
        """Return K-fold cross-validation. `groups` numbers each row's group, if folds hold whole ones."""
        self._require_rows("K-fold cross-validation")
        options = {"k": k} if refits is None else {"k": k, "refits": refits}
        options |= {} if groups is None else {"groups": digest(groups)}
        return self.cached("kfold", lambda: kfold(self, k, refits, executor, groups), **options)

    def optimum(self, objective: Objective) -> Optimum:
        """Return the posterior mode or the maximum likelihood point, which may be the fit itself."""
        if self.posterior.method == objective:
            point = {name: values[0] for name, values in self.draws.items()}
            return Optimum(point, self.posterior.diagnostics.problems)
        return self.cached(objective, lambda: find_optimum(self.target, objective))

    def best_fit(self) -> criteria.BestFit:
        """Return the maximum of the likelihood, with the counts that BIC and AIC need."""
        if not len(observed := self.problem.observed):
            raise MethodError("This needs a likelihood, and the model has no observations.")
        best = self.cached(
            "maximum_likelihood", lambda: criteria.best_fit(self.problem, self.optimum("mle"))
        )
        if self._is_one_series:  # with one row, log(rows) would charge nothing for parameters
            return replace(best, n_rows=int(np.sum(~np.isnan(observed.values))))
        return best

    def mdl(self, precision: Any = None) -> criteria.CodeLength:
        """Return the length of a two-part code, with continuous data coded to `precision`."""
        return criteria.code_length(self.best_fit(), self.problem.observed, precision)

    def occam(self) -> criteria.Occam:
        """Split the log evidence into the best fit and the Occam factor."""
        marginal, best = self.evidence(), self.best_fit()
        doubts = [*best.problems, *([] if marginal.reliable else [marginal.note])]
        factor = marginal.log - best.log_likelihood
        note = " ".join([*doubts, self.problem.evidence_remark]).strip()
        return criteria.Occam(best.log_likelihood, factor, not doubts, note)

    @property
    def _is_one_series(self) -> bool:
        """Whether the data are a single joint observation, as in `pm.AR` or a Gaussian process."""
        observed = self.problem.observed
        one_vector = len(observed) == 1 and len(observed.columns) > 1 and not observed.discrete
        return one_vector and isinstance(self.problem.exact, Unavailable)

    def _require_rows(self, score: str) -> None:
        """Refuse a score that predicts each row from the others, if there are no separate rows."""
        if not self.problem.observed.held:
            raise RowsNotHeld(what=score)
        if self._is_one_series:
            raise MethodError(
                f"{score} predicts each row from the others, and this model has all its data in one "
                "joint observation. Use the evidence, or give each point a term of its own."
            )
