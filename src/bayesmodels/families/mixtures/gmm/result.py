"""A fitted mixture: its clusters, what they are like, and how sure they are."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array, thin
from bayesmodels.core.progress import with_progress
from bayesmodels.core.records import record
from bayesmodels.data.tables.table import Table
from bayesmodels.errors import MethodError, listing
from bayesmodels.families.mixtures.gmm import checks, finding, plots
from bayesmodels.families.mixtures.gmm.description import SEVERAL_PARTITIONS, SLOW_NOTE
from bayesmodels.families.mixtures.gmm.humps import humps, typical
from bayesmodels.families.mixtures.gmm.problem import MixtureProblem
from bayesmodels.families.mixtures.gmm.profiles import profiles
from bayesmodels.multivariate.advice import OtherShapes
from bayesmodels.multivariate.result import MultivariateFit
from bayesmodels.multivariate.sizes import likely_sizes, sizes_note
from bayesmodels.reports.findings import Finding
from bayesmodels.results.checks import Statistic, on_sampled_rows
from bayesmodels.results.estimates import captioned

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VARIATIONAL = "variational"
"""The `method` of an evidence that is only a bound. Saved files hold this word."""
MOST_DRAWS = 1000
"""Averaging over this many draws gives a row's membership to about 0.01."""
FEWEST_DRAWS = 100
"""Even a long table gets this many, which give a membership to about 0.03."""
MEMBERSHIP_COST = 2e8
"""The nanoseconds within which the draws between those two are chosen."""
STABILITY_ROWS = 4000
"""Stability is judged on no more rows than this."""


@record()
class MixtureFit(MultivariateFit):
    """A fitted mixture, as `gmm.fit` returns it.

    Examples
    --------
    >>> bm.gmm.fit([0, 1, 2, 10, 11, 12], 2, method="mle", random_seed=0).k
    2
    """

    problem: MixtureProblem

    @property
    def k(self) -> int:
        """The number of components."""
        return self.problem.k

    @property
    def likely_k(self) -> range:
        """The plausible numbers of components, among those that were weighed."""
        return likely_sizes(self.k, self.candidates)

    @property
    def transformed(self) -> dict[str, str]:
        """The columns that were transformed, each with its transform, as `transform=` takes them."""
        columns = zip(self.problem.table.columns, self.problem.coding.columns, strict=True)
        return {name: column.transform for name, column in columns if column.transform}

    @cached_property
    def humps(self) -> tuple[tuple[int, ...], ...]:
        """The merged clusters: for each, the components that no valley in the density parts."""
        return humps(typical(self.posterior.draws))

    @property
    def notes(self) -> tuple[str, ...]:
        """What was done to the data, and what is uncertain about the clusters."""
        notes = list(self.problem.description.notes)
        if joined := "; ".join(listing(hump) for hump in self.humps if len(hump) > 1):
            notes.append(
                f"Some clusters form one hump ({joined}), with no gap between them, as the parts of a "
                "skewed cluster do. labels(merged=True) merges them."
            )
        notes += [
            *sizes_note(self.likely_k, "clusters"),
            *finding.instability_note(self._stability),
        ]
        if self._is_chosen and self.k == max(fit.k for fit in self.comparison.fits.values()):
            notes.append(
                f"No k above {self.k} was weighed, and one may fit better. "
                f"Try k=range({self.k}, {2 * self.k})."
            )
        of_sampler = self.posterior.diagnostics.notes
        notes += [note for note in of_sampler if note.startswith((SEVERAL_PARTITIONS, SLOW_NOTE))]
        return tuple(notes)

    @with_progress("Placing the rows")
    def profiles(self) -> pd.DataFrame:
        """What each cluster is like, in the data's units.

        Returns
        -------
        pandas.DataFrame
            A row for each cluster, with its `share` of the rows and a column for each of the data's:
            the median of a measurement, the commonest levels of labels, or the mean of a column
            that has only two numbers. A heap adds the share of the rows on it, as in `spending=0`.

        Examples
        --------
        >>> fit = bm.gmm.fit({"age": [20, 21, 22, 60, 61, 62]}, 2, method="mle", random_seed=0)
        >>> fit.profiles().round(1).to_dict("list")
        {'share': [0.5, 0.5], 'age': [21.0, 61.0]}
        """
        described = profiles(self.problem.table, self.problem.coding, self._fitted_memberships)
        return captioned(described, "", self.diagnostics.ok)

    @with_progress("Weighing other partitions")
    def stability(self) -> pd.Series:
        """How much of each cluster stays together in the other partitions that the data allow.

        It is the expected Jaccard index between the cluster and its best match, over the doubt
        about k, about the partition and about each row. Above 0.85 a cluster is very stable, and
        below 0.6 it is not to be relied on.

        Returns
        -------
        pandas.Series
            From 0 to 1, for each cluster.

        Examples
        --------
        >>> x = np.random.default_rng(0).normal(np.repeat([0, 20], 50))
        >>> bm.gmm.fit(x, 2, random_seed=0).stability().round(1).tolist()
        [1.0, 1.0]
        """
        if self._stability is None:
            raise MethodError(
                "Stability needs a posterior, and this fit is one point. Use method='auto'."
            )
        return pd.Series(
            self._stability, pd.RangeIndex(self.k, name="component"), name="stability", copy=True
        )

    @with_progress("Placing the rows")
    def responsibilities(self, x: Any = None, *, merged: bool = False) -> pd.DataFrame:
        """The probability that each row is from each component, averaged over the posterior.

        Parameters
        ----------
        x
            Rows with the fitted columns, which may have missing cells. None is the fitted table.
        merged
            Whether to add up the components of each of `humps`.

        Returns
        -------
        pandas.DataFrame
            A row for each row, and a column for each component or hump.

        Examples
        --------
        >>> fit = bm.gmm.fit([0, 1, 2, 10, 11, 12], 2, method="mle", random_seed=0)
        >>> fit.responsibilities([1.5, 6.0]).round(2).to_numpy().tolist()
        [[1.0, 0.0], [0.5, 0.5]]
        """
        table = self._rows(x)
        probabilities = self._memberships(table.values).T
        if merged:
            probabilities = np.column_stack(
                [probabilities[:, hump].sum(axis=1) for hump in self.humps]
            )
        columns = pd.RangeIndex(probabilities.shape[1], name="hump" if merged else "component")
        return pd.DataFrame(probabilities, table.index.copy(), columns)

    def labels(self, x: Any = None, *, merged: bool = False) -> pd.Series:
        """The most probable component of each row.

        Parameters
        ----------
        x
            Rows with the fitted columns, which may have missing cells. None is the fitted table.
        merged
            Whether to give the place of the most probable of `humps` instead.

        Returns
        -------
        pandas.Series
            Numbers from 0 to k - 1, which run roughly in the order of the first measured column.

        Examples
        --------
        >>> fit = bm.gmm.fit([0, 1, 2, 10, 11, 12], 2, method="mle", random_seed=0)
        >>> fit.labels([9.0, 3.0]).tolist()
        [1, 0]
        """
        probabilities = self.responsibilities(x, merged=merged)
        return probabilities.idxmax(axis="columns").rename(probabilities.columns.name)

    def plot(self) -> "Figure":
        """The clusters with their 95% ellipses; or one column's density; or each level's shares."""
        return next(iter(plots.pictures(self.problem, self.posterior.draws).values()))()

    def _rows(self, x: Any) -> Table:
        return self.problem.all_rows if x is None else self.problem.read(x)

    def _memberships(self, values: Array) -> Array:
        """Return these rows' probability of each component, averaged over the posterior: (k, rows)."""
        problem = self.problem
        cost = problem.sampler.rows.pass_cost(self.k) * len(values) / len(problem.table.values)
        draws = thin(
            self.posterior.draws, int(np.clip(MEMBERSHIP_COST / cost, FEWEST_DRAWS, MOST_DRAWS))
        )
        return problem.memberships(problem.variables.mixtures(draws), values)

    @cached_property
    def _fitted_memberships(self) -> Array:
        return self._memberships(self.problem.table.values)

    @cached_property
    def _stability(self) -> Array | None:
        """That of each cluster, or None if the fit is one point."""
        from bayesmodels.families.mixtures.gmm.stability import Rival, stability

        if self.posterior.kind == "point":
            return None
        rivals = [Rival(self.problem, self.posterior, 1.0)]
        if self.candidates:
            chances = self.candidates.probabilities
            rivals = [
                Rival(fit.problem, fit.posterior, chances[name])
                for name, fit in self.candidates.fits.items()
            ]
        values, rng = self.problem.table.values, self.sampling.rng("stability")
        rows = rng.permutation(len(values))[:STABILITY_ROWS]
        return stability(self._fitted_memberships[:, rows], values[rows], rivals, rng)

    @property
    def _is_chosen(self) -> bool:
        """Whether k was chosen among several."""
        return len({fit.k for fit in self.comparison.fits.values()}) > 1

    def _statistics(self, rng: np.random.Generator) -> Iterable[Statistic]:
        problem, statistics = self.problem, list[Statistic]()
        if problem.coding.measured:
            statistics += checks.of_measurements(super()._statistics(rng), problem)
        sample, more = on_sampled_rows(problem, rng), self._other_shapes.more_clusters
        assert isinstance(sample, MixtureProblem)
        cure = f"If one only restates the other, leave it out{f'; otherwise try {more}' if more else ''}."
        return statistics + checks.of_levels(sample, self.posterior.draws, rng, cure)

    @property
    def _other_shapes(self) -> OtherShapes:
        """The options to suggest if a check fails: those that were not weighed already."""
        weighed = [fit.problem for fit in self.comparison.fits.values()]
        has_larger = any(problem.k > self.k for problem in weighed)
        has_t = any(problem.components == "student_t" for problem in weighed)
        return OtherShapes(
            "" if has_larger else f"k={self.k + 1}", "" if has_t else "components='student_t'"
        )

    @property
    def _answers_quickly(self) -> bool:
        return True

    def _finding(self) -> Finding:
        problem = self.problem
        found = self._fitted_memberships, self._stability, len(self.humps), self._is_chosen
        clusters = finding.Clusters(problem.table, problem.coding, *found)
        return clusters.finding(plots.pictures(problem, self.posterior.draws))

    @property
    def _whole_table(self) -> str:
        return "profiles()"

    @property
    def _printed_caption(self) -> str:
        return "Each cluster's median, or its commonest level, is:"

    def _printed_table(self) -> pd.DataFrame:
        """Show the clusters' profiles, side by side. `summary()` has the parameters."""
        table = profiles(
            self.problem.table, self.problem.coding, self._fitted_memberships, most_levels=1
        )
        if self._stability is not None and self.k > 1:
            table.insert(1, "stability", self._stability)
        shares = table.columns.difference(self.problem.table.columns)  # all but the data's own
        table[shares] = table[shares].round(2)
        return table.rename(index="cluster {}".format).rename_axis(None).T
