"""Choosing the number of components or factors: screen every k, then sample those that could win."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from bayesmodels.core import limits
from bayesmodels.core.executors import Workers
from bayesmodels.engines.base import DEFAULT_CHAINS, Budget, Sampling
from bayesmodels.engines.choice import Method, choose
from bayesmodels.engines.gibbs import Gibbs
from bayesmodels.errors import DataError
from bayesmodels.families.factors.gaussian.gibbs import WARM_UP
from bayesmodels.families.factors.gaussian.problem import FactorModel
from bayesmodels.families.factors.gaussian.result import FactorModelFit
from bayesmodels.multivariate.result import ROUGH_SE
from bayesmodels.problem import Unavailable
from bayesmodels.results.entry import fit_problem
from bayesmodels.results.selection import (
    Candidate,
    Ladder,
    Refinement,
    ScreenedCandidate,
    Selection,
    full_fit,
    with_evidence,
)
from bayesmodels.scores.evidence import qualified
from bayesmodels.scores.ranking import OUT_OF_REACH_NATS, Ranking

SHOWN_BEYOND = 2
"""The table keeps so many candidates after the last that was sampled, to show the evidence falling."""
PATIENCE = 3
"""Costly screening ends once so many successive k are far behind. One alone could be a dip."""
FAR_BEHIND_NATS = 4 * OUT_OF_REACH_NATS
"""What counts as far behind there. It is generous, since a screened evidence has an error of nats."""
CLOSE_NATS = 3.0
"""A candidate within this of the best, and its error more, could have 5% of the probability."""
RIVAL_DRAWS = 400
"""The draws in each chain of a candidate that is sampled only for its evidence."""
PARAMETER_COST = 400.0
"""The nanoseconds that each parameter of a draw takes to be rotated and diagnosed."""
NUTS_COST = 5e9
"""Roughly the nanoseconds that NUTS takes on a candidate that Gibbs sampling does not suit."""
HOW_CHOSEN = (
    "Every k from zero up was screened by an approximation to its evidence, and those that could "
    "win were then sampled, if that was quick. `evidence_method` tells them apart."
)
AT_THE_LIMIT = f"The most probable k is the limit, {limits.COMPONENTS}: more may fit better."


def candidates(problems: Iterable[FactorModel]) -> list[Candidate]:
    """Name each problem by its k."""
    return [Candidate(f"k={problem.k}", problem) for problem in problems]


def choose_k[F: FactorModelFit](
    kind: type[F],
    problem_for: Callable[[int], FactorModel],
    most: int,
    method: Method,
    sampling: Sampling,
    executor: Workers,
    *,
    costly_screening: bool,
) -> F:
    """Return the most probable fit with k from zero to `most`, which carries the comparison.

    With `costly_screening`, it stops well past the peak of the evidence, and uses the executor.
    Under the default method, only the winner's chains run on until they mix. A spare factor's
    rotated loadings are slow to mix, and the evidence does not need them to.
    """
    engine, problem_for = choose(method), cache(problem_for)
    if engine is None:
        refinements = [
            Refinement(
                partial(_affordable_rivals, problem_for), partial(_sample_briefly, sampling)
            ),
            Refinement(lambda ranking: ranking.ranked[:1], partial(_settled, sampling)),
        ]
    else:
        refinements = [
            Refinement(
                lambda ranking: ranking.contenders, partial(full_fit, kind, engine, sampling)
            )
        ]
    ladder = Ladder(
        candidates(map(problem_for, range(min(most, limits.COMPONENTS) + 1))),
        enough=_is_past_the_peak if costly_screening else None,
        cap=AT_THE_LIMIT if most > limits.COMPONENTS else "",
    )
    selection = Selection(
        partial(_screen, kind, sampling),
        refinements,
        HOW_CHOSEN,
        spread_first=costly_screening,
        fatal=(DataError,),  # missing cells hide noise-free data until EM runs
        shown_beyond=SHOWN_BEYOND,
        # Under the default method a rough evidence is no failure. It widens the range of k that is reported.
        reach=OUT_OF_REACH_NATS if engine else -np.inf,
    )
    return selection.run([ladder], sampling, executor)


def _screen[F: FactorModelFit](kind: type[F], sampling: Sampling, candidate: Candidate) -> F:
    problem = candidate.problem
    assert isinstance(problem, FactorModel)
    point = problem.variables(problem.typical.parameters)
    return ScreenedCandidate(problem, point, problem.approximate_evidence()).as_fit(kind, sampling)


def _affordable_rivals(problem_for: Callable[[int], FactorModel], ranking: Ranking) -> list[str]:
    """Name the candidates that could win or, if those cost too much, the close ones, or else none.

    A sampled evidence is mostly higher than a screened one, so to sample only some would favour them.
    """
    merit, errors = ranking.merit, ranking.columns.log_evidence_se
    close = list(merit.index[merit + errors + CLOSE_NATS > merit.max()])
    for names in (ranking.contenders, close):
        problems = [problem_for(int(name.removeprefix("k="))) for name in names]
        if len(names) > 1 and sum(map(_rival_cost, problems)) <= problems[0].rivals_cost:
            return names
    return []


def _rival_cost(problem: FactorModel) -> float:
    """Estimate the nanoseconds that a brief run and its evidence take."""
    if isinstance(problem.gibbs, Unavailable):
        return NUTS_COST
    draws = DEFAULT_CHAINS * RIVAL_DRAWS
    finishing = problem.scoring_cost + PARAMETER_COST * problem.description.n_parameters
    return (draws + DEFAULT_CHAINS * WARM_UP) * problem.sampler.cost + draws * finishing


def _sample_briefly[F: FactorModelFit](sampling: Sampling, screened: F) -> F:
    """Run chains for a fixed length, and rank by their evidence unless that is the rougher figure."""
    problem, rough = screened.problem, screened.scores.evidence()
    if isinstance(problem.gibbs, Unavailable):
        return full_fit(type(screened), "auto", sampling, screened)
    brief = replace(sampling, fixed_draws=min(sampling.draws, RIVAL_DRAWS))
    fit = fit_problem(type(screened), problem, Gibbs(budget=0), brief)
    evidence = problem.bridged(
        fit.posterior.chains, ROUGH_SE, Budget(0), fit.sampling.rng("evidence")
    )
    is_better = evidence.reliable or (
        evidence.se < rough.se and evidence.log > rough.log - rough.se
    )
    ranked_by = qualified(evidence, problem) if is_better else rough
    return with_evidence(
        replace(fit, engine=None), ranked_by
    )  # refits should use "auto", as was asked


def _settled[F: FactorModelFit](sampling: Sampling, winner: F) -> F:
    """Give the winner a full fit, unless it has had one, with a sampled evidence if that is quick."""
    problem, is_screened = winner.problem, winner.posterior.screened
    if (
        not is_screened
        and winner.sampling.fixed_draws == sampling.fixed_draws
        and winner.diagnostics.ok
    ):
        return winner
    fit = fit_problem(type(winner), problem, "auto", sampling)
    if is_screened and sampling.total * problem.scoring_cost <= problem.rivals_cost:
        return with_evidence(fit, fit.scores.evidence(target_se=problem.winners_se))
    return with_evidence(fit, winner.scores.evidence())


def _is_past_the_peak(log_evidences: Sequence[float]) -> bool:
    return max(log_evidences[-PATIENCE:]) < max(log_evidences) - FAR_BEHIND_NATS
