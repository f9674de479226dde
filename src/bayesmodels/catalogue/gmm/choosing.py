"""Choosing the number of components: screen every candidate cheaply, then sample in turn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import lgamma
from typing import Any

import numpy as np

from bayesmodels.catalogue.gmm.problem import EVIDENCE_BUDGET, MixtureProblem
from bayesmodels.catalogue.gmm.result import MixtureFit
from bayesmodels.core import limits
from bayesmodels.core.arrays import split_chains
from bayesmodels.core.executors import Workers
from bayesmodels.core.threads import in_threads
from bayesmodels.engines.base import Budget, Posterior, Sampling
from bayesmodels.engines.choice import choose
from bayesmodels.engines.diagnostics import Diagnostics
from bayesmodels.engines.gibbs import Gibbs
from bayesmodels.errors import counted, listing
from bayesmodels.problem import Evidence
from bayesmodels.results.entry import fit_problem
from bayesmodels.results.selection import Candidate, Ladder, Refinement, Selection, with_evidence
from bayesmodels.scores.ranking import Ranking

CAP = 12
"""The largest k that is weighed unasked."""
USUAL_REACH = 4
"""The search goes this far even if there are only two clusters."""
FALLEN_NATS = float(np.log(50))
HOPELESS_NATS = 100.0
MOST_CELLS_SAMPLED = 40_000
"""In a larger table, a candidate that screening finds hopeless is not sampled."""
SECONDS_EACH = 2.0
TARGET_SE, ROUGH_SE = 0.08, 0.3
CONTENDER = 0.03
CAP_DOUBT = (
    "The most probable k is the cap of {0}, so a larger one may be better. Try k=range({0}, {1})."
)
NOTE = "The prior probability of k clusters is proportional to 1 / k!."


@dataclass(frozen=True, eq=False)
class Screened(Candidate):
    """A candidate with a rough fit, and minus half of its BIC as a rough log evidence."""

    point: Any = None
    rough: float = 0.0
    hopeless: bool = False


def choose_k(
    first: MixtureProblem,
    sizes: list[int] | None,
    method: Any,
    sampling: Sampling,
    executor: Workers,
) -> MixtureFit:
    """The most probable of these numbers of components or, given None, of 1, 2, ..."""
    rows, engine = len(first.table.values), choose(method)
    problems = [replace(first, k=k) for k in sizes or range(1, min(CAP, rows) + 1)]
    require_room(first, sizes or range(1, min(USUAL_REACH, rows) + 1), sampling)
    candidates = _screen(problems, sampling)
    ladder = Ladder(candidates)
    steps = [Refinement(lambda ranking: ranking.ranked[:1], _settle)]  # until one keeps its lead
    # The user's own candidates all get a precise evidence; of ours, only those that contend.
    if sizes is None:
        promising = 1 + int(np.argmax([c.rough + c.log_prior for c in candidates]))
        cap = CAP_DOUBT.format(CAP, 2 * CAP) if rows > CAP else ""
        ladder = Ladder(candidates, enough=partial(_has_fallen_off, promising), cap=cap)
        steps.insert(0, Refinement(_contenders, _refine, repeat=False))
    first_fit = partial(_sample, engine, sampling, TARGET_SE if sizes else ROUGH_SE)
    return Selection(first_fit, steps, NOTE).run([ladder], sampling, executor)


def log_prior_of_k(k: int) -> float:
    """Poisson with mean one (Nobile 2005), up to a constant: p(k) is proportional to 1 / k!."""
    return -lgamma(k + 1)


def require_room(problem: MixtureProblem, sizes: Sequence[int], sampling: Sampling) -> None:
    """Refuse at once if the draws of all these mixtures cannot be held together."""
    columns = len(problem.table.columns)
    limits.require_memory(
        f"The covariances drawn for k = {listing(sizes)} on {counted(columns, 'column')}",
        sampling.total * sum(sizes) * columns**2,
        "Use fewer draws, components or columns; pca can reduce the columns.",
        copies=1 + 3 * max(sizes) / sum(sizes),  # only one is being worked on at a time
    )


def _screen(problems: Sequence[MixtureProblem], sampling: Sampling) -> list[Screened]:
    def rough_fit(problem: MixtureProblem) -> Screened:
        draw, rough = problem.rough_fit(sampling.rng("screen", problem.k))
        return Screened(problem.description.name, problem, log_prior_of_k(problem.k), draw, rough)

    found = in_threads(rough_fit, problems)
    leader = int(np.argmax([candidate.rough for candidate in found]))
    # BIC is far too hard on spare components, so only smaller mixtures can be ruled out by it.
    margin = HOPELESS_NATS + 3 * problems[leader].description.n_parameters
    return [
        replace(c, hopeless=i < leader and c.rough < found[leader].rough - margin)
        for i, c in enumerate(found)
    ]


def _has_fallen_off(promising: int, weights: Sequence[float]) -> bool:
    best = int(np.argmax(weights))
    drop, beyond = weights[best] - weights[-1], len(weights) - 1 - best
    return len(weights) > promising and drop > FALLEN_NATS * (1 if beyond > 1 else 1.25)


def _sample(engine: Any, sampling: Sampling, target_se: float, candidate: Any) -> MixtureFit:
    problem = candidate.problem
    if candidate.hopeless and problem.table.values.size > MOST_CELLS_SAMPLED:
        return replace(_unsampled(candidate, sampling), engine=engine)
    if target_se == ROUGH_SE:  # our own candidates, of which every smaller one is held too
        require_room(problem, range(1, problem.k + 1), sampling)
    seconds = 0.0 if candidate.hopeless else SECONDS_EACH
    fit = fit_problem(MixtureFit, problem, engine or Gibbs(seconds), sampling)
    return _estimated(replace(fit, engine=engine), target_se, Budget(2 * seconds))


def _contenders(ranking: Ranking) -> list[str]:
    chances, shaky = ranking.columns.probability, ranking.shaky
    names = [name for name in chances.index if chances[name] > CONTENDER or name in shaky]
    return names if len(names) > 1 else []


def _refine(fit: MixtureFit) -> MixtureFit:
    if fit.scores.evidence().reliable and fit.scores.evidence().se > TARGET_SE:
        fit = _estimated(fit, TARGET_SE, Budget(2 * SECONDS_EACH))
    if not fit.scores.evidence().reliable:  # the choice itself is then in doubt
        fit = _estimated(fit, ROUGH_SE, EVIDENCE_BUDGET)
    return fit


def _estimated(fit: MixtureFit, target_se: float, budget: Budget) -> MixtureFit:
    chains = fit.posterior.chains if fit.method == "gibbs" else None
    found = fit.problem.estimate_evidence(
        "auto", chains, target_se, fit.sampling.rng("evidence"), budget
    )
    assert found is not None  # a mixture always has its own estimator for "auto"
    return with_evidence(fit, found)


def _unsampled(candidate: Any, sampling: Sampling) -> MixtureFit:
    problem, why = candidate.problem, "It was ruled out by screening, and not sampled."
    posterior = Posterior(
        "screening", "point", split_chains(candidate.point, 1), Diagnostics((why,))
    )
    error = float(problem.description.n_parameters)
    evidence = Evidence(candidate.rough, error, "bic", False, f"A rough figure, from BIC. {why}")
    return with_evidence(MixtureFit(problem, posterior, sampling.bound(problem)), evidence)


def _settle(fit: MixtureFit) -> MixtureFit:
    """The fit again without the selection's economies, if they left any doubt."""
    if not (fit.diagnostics.ok or fit.engine) or fit.method == "screening":
        fit = fit_problem(MixtureFit, fit.problem, fit.engine or "auto", fit.sampling)
    if not fit.scores.evidence().reliable:
        fit = replace(fit, cache={})
        fit.scores.evidence()
    return fit
