"""A posterior predictive distribution."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayesmodels.core import limits
from bayesmodels.core.arrays import Array, blocks
from bayesmodels.core.digests import digest, rounded
from bayesmodels.core.progress import with_progress
from bayesmodels.engines.base import Sampling, Seed
from bayesmodels.errors import counted
from bayesmodels.numerics.marginals import Blend, Marginals
from bayesmodels.problem import Predictive
from bayesmodels.reports.cards import Card, Carded
from bayesmodels.results.estimates import captioned

TYPICAL_DRAWS = 4000
"""The draws of a default fit. An average of models simulates as many."""
SHOWN_ROWS = 10
"""Printing computes only so many rows, so that it is quick however many there are."""


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Carded):
    """What new observations may be, with both noise and parameter uncertainty.

    Arrays have one entry for each row, or are rows x columns when there are several outputs.
    """

    predictive: Predictive
    sampling: Sampling
    problems: tuple[str, ...] = ()
    """The doubts about the fit that it came from."""

    @property
    def note(self) -> str:
        """What to know in reading it, such as that it extrapolates."""
        return self.predictive.note

    @property
    def reliable(self) -> bool:
        """Whether the fit that it came from passed its checks."""
        return not self.problems

    @property
    def index(self) -> pd.Index:
        """The rows' labels."""
        return self.predictive.index.copy()

    @property
    def columns(self) -> tuple[str, ...]:
        """The outputs' names."""
        return self.predictive.columns

    @property
    def mean(self) -> Array:
        """The mean of each predicted value."""
        return self._mean.copy()

    @property
    def sd(self) -> Array:
        """The standard deviation of each predicted value."""
        return self._moments[1].copy()

    @with_progress("Predicting")
    def quantile(self, q: float) -> Array:
        """A quantile of each predicted value.

        Parameters
        ----------
        q
            The probability of a value at or below it.

        Returns
        -------
        ndarray
            Shaped like `mean`.

        Examples
        --------
        >>> prediction = bm.gamma_poisson.fit([3], bm.priors.Gamma(2, 1)).predict()
        >>> float(prediction.quantile(0.5)[0])
        2.0
        """
        q = limits.probability("q", q)
        return self._gather(lambda block: [block.quantile(q)])[0]

    @with_progress("Predicting")
    def interval(self, prob: float = 0.95) -> tuple[Array, Array]:
        """The equal-tailed interval of each predicted value.

        Parameters
        ----------
        prob
            Its mass.

        Returns
        -------
        lower, upper : ndarray
            Each is shaped like `mean`.

        Examples
        --------
        >>> prediction = bm.gamma_poisson.fit([3], bm.priors.Gamma(2, 1)).predict()
        >>> [float(end[0]) for end in prediction.interval(0.9)]
        [0.0, 6.0]
        """
        tail = (1 - limits.probability("prob", prob)) / 2
        lower, upper = self._gather(lambda block: [block.quantile(tail), block.quantile(1 - tail)])
        return lower, upper

    @with_progress("Simulating")
    def draws(self, random_seed: Seed = None) -> Array:
        """One joint simulation for each posterior draw.

        Parameters
        ----------
        random_seed
            A seed other than the fit's.

        Returns
        -------
        ndarray
            (draws, rows), or (draws, rows, columns).

        Examples
        --------
        >>> prediction = bm.gamma_poisson.fit([3], bm.priors.Gamma(2, 1)).predict()
        >>> prediction.draws().shape
        (4000, 1)
        """
        sampling = self.sampling.reseeded(random_seed)
        if sampling.salt:  # one fit's predictions at other inputs need other noise
            sampling = replace(sampling, salt=digest(sampling.salt, rounded(self._moments)))
        return self.predictive.simulate(sampling.rng("prediction"))

    @with_progress("Predicting")
    def to_frame(self, prob: float = 0.95) -> pd.DataFrame:
        """The prediction as a table.

        Parameters
        ----------
        prob
            The mass of the interval.

        Returns
        -------
        DataFrame
            `mean`, `sd`, `lower` and `upper`. With several outputs, a row for each of each row's.

        Examples
        --------
        >>> prediction = bm.gamma_poisson.fit([3], bm.priors.Gamma(2, 1)).predict()
        >>> prediction.to_frame().round(2).iloc[0].tolist()
        [2.5, 1.94, 0.0, 7.0]
        """
        tail = (1 - limits.probability("prob", prob)) / 2
        return captioned(self._frame(self._summaries(tail), self.index), "", self.reliable)

    def __len__(self) -> int:
        return len(self.index)

    @cached_property
    def _mean(self) -> Array:
        """The means, which are often wanted alone and cost less than the sds."""
        if "_moments" in vars(self):
            return self._moments[0]
        return self._gather(lambda block: [block.mean])[0]

    @cached_property
    def _moments(self) -> Array:
        """The means and the sds, stacked."""
        return self._gather(lambda block: [block.mean, block.sd])

    def _gather(
        self, measure: Callable[[Marginals], Sequence[Array]], rows: int | None = None
    ) -> Array:
        """Apply `measure` to the first `rows` rows, or all, a block at a time: (figures, rows[, columns])."""
        rows, width = len(self) if rows is None else rows, len(self.columns)
        parts = blocks(rows, self.predictive.cost * width)
        cells = np.hstack([np.array(measure(self.predictive.marginals(part))) for part in parts])
        return cells.reshape(len(cells), rows, width) if self.predictive.vector else cells

    def _summaries(self, tail: float, rows: int | None = None) -> Array:
        """Return the mean, sd, lower and upper ends of the first `rows` rows, or of all."""
        return self._gather(
            lambda block: [block.mean, block.sd, block.quantile(tail), block.quantile(1 - tail)],
            rows,
        )

    def _frame(self, values: Iterable[Array], index: pd.Index) -> pd.DataFrame:
        """Tabulate the mean, sd, lower and upper ends, with a row for each predicted value."""
        if self.predictive.vector and len(self.columns) > 1:
            outputs = pd.Index(self.columns * len(index), name="column")
            index = pd.MultiIndex.from_arrays(
                [index.to_flat_index().repeat(len(self.columns)), outputs]
            )
        names = ("mean", "sd", "lower", "upper")
        return pd.DataFrame(dict(zip(names, map(np.ravel, values), strict=True)), index=index)

    @property
    def _shows_progress(self) -> bool:
        return self.sampling.progressbar

    def _card(self) -> Card:
        rows = min(len(self), SHOWN_ROWS)
        values = self._summaries(0.025, rows)
        more = ", ..." if len(self.columns) > 5 else ""
        title = f"Prediction of {', '.join(self.columns[:5])}{more}"
        facts = (counted(len(self), "row"), "95% intervals")
        table, lines = self._frame(values, self.index[:rows]), (self.note,) if self.note else ()
        return Card(title, facts, lines, self.problems, table, len(table) * len(self) // rows)


def noted(predictive: Predictive, *notes: str) -> Predictive:
    """Return the predictive with these notes after its own. Empty and repeated notes are dropped."""
    distinct = dict.fromkeys(filter(None, (predictive.note, *notes)))
    return replace(predictive, note=" ".join(distinct))


def averaged(parts: Sequence[Predictive], weights: Array) -> Predictive:
    """Mix several models' predictives for the same rows, by these weights."""

    def simulate(rng: np.random.Generator) -> Array:
        counts = rng.multinomial(TYPICAL_DRAWS, weights)
        chosen = [
            _simulations(part, count, rng).reshape(count, *shape)
            for part, count in zip(parts, counts, strict=True)
            if count
        ]
        return rng.permutation(np.concatenate(chosen))

    first = parts[0]
    shape = (len(first.index), len(first.columns)) if first.vector else (len(first.index),)
    return Predictive(
        first.index,
        first.columns,
        lambda rows: Blend([part.marginals(rows) for part in parts], weights),
        simulate,
        first.vector,
    )


def _simulations(predictive: Predictive, count: int, rng: np.random.Generator) -> Array:
    """Return `count` simulations, each with noise of its own even if the fit has fewer draws."""
    batches = [predictive.simulate(rng)]
    batches += [predictive.simulate(rng) for _ in range((count - 1) // len(batches[0]))]
    return rng.choice(np.concatenate(batches), count, replace=False)
