"""The models that `select` weighs, and their prior. A model is a row of booleans, one for each term."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from bayesmodels.core.arrays import Array, blocks, log_mean_exp, log_sum_exp

type ModelPrior = Literal["beta-binomial", "uniform"]
PARENT_DRAWS = 40_000


@dataclass(frozen=True, eq=False)
class Space:
    names: tuple[str, ...]
    owners: Array
    """The term of each column after the intercept."""
    needs: Array
    """(terms, terms): whether the first is in only with the second."""
    kept: Array
    omitted: Array
    model_prior: ModelPrior
    rows: float

    @cached_property
    def free(self) -> Array:
        """The places of the terms that may be in or out."""
        return np.flatnonzero(~self.kept & ~self.omitted)

    @cached_property
    def widths(self) -> Array:
        return np.bincount(self.owners, minlength=len(self.names))

    @cached_property
    def most(self) -> int:
        """How many of the free terms may be in.

        Where they could use up the rows, some set fits any response, so half as many are allowed.
        """
        spare, widths = self.rows - 1 - self.widths[self.kept].sum(), self.widths[self.free]
        if widths.sum() < spare or not len(widths):
            return len(widths)
        return max(1, int(spare / 2 / widths.mean()))

    @cached_property
    def log_weights(self) -> Array:
        """The unnormalised prior of one model, by its number of free terms."""
        sizes = np.arange(len(self.free) + 1)
        logs = -_log_choose(len(self.free), sizes) * (self.model_prior == "beta-binomial")
        return np.where(sizes <= self.most, logs, -np.inf)

    def eligible(self, models: Array) -> Array:
        """For each model, the terms whose parts are all in it."""
        parts = self.needs.any(axis=0)
        return (~models[:, parts]).astype(float) @ self.needs[:, parts].T == 0

    def log_total_weight(self, rng: np.random.Generator) -> tuple[float, float]:
        """The log of the sum of the weights, and its error, which is zero without interactions.

        Only the terms that others need are drawn. Given those, the sum is over sizes.
        """
        from scipy.special import betaln

        needed = self.needs[self.free].any(axis=0)
        parents, leaves = self.free[needed[self.free]], self.free[~needed[self.free]]
        count = PARENT_DRAWS if len(parents) else 1
        shares, logs, added = rng.random(count), np.empty(count), np.arange(len(leaves) + 1)
        weights = np.pad(self.log_weights, (0, len(leaves)), constant_values=-np.inf)
        for part in blocks(count, 8 * len(self.names)):
            models = np.tile(self.kept, (part.stop - part.start, 1))
            offered = np.zeros(len(models))
            for term in parents[np.argsort(self.needs[parents].sum(axis=1), kind="stable")]:
                allowed = models[:, self.needs[term]].all(axis=1)
                models[:, term] = allowed & (rng.random(len(models)) < shares[part])
                offered += allowed
            size, room = models[:, parents].sum(axis=1), self.eligible(models)[:, leaves].sum(1)
            pairs, which = np.unique(np.c_[size, room], axis=0, return_inverse=True)
            terms = _log_choose(pairs[:, 1:], added) + weights[pairs[:, :1] + added]
            logs[part] = log_sum_exp(terms, axis=1)[which] - betaln(size + 1, offered - size + 1)
        log = float(log_mean_exp(logs))
        return log, float(np.exp(logs - log).std() / np.sqrt(count))

    def label(self, model: Array) -> str:
        return " + ".join(np.array(self.names, dtype=object)[model]) or "1"


def _log_choose(n: Array | int, k: Array) -> Array:
    from scipy.special import gammaln

    return gammaln(n + 1) - gammaln(k + 1) - gammaln(np.maximum(n - k + 1, 0))
