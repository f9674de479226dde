"""Choosing the number of components or factors: screen every k, then sample those that could win."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from bayesmodels.core import limits
from bayesmodels.core.executors import Workers
from bayesmodels.engines.base import Sampling
from bayesmodels.engines.choice import Method, choose
from bayesmodels.engines.gibbs import Gibbs
from bayesmodels.errors import DataError
from bayesmodels.families.factors.gaussian.problem import FactorModel
from bayesmodels.families.factors.gaussian.result import FactorModelFit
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
from bayesmodels.scores.ranking import OUT_OF_REACH_NATS

SHOWN_BEYOND = 2
"""The table keeps so many candidates after the last that was sampled, to show the evidence falling."""
PATIENCE = 3
"""Costly screening ends once so many successive k are far behind. One alone could be a dip."""
FAR_BEHIND_NATS = 4 * OUT_OF_REACH_NATS
"""What counts as far behind there. It is generous, since a screened evidence has an error of nats."""
RANKING_SE = 0.25
"""The error of a log evidence that is small enough to rank by: it moves a Bayes factor by 30%."""
HOW_CHOSEN = (
    "Every k from zero up was screened by an approximation to its evidence, and those that could "
    "win were then fitted in full. `evidence_method` tells them apart."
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
    only_winner_mixes: bool = False,
) -> F:
    """Return the most probable fit with k from zero to `most`, which carries the comparison.

    With `costly_screening`, it stops well past the peak of the evidence, and uses the executor.
    With `only_winner_mixes`, the default method runs each contender's chains just once. A spare
    factor's rotated loadings are slow to mix, and the evidence does not need them to.
    """
    engine = choose(method)
    fit_in_full = partial(full_fit, kind, engine or "auto", sampling)
    if only_winner_mixes and engine is None:
        refinements = [
            Refinement(lambda ranking: ranking.contenders, partial(_sample_once, sampling)),
            Refinement(lambda ranking: ranking.ranked[:1], partial(_refit_unmixed, fit_in_full)),
        ]
    else:
        refinements = [Refinement(lambda ranking: ranking.contenders, fit_in_full)]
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
    )
    return selection.run([ladder], sampling, executor)


def _screen[F: FactorModelFit](kind: type[F], sampling: Sampling, candidate: Candidate) -> F:
    problem = candidate.problem
    assert isinstance(problem, FactorModel)
    point = problem.variables(problem.typical.parameters)
    return ScreenedCandidate(problem, point, problem.approximate_evidence()).as_fit(kind, sampling)


def _sample_once[F: FactorModelFit](sampling: Sampling, screened: F) -> F:
    """Run Gibbs chains for the usual length and no longer, and find an evidence to rank by."""
    fit = fit_problem(type(screened), screened.problem, Gibbs(budget=0), sampling)
    fit = replace(fit, engine=None)  # the user asked for "auto", which refits should use
    return with_evidence(fit, fit.scores.evidence(target_se=RANKING_SE))


def _refit_unmixed[F: FactorModelFit](fit_in_full: Callable[[F], F], fit: F) -> F:
    """Refit the winner with a full sampling budget if its short run did not converge."""
    return fit if fit.diagnostics.ok else fit_in_full(fit)


def _is_past_the_peak(log_evidences: Sequence[float]) -> bool:
    return max(log_evidences[-PATIENCE:]) < max(log_evidences) - FAR_BEHIND_NATS
