"""The models that `select` weighs, and their prior. A model is a row of booleans, one for each term."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from bayesmodels.core.arrays import Array, blocks, log_mean_exp, log_sum_exp

type ModelPrior = Literal["beta-binomial", "uniform"]
PARENT_DRAWS = 40_000
"""The importance draws for the prior's total weight. Its error falls as their square root, and is
counted in that of the evidence."""


@dataclass(frozen=True, eq=False)
class ModelSpace:
    """The candidate terms, the rules on which of them may be in together, and the prior over models."""

    names: tuple[str, ...]
    term_of_column: Array
    """The position of the term that each column after the intercept belongs to."""
    needs: Array
    """Whether the term of the row may be in only with that of the column. Shape (terms, terms)."""
    kept: Array
    """Whether each term is in every model."""
    omitted: Array
    """Whether each term is in no model."""
    model_prior: ModelPrior
    rows: float

    @cached_property
    def free(self) -> Array:
        """The positions of the terms that may be in or out."""
        return np.flatnonzero(~self.kept & ~self.omitted)

    @cached_property
    def widths(self) -> Array:
        """The number of columns of each term."""
        return np.bincount(self.term_of_column, minlength=len(self.names))

    @cached_property
    def max_size(self) -> int:
        """The most free terms that a model may have.

        If they could use up the rows, some set would fit any response. They may then fill only half
        of the spare rows.
        """
        spare, widths = self.rows - 1 - self.widths[self.kept].sum(), self.widths[self.free]
        if widths.sum() < spare or not len(widths):
            return len(widths)
        return max(1, int(spare / 2 / widths.mean()))

    @cached_property
    def log_weights(self) -> Array:
        """The unnormalised log prior of one model, indexed by its number of free terms."""
        sizes = np.arange(len(self.free) + 1)
        is_uniform = self.model_prior == "uniform"
        logs = np.zeros(len(sizes)) if is_uniform else -_log_choose(len(self.free), sizes)
        return np.where(sizes <= self.max_size, logs, -np.inf)

    def eligible(self, models: Array) -> Array:
        """Return whether all of each term's parts are in each model. Shape (models, terms)."""
        parts = self.needs.any(axis=0)
        return (~models[:, parts]).astype(float) @ self.needs[:, parts].T == 0

    def log_total_weight(self, rng: np.random.Generator) -> tuple[float, float]:
        """Return the log of the prior weights' sum over all allowed models, and its standard error.

        The *parents*, which other terms need, are importance sampled with a uniformly drawn chance
        of being in. Given them, the sum over the other terms, the *leaves*, is exact. So without
        interactions the error is zero.
        """
        from scipy.special import betaln

        needed = self.needs[self.free].any(axis=0)
        parents, leaves = self.free[needed[self.free]], self.free[~needed[self.free]]
        count = PARENT_DRAWS if len(parents) else 1
        chances, log_estimates, added = (
            rng.random(count),
            np.empty(count),
            np.arange(len(leaves) + 1),
        )
        log_weights = np.pad(self.log_weights, (0, len(leaves)), constant_values=-np.inf)
        for part in blocks(count, 8 * len(self.names)):
            models = np.tile(self.kept, (part.stop - part.start, 1))
            offered = np.zeros(len(models))
            for term in parents[np.argsort(self.needs[parents].sum(axis=1), kind="stable")]:
                allowed = models[:, self.needs[term]].all(axis=1)
                models[:, term] = allowed & (rng.random(len(models)) < chances[part])
                offered += allowed
            size, eligible_leaves = (
                models[:, parents].sum(axis=1),
                self.eligible(models)[:, leaves].sum(1),
            )
            pairs, which = np.unique(np.c_[size, eligible_leaves], axis=0, return_inverse=True)
            log_terms = _log_choose(pairs[:, 1:], added) + log_weights[pairs[:, :1] + added]
            log_estimates[part] = log_sum_exp(log_terms, axis=1)[which] - betaln(
                size + 1, offered - size + 1
            )
        log = float(log_mean_exp(log_estimates))
        return log, float(np.exp(log_estimates - log).std() / np.sqrt(count))

    def label(self, model: Array) -> str:
        """Write a model as the right side of a formula."""
        return " + ".join(np.array(self.names, dtype=object)[model]) or "1"


def _log_choose(n: Array | int, k: Array) -> Array:
    """Return the log of n choose k, which is -inf if k exceeds n."""
    from scipy.special import gammaln

    return gammaln(n + 1) - gammaln(k + 1) - gammaln(np.maximum(n - k + 1, 0))
