"""The part of a fit that scores it: the evidence, cross-validation and information criteria."""

from typing import Any

from bayesmodels.core.executors import Workers
from bayesmodels.core.progress import with_progress
from bayesmodels.core.records import record
from bayesmodels.data.tables.fold_groups import group_numbers
from bayesmodels.errors import warn_of
from bayesmodels.problem import Evidence
from bayesmodels.results.base import BaseFit
from bayesmodels.scores.criteria import BestFit, CodeLength, Occam
from bayesmodels.scores.pointwise import PredictiveScore


@record()
class ScoredFit(BaseFit):
    """A fit's scores, each of which warns if it is not reliable."""

    @with_progress("Computing the evidence")
    def evidence(
        self,
        method: str = "auto",
        *,
        target_se: float | None = None,
        assume_normalized: bool = False,
    ) -> Evidence:
        """The log marginal likelihood.

        For a regression with no stated prior, it is that under `priors.TermScales`.

        Parameters
        ----------
        method
            "auto" (the best that the model allows), "exact", "bridge", "importance", "smc",
            "laplace" or "elbo".
        target_se
            Sampling goes on until the error is below this, within a budget. The default is 0.05
            or, for a candidate that a family chose among, the figure that it was ranked by.
        assume_normalized
            Vouches for a prior whose total mass could not be checked.

        Returns
        -------
        Evidence
            With `.log`, `.se`, `.method`, `.reliable` and `.note`.

        Examples
        --------
        >>> round(bm.gamma_poisson.fit([0], bm.priors.Gamma(1, 1)).evidence().log, 3)  # log(1 / 2)
        -0.693
        """
        evidence = self.scores.evidence(method, target_se, assume_normalized)
        return evidence if method == "elbo" else flagged(evidence)

    @with_progress("Cross-validating")
    def loo(self, *, refits: int | None = None, executor: Workers = None) -> PredictiveScore:
        """Leave-one-out cross-validation.

        Parameters
        ----------
        refits
            Rows that importance sampling cannot handle are mended by moment matching, and then by
            at most this many refits: by default 20, or fewer if they are slow.
        executor
            A `concurrent.futures.Executor` or a Dask `Client`, over which to spread the refits.

        Returns
        -------
        PredictiveScore
            With `.elpd`, `.se`, `.p`, `.pointwise` and `.reliable`.

        Examples
        --------
        >>> round(bm.gamma_poisson.fit([0, 0], bm.priors.Gamma(1, 1)).loo().elpd, 3)  # 2 log(2 / 3)
        -0.811
        """
        return flagged(self.scores.loo(refits, executor))

    @with_progress("Computing WAIC")
    def waic(self) -> PredictiveScore:
        """The widely applicable information criterion.

        Returns
        -------
        PredictiveScore
            On the scale of `loo`: higher is better.

        Examples
        --------
        >>> fit = bm.gamma_poisson.fit([3, 1, 4] * 10, random_seed=0)
        >>> abs(fit.waic().elpd - fit.loo().elpd) < 0.1
        True
        """
        return flagged(self.scores.waic())

    @with_progress("Cross-validating")
    def kfold(
        self,
        k: int | None = None,
        *,
        groups: Any = None,
        refits: int | None = None,
        executor: Workers = None,
    ) -> PredictiveScore:
        """K-fold cross-validation.

        Parameters
        ----------
        k
            The number of folds, 10 by default.
        groups
            A label for each row or, in a regression, the name of an input. Folds then hold whole
            groups, so the score is for rows of new ones.
        refits, executor
            As for `loo`. The refits mend rows in the tails, and are counted for each fold.

        Returns
        -------
        PredictiveScore
            On the scale of `loo`.

        Examples
        --------
        >>> round(bm.gamma_poisson.fit([0, 0], bm.priors.Gamma(1, 1)).kfold(2).elpd, 3)
        -0.811
        """
        numbers = None
        if groups is not None:
            numbers = group_numbers(self._group_labels(groups), self.problem.observed.index)
        return flagged(self.scores.kfold(k, refits, executor, numbers))

    @with_progress("Finding the best fit")
    def bic(self) -> float:
        """-2 log L + parameters x log(rows), at the maximum likelihood.

        Returns
        -------
        float
            Lower is better.

        Examples
        --------
        >>> round(bm.gamma_poisson.fit([1, 1]).bic(), 3)  # 4 + log 2
        4.693
        """
        return flagged(self.scores.best_fit()).bic

    @with_progress("Finding the best fit")
    def aic(self) -> float:
        """-2 log L + 2 x parameters, at the maximum likelihood.

        Returns
        -------
        float
            Lower is better.

        Examples
        --------
        >>> round(bm.gamma_poisson.fit([1, 1]).aic(), 3)
        6.0
        """
        return flagged(self.scores.best_fit()).aic

    @with_progress("Finding the best fit")
    def mdl(self, precision: Any = None) -> CodeLength:
        """The length of a two-part code.

        Parameters
        ----------
        precision
            The width to which continuous data are coded, once or for each column. By default it
            is their last recorded decimal place.

        Returns
        -------
        CodeLength
            With `.bits`, `.model_bits` and `.data_bits`.

        Examples
        --------
        >>> round(bm.beta_bernoulli.fit([0, 1, 0, 1]).mdl().bits, 3)  # 1 for the model, 4 for the data
        5.0
        """
        return flagged(self.scores.mdl(precision))

    @with_progress("Computing the evidence")
    def occam(self) -> Occam:
        """The log evidence, split into the best fit and the price of the model's flexibility.

        Returns
        -------
        Occam
            With `.log_likelihood` and `.log_factor`.

        Examples
        --------
        >>> bm.beta_bernoulli.fit([0, 1], prior=bm.priors.Beta(1, 1)).occam()  # 1/6 = 1/4 x 2/3
        log evidence -1.79 = best-fit log likelihood -1.39 + log Occam factor -0.41.
        """
        return flagged(self.scores.occam())

    def _group_labels(self, groups: Any) -> Any:
        """Turn the `groups` of `kfold` into a label for each scored row.

        A family may take a column's name.
        """
        return groups


def flagged[S: (Evidence, PredictiveScore, BestFit, CodeLength, Occam)](score: S) -> S:
    """Return the score, after a warning if it is not reliable."""
    warn_of(() if score.reliable else (score.note,))
    return score
