"""Choosing among the candidates of one family, such as k = 1, 2, ..., by their evidence.

There is one policy. Climb each ladder of candidates with a first fit, which may be rough, until
there are enough. Spend more on those that each refinement picks. Return the most probable.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Draws, split_chains
from bayesmodels.core.executors import Workers, as_executor, spread
from bayesmodels.core.progress import progress
from bayesmodels.engines.base import SCREENING, Posterior, Sampling
from bayesmodels.engines.choice import Method, choose
from bayesmodels.engines.diagnostics import Diagnostics
from bayesmodels.errors import BayesModelsError, DataError, listing
from bayesmodels.problem import Evidence, Problem
from bayesmodels.results.comparison import Comparison
from bayesmodels.results.comparison_table import by_evidence
from bayesmodels.results.entry import fit_problem
from bayesmodels.results.fit import Fit
from bayesmodels.scores.pointwise import PredictiveScore
from bayesmodels.scores.ranking import OUT_OF_REACH_NATS, Ranking
from bayesmodels.scores.scorecard import DEFAULT_EVIDENCE, DEFAULT_LOO

BATCH = 4
"""How many candidates an executor gets at a time, when a ladder may end anywhere."""

type Rule = Callable[[Sequence[float]], bool]
"""A test of a ladder's log posterior weights so far, which are minus infinity for a failure."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """One model to be weighed, with its log prior weight."""

    name: str
    problem: Problem
    log_prior: float = 0.0


@dataclass(frozen=True, eq=False)
class ScreenedCandidate:
    """A candidate that was scored by a cheap method, and has no posterior."""

    problem: Problem
    point: Draws
    """One plausible value of each variable, as a single draw."""
    score: Evidence | PredictiveScore
    """The figure by which it is ranked, with its own error and flag."""

    def as_fit[F: Fit](self, kind: type[F], sampling: Sampling) -> F:
        """Make the point fit that a comparison lists. Its diagnostics say that it is no posterior."""
        doubt = (
            f"{self.problem.description.name} was screened, and not sampled, so its estimates are "
            "one rough point. Ask for it alone to get its posterior."
        )
        posterior = Posterior(
            SCREENING, "point", split_chains(self.point, 1), Diagnostics((doubt,))
        )
        key = DEFAULT_EVIDENCE if isinstance(self.score, Evidence) else DEFAULT_LOO
        return kind(self.problem, posterior, sampling, cache={key: self.score})


@dataclass(frozen=True, eq=False)
class Ladder:
    """Candidates in order of size."""

    sizes: Sequence[Any]
    candidate: Callable[[Any], Candidate] = lambda candidate: candidate
    """Makes the candidate of a size when its turn comes. By default the `sizes` are the candidates."""
    enough: Rule | None = None
    """Says whether to stop climbing. By default, all are fitted."""
    stops: Sequence[int] | None = None
    """The numbers of candidates after which `enough` is asked, if not after each."""
    cap: str = ""
    """The doubt to raise if the winner is from this ladder, and that ended while still `rising`."""
    rising: Rule = lambda weights: int(np.argmax(weights)) == len(weights) - 1
    """Says whether a larger candidate might have won. By default, if the last is the best."""


@dataclass(frozen=True, eq=False)
class Refinement[F: Fit]:
    """More work on the candidates that matter. None gets it twice."""

    which: Callable[[Ranking], Sequence[str]]
    """Picks the candidates to refine, from the ranking so far."""
    refit: Callable[[F], F]
    repeat: bool = True
    """Whether to pick again once the figures have moved."""


@dataclass(frozen=True, eq=False)
class Selection[F: Fit]:
    """A family's way of choosing. `first_fit` and each refit must pickle, and leave the evidence cached."""

    first_fit: Callable[[Any], F]
    refinements: Sequence[Refinement[F]] = ()
    note: str = ""
    """How the candidates were chosen, for the reader."""
    spread_first: bool = True
    """Whether a first fit costs enough to be worth sending to an executor."""
    fatal: tuple[type[Exception], ...] = ()
    """The errors of a first fit that end the choice. Others only rule that candidate out."""
    shown_beyond: int | None = None
    """How many candidates the comparison holds after the last refined one, if not all."""
    reach: float = OUT_OF_REACH_NATS
    """The nats within which an unreliable candidate casts doubt on the choice."""

    def run(self, ladders: Sequence[Ladder], sampling: Sampling, executor: Workers) -> F:
        """Return the most probable fit, which carries the comparison. An executor changes no result."""
        pool, show = _CandidatePool[F](), sampling.progressbar
        climber = executor if self.spread_first else None
        climbed = [self._climb(ladder, pool, climber, show) for ladder in ladders]
        refined = [name for step in self.refinements for name in pool.refine(step, executor, show)]
        if self.shown_beyond is not None and refined:
            names = list(pool.outcomes)
            for name in names[max(map(names.index, refined)) + 1 + self.shown_beyond :]:
                del pool.outcomes[name]

        ranking = pool.ranking()
        best = ranking.ranked[0]
        doubts = [
            ladder.cap
            for ladder, names in zip(ladders, climbed, strict=True)
            if ladder.cap and best in names and len(names) == len(ladder.sizes)
            if ladder.rising([pool.log_weight(name) for name in names])
        ]
        if shaky := in_doubt(ranking, self.reach):
            why = ranking.remarks[shaky[0]]
            doubts.append(
                f"The choice may be wrong: the evidence of {listing(shaky)} is in doubt. {why}"
            )
        fits = pool.fits
        failures = {name: str(error) for name, error in pool.outcomes.items() if name not in fits}
        comparison = Comparison(
            fits, "evidence", pool.prior, failures, tuple(doubts), self.note, swept=True
        )
        return replace(fits[best], candidates=comparison)

    def _climb(
        self, ladder: Ladder, pool: "_CandidatePool[F]", executor: Workers, show: bool
    ) -> list[str]:
        """Fit a ladder's candidates into the pool until there are enough, and return their names."""
        names: list[str] = []
        with progress("Weighing candidates", len(ladder.sizes), show) as advance:
            for batch in _batches(ladder, parallel=as_executor(executor) is not None):
                done = spread(partial(_attempt, self.first_fit), batch, executor, "", show)
                for candidate, outcome in zip(batch, done, strict=True):
                    if isinstance(outcome, self.fatal):
                        raise outcome
                    pool.outcomes[candidate.name] = outcome
                    pool.log_priors[candidate.name] = candidate.log_prior
                    names.append(candidate.name)
                    advance(1)
                    if ladder.enough and (ladder.stops is None or len(names) in ladder.stops):
                        if ladder.enough([pool.log_weight(name) for name in names]):
                            return names
        return names


def in_doubt(ranking: Ranking, reach: float) -> list[str]:
    """Name the unreliable candidates that are within `reach` nats, and three errors, of changing the lead."""
    merit, errors = ranking.merit, ranking.columns.log_evidence_se
    first, *others = ranking.ranked
    gaps = merit[first] - merit - 3 * errors
    gaps[first] = (gaps[others] - 3 * errors[first]).min() if others else -np.inf
    return [name for name in ranking.shaky if gaps[name] < reach]


def read_sizes(name: str, value: Any, least: int, most: int) -> int | list[int] | None:
    """Read an option such as `k` as one number, a sorted list of candidates, or None for automatic."""
    if value is None:
        return None
    if isinstance(value, str) or not np.iterable(value):
        return limits.whole_number(name, value, least, most)
    sizes = sorted({limits.whole_number(name, size, least, most) for size in value})
    if not sizes:
        raise DataError(f"{name} is an empty range. Give a number, a range, or None.")
    return sizes


def full_fit[F: Fit](kind: type[F], method: Method, sampling: Sampling, of: Candidate | Fit) -> F:
    """Do the usual work on a candidate: fit it, and cache its evidence."""
    fit = fit_problem(kind, of.problem, method, sampling)
    fit.scores.evidence()
    return fit


def with_evidence[F: Fit](fit: F, evidence: Evidence) -> F:
    """Return the fit with the figure that it is ranked by as its default evidence."""
    return replace(fit, cache={DEFAULT_EVIDENCE: evidence})


def sweep[F: Fit](
    kind: type[F],
    candidates: Sequence[Candidate],
    method: Method,
    sampling: Sampling,
    executor: Workers,
) -> F:
    """Make the plainest selection, in which every candidate is fitted in full."""
    selection = Selection(partial(full_fit, kind, choose(method) or "auto", sampling))
    return selection.run([Ladder(candidates)], sampling, executor)


class _CandidatePool[F: Fit]:
    """The candidates so far, each as its latest fit or the error that ruled it out."""

    def __init__(self) -> None:
        self.outcomes: dict[str, F | BayesModelsError] = {}
        self.log_priors: dict[str, float] = {}

    @property
    def fits(self) -> dict[str, F]:
        return {name: fit for name, fit in self.outcomes.items() if isinstance(fit, Fit)}

    @property
    def prior(self) -> dict[str, float]:
        """The fitted candidates' prior weights, scaled so that none overflows."""
        top = max(self.log_priors.values())
        return {name: float(np.exp(self.log_priors[name] - top)) for name in self.fits}

    def log_weight(self, name: str) -> float:
        """Return a candidate's log evidence plus its log prior, or minus infinity if it failed."""
        fit = self.outcomes[name]
        log = fit.scores.evidence().log if isinstance(fit, Fit) else np.nan
        return -np.inf if np.isnan(log) else log + self.log_priors[name]

    def ranking(self) -> Ranking:
        """Rank the fits by evidence. If every candidate failed, raise the first one's error."""
        if not self.fits:
            raise next(error for error in self.outcomes.values() if not isinstance(error, Fit))
        prior = pd.Series(self.prior)
        return by_evidence(
            {name: fit.scores for name, fit in self.fits.items()}, prior / prior.sum()
        )

    def refine(self, step: Refinement[F], executor: Workers, show: bool) -> list[str]:
        """Refit the candidates that a refinement picks, and return their names."""
        done: list[str] = []
        while names := [name for name in step.which(self.ranking()) if name not in done]:
            fits, work = [self.fits[name] for name in names], partial(_attempt, step.refit)
            refined = spread(work, fits, executor if len(fits) > 1 else None, "Refining", show)
            self.outcomes |= zip(names, refined, strict=True)
            done += names
            if not step.repeat:
                break
        return done


def _batches(ladder: Ladder, parallel: bool) -> Iterator[list[Candidate]]:
    """Yield a ladder's candidates in the batches that can be fitted together without much waste."""
    count, stops = len(ladder.sizes), ladder.stops
    if stops is None:
        stops = range(0, count, 1 if not parallel else BATCH if ladder.enough else count)
    for start, end in pairwise(sorted({0, *stops, count})):
        yield [ladder.candidate(size) for size in ladder.sizes[start:end]]


def _attempt[T, F: Fit](work: Callable[[T], F], item: T) -> F | BayesModelsError:
    """Do the work, and return its error in place of raising it, so that the other candidates go on."""
    try:
        return work(item)
    except BayesModelsError as error:
        return error
