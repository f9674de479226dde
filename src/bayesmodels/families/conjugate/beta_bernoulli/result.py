"""The fit of `beta_bernoulli`, with what compares groups: the best group, effects and pooling."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import blocks
from bayesmodels.core.records import record
from bayesmodels.data.tables.labels import with_levels
from bayesmodels.errors import DataError, MethodError
from bayesmodels.families.conjugate.beta_bernoulli.grouped import GroupedProblem
from bayesmodels.families.conjugate.beta_bernoulli.prior import CONCENTRATION, MEAN
from bayesmodels.families.conjugate.beta_bernoulli.solution import PooledSolution
from bayesmodels.families.conjugate.result import ConjugateFit
from bayesmodels.numerics.marginals import Fenced
from bayesmodels.reports.findings import Finding, span_grid
from bayesmodels.reports.numbers import percent
from bayesmodels.results import estimates

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RANKING_DRAWS = 250_000
"""With so many exact draws, a probability's standard error is at most 0.001."""
RANKING_CELLS = 10_000_000
"""The most draws x groups for a ranking, which bounds its time when there are over 40 groups."""
EFFECT_CELLS = 2_000_000
"""The most draws x contrasts for a table of effects, which bounds its memory."""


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
        levels, p = self._grouped.levels, self.posterior.draws["p"]
        estimates.require_kind(kind)
        if by is not None or name in estimates.NO_EFFECT:
            raise DataError("The groups are the only input: write effects(kind='ratio') for lift.")
        codes = with_levels(pd.Series(levels if at is None else at, name="at"), levels).cat.codes
        chosen = [levels[code] for code in codes]
        estimates.require_pairs("groups", chosen)
        if self._exact:  # more draws cost little
            count = min(RANKING_DRAWS, EFFECT_CELLS // max(len(levels), len(chosen) ** 2))
            if count > len(p):
                p = self._exact.sample(count, self.sampling.rng("effects"))["p"]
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
        from bayesmodels.reports.updating import groups_figure

        if not isinstance(self.problem, GroupedProblem):
            return ConjugateFit.plot(self)
        population = self.problem.population
        with np.errstate(invalid="ignore"):
            observed = population.successes / population.trials
        best = None if self.posterior.kind == "point" else self.probability_best().to_numpy()
        return groups_figure(self.problem.levels, self._quantiles("p"), observed, self._title, best)

    def _finding(self) -> Finding:
        if not isinstance(self.problem, GroupedProblem):
            return ConjugateFit._finding(self)
        spans = self._ranked_chances(self.problem.levels)
        first, span = next(iter(spans.items()))
        sentence = f"Group {first} has the highest estimated chance of success: {span}."
        if self.posterior.kind != "point":
            best = self.probability_best().rename(index=str)[first]
            sentence += f" The probability that it truly is the highest is {percent(best)}."
        sentence += self._coding_note
        title = f"The chance of success in {self.problem.observed.columns[0]}, by group"
        table = span_grid("Group", "Chance of success", spans)
        return Finding(title, sentence, table, {"Each group's chance.": self.plot})

    @property
    def _grouped(self) -> GroupedProblem:
        """The problem, for a method that needs groups and must refuse a fit without them."""
        if not isinstance(self.problem, GroupedProblem):
            raise MethodError("This fit has one chance for all its rows. Fit it with groups=.")
        return self.problem
