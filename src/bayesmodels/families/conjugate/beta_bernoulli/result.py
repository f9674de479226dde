"""The fit of `beta_bernoulli`, with what compares groups: the best group, effects and pooling."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, blocks
from bayesmodels.core.records import record
from bayesmodels.data.tables.labels import with_levels
from bayesmodels.errors import DataError, MethodError
from bayesmodels.families.conjugate.beta_bernoulli.grouped import GroupedProblem
from bayesmodels.families.conjugate.beta_bernoulli.prior import CONCENTRATION, MEAN
from bayesmodels.families.conjugate.beta_bernoulli.solution import PooledSolution
from bayesmodels.families.conjugate.result import ConjugateFit
from bayesmodels.numerics.marginals import Fenced
from bayesmodels.reports.choices import MOST_OPTIONS, Choice
from bayesmodels.reports.findings import Finding, capitalised, span_grid
from bayesmodels.reports.names import are_traits, is_unwanted
from bayesmodels.reports.numbers import percent
from bayesmodels.reports.question import OPEN_QUESTION, Question
from bayesmodels.reports.report import Cell
from bayesmodels.results import estimates, summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RANKING_DRAWS = 250_000
"""With so many exact draws, a probability's standard error is at most 0.001."""
RANKING_CELLS = 10_000_000
"""The most draws x groups for a ranking, which bounds its time when there are over 40 groups."""
EFFECT_CELLS = 2_000_000
"""The most draws x contrasts for a table of effects, which bounds its memory."""
UNNAMED = ("y", "successes")
"""Names of the outcomes that tell a reader nothing."""


@record()
class BernoulliFit(ConjugateFit):
    """A fitted chance of success, or one for each group."""

    def probability_best(self, lowest: bool = False) -> pd.Series:
        """The probability that each group has the highest `p`.

        An exact fit makes its own draws: with up to 40 groups, the error is at most 0.001.

        Parameters
        ----------
        lowest
            Whether the lowest `p` is the best.

        Returns
        -------
        pandas.Series
            By group. It sums to one.

        Examples
        --------
        >>> fit = bm.beta_bernoulli.fit([1, 0], groups=["A", "B"], prior="flat", random_seed=0)
        >>> fit.probability_best().round(1).to_dict()  # 5/6 and 1/6
        {'A': 0.8, 'B': 0.2}
        """
        levels = self._grouped.levels
        if self.posterior.kind == "point":
            raise MethodError(f"A {self.method!r} fit is one point. Use method='auto'.")
        batches = iter([self.posterior.draws])
        if self._exact:
            rng = self.sampling.rng("best")
            total = max(self.sampling.total, min(RANKING_DRAWS, RANKING_CELLS // len(levels)))
            parts = blocks(total, len(levels))
            batches = (self._exact.sample(part.stop - part.start, rng) for part in parts)
        wins = np.zeros(len(levels))
        for draws in batches:
            merit = -draws["p"] if lowest else draws["p"]
            leading = merit == merit.max(axis=1, keepdims=True)  # draws can tie at 0 or 1
            wins += (leading / leading.sum(axis=1, keepdims=True)).sum(axis=0)
        return pd.Series(wins / wins.sum(), pd.Index(levels, name="group"), name="probability")

    def effects(
        self,
        name: str | None = None,
        by: None = None,
        kind: estimates.Kind = "difference",
        *,
        at: Sequence[Hashable] | None = None,
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """Each later group's chance against each earlier one's, as a regression gives them.

        Parameters
        ----------
        name, by
            The groups are the only input: `name` is just a label for them, and `by` must be None.
        kind
            "difference", or "ratio" for the lift.
        at
            The groups to compare, in order. By default, all.
        prob
            The mass of the interval.

        Returns
        -------
        pandas.DataFrame
            `mean`, `sd`, `lower`, `upper`, and `probability_greater`, that the later is higher.

        Examples
        --------
        >>> fit = bm.beta_bernoulli.fit([1, 0], groups=["A", "B"], prior="flat", random_seed=0)
        >>> fit.effects()["probability_greater"].round(2).to_dict()  # 1/6
        {'B - A': 0.17}
        """
        levels = self._grouped.levels
        estimates.require_kind(kind)
        if by is not None or name in estimates.NO_EFFECT:
            raise DataError("The groups are the only input: write effects(kind='ratio') for lift.")
        codes = with_levels(pd.Series(levels if at is None else at, name="at"), levels).cat.codes
        chosen = [levels[code] for code in codes]
        estimates.require_pairs("groups", chosen)
        p = self._many_draws(len(chosen) ** 2)
        chances = np.log(estimates.odds(p[:, codes])) if kind == "link" else p[:, codes]
        draws = estimates.contrasts(chances, kind)
        index = pd.Index(estimates.contrast_labels(chosen, kind), name=name or "group")
        table = estimates.estimates(
            Fenced(draws) if estimates.is_ratio(kind) else draws, index, prob, kind
        )
        return estimates.captioned(
            table,
            "difference in log odds" if kind == "link" else f"{kind.replace('_', ' ')} in chance",
            self.diagnostics.ok,
        )

    @property
    def hyperparameters(self) -> pd.Series:
        """The groups' shared Beta prior, and the effective number of parameters.

        `alpha` and `beta` are their fixed or tuned values or, if integrated out, their posterior
        geometric means. A group of n trials counts as n / (n + concentration) parameters.
        """
        solution, trials = self._grouped.exact, self._grouped.population.trials
        if isinstance(solution, PooledSolution):
            alphas, betas, weights = solution.nodes
            alpha, beta = solution.geometric_means
            effective = weights @ (trials / (trials + alphas + betas)).sum(axis=1)
        elif np.ptp(solution.prior.eta, axis=0).any():
            raise MethodError("Each group has its own prior, which fit.prior shows.")
        else:
            alpha, beta = solution.prior.eta[0]
            effective = np.sum(trials / (trials + alpha + beta))
        named = {MEAN: alpha / (alpha + beta), CONCENTRATION: alpha + beta}
        return pd.Series(named | {"alpha": alpha, "beta": beta, "effective_parameters": effective})

    @property
    def effective_parameters(self) -> float:
        """How many of the groups' chances their own data, rather than the prior, determine."""
        return float(self.hyperparameters["effective_parameters"])

    def plot(self) -> "Figure":
        """The prior against the posterior or, with groups, their chances side by side."""
        if not isinstance(self.problem, GroupedProblem):
            return ConjugateFit.plot(self)
        return self._groups_figure(lowest=False)

    def _groups_figure(self, lowest: bool) -> "Figure":
        from bayesmodels.reports.updating import groups_figure

        population, levels = self._grouped.population, self._grouped.levels
        with np.errstate(invalid="ignore"):
            observed = population.successes / population.trials
        best = None if self.posterior.kind == "point" else self.probability_best(lowest).to_numpy()
        return groups_figure(
            levels, self._quantiles("p"), observed, self._title, best, lowest=lowest
        )

    def _answer(self, question: Question) -> Finding:
        if not isinstance(self.problem, GroupedProblem):
            return super()._answer(question)
        return self._finding(question)

    def _finding(self, question: Question = OPEN_QUESTION) -> Finding:
        """Compare a few groups as the options of an A/B test, and rank many.

        The focus is one of the groups or else, like the `name` in `effects`, a word for them all.
        """
        if not isinstance(self.problem, GroupedProblem):
            return ConjugateFit._finding(self)
        levels, column = self.problem.levels, self.problem.observed.columns[0]
        labels, focus = list(map(str, levels)), str(question.focus)
        noun = "group" if question.focus is None or focus in labels else focus
        sizes = [Cell(f"{trials:,.0f}") for trials in self.problem.population.trials]
        outcome = self._outcome
        can_choose = len(levels) > 1 and self.posterior.kind != "point"
        if not can_choose:
            question.refuse_a_choice()
        caption = f"The {outcome}, for each {noun}."
        are_options = len(levels) <= MOST_OPTIONS and not are_traits(noun, levels)
        if can_choose and (are_options or question.asks_for_a_choice):
            means = [span.percent for span in summary.spans(self.scores, ["p"]).values()]
            draws = 100 * self._many_draws(len(levels) ** 2)
            choice = Choice(
                noun,
                levels,
                sizes,
                outcome,
                draws,
                means,
                question,
                is_unwanted(column, self._grouped.coding.success),
            )
            sentence = choice.sentence(labels.index(focus) if focus in labels else None)
            title = f"Which {noun} is best?"
            return Finding(
                title,
                sentence,
                choice.table,
                {caption: partial(self._groups_figure, choice.lower_is_better)},
                recommendation=choice.recommendation,
            )
        spans = self._ranked_chances(levels)
        first, span = next(iter(spans.items()))
        sentence = f"{capitalised(noun)} {first} has the highest estimated {outcome}: {span}."
        if can_choose:
            best = self.probability_best().rename(index=str)[first]
            sentence += f" The probability that it truly is the highest is {percent(best)}."
        if focus in labels:
            sentence = f"In group {focus}, the {outcome} is {spans[focus]}. {sentence}"
        table = span_grid(capitalised(noun), capitalised(outcome), spans)
        rows = [(label, [sizes[labels.index(label)], *cells]) for label, cells in table.rows]
        table = replace(table, columns=["Sample size", *table.columns], rows=rows)
        return Finding(f"The {outcome}, by {noun}", sentence, table, {caption: self.plot})

    @property
    def _outcome(self) -> str:
        """What `p` is, in words that follow "the"."""
        column, success = self.problem.observed.columns[0], self._grouped.coding.success
        if success is None:
            return "chance of success" if column in UNNAMED else f"chance of {column}"
        return (
            f"chance of “{success}”" if column in UNNAMED else f"chance that {column} is {success}"
        )

    def _many_draws(self, width: int) -> Array:
        """Return draws of `p`: for an exact fit, as many as suit so many quantities derived from each."""
        draws = self.posterior.draws["p"]
        count = min(RANKING_DRAWS, EFFECT_CELLS // max(draws.shape[1], width))
        if self._exact and count > len(draws):
            return self._exact.sample(count, self.sampling.rng("effects"))["p"]
        return draws

    @property
    def _grouped(self) -> GroupedProblem:
        """The problem, for a method that needs groups and must refuse a fit without them."""
        if not isinstance(self.problem, GroupedProblem):
            raise MethodError("This fit has one chance for all its rows. Fit it with groups=.")
        return self.problem
