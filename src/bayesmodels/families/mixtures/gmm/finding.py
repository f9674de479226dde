"""The headline of a mixture's report: its clusters, and how they differ."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.data.tables.table import Table
from bayesmodels.errors import counted
from bayesmodels.families.mixtures.gmm import profiles
from bayesmodels.families.mixtures.gmm.coding import Coding
from bayesmodels.reports.findings import Finding, joined, rounded_text
from bayesmodels.reports.report import Cell, ReportTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SURE = 0.9
"""A row counts as surely placed if one cluster has more than this probability."""
STABLE = 0.6
"""Below this Jaccard index, a cluster is not to be relied on (Hennig 2007)."""
YEARS = (1000, 2200)
"""A column that lies wholly in this range may hold years, which take no thousands separator."""


@dataclass(frozen=True, eq=False)
class Clusters:
    """What a report says of a mixture."""

    table: Table
    coding: Coding
    memberships: Array
    """Each row's probability of each cluster: (k, rows)."""
    stability: Array | None
    """That of each cluster, unless the fit is one point."""
    humps: int
    """How many groups are left once overlapping components are merged."""
    is_chosen: bool
    """Whether the number of clusters was found, rather than given."""

    def finding(self, pictures: Mapping[str, Callable[[], "Figure"]]) -> Finding:
        order = np.argsort(
            -profiles.informativeness(self.table, self.coding, self.memberships), kind="stable"
        )
        table = self._profiles(order)
        leads = {name: _lead(name, table) for name in self.table.columns}
        return Finding(
            "Clusters in the data", self._sentence(order[0]), table, pictures, leads=leads
        )

    def _sentence(self, most_telling: int) -> str:
        k, columns = len(self.memberships), self.table.columns
        if k == 1 and not self.is_chosen:
            return "As asked, the rows are described as one group."
        if k == 1:
            sentences = ["The rows are best described as one group, with no separate clusters."]
        elif self.humps == 1 and self.is_chosen:
            sentences = [
                "The rows form one hump, with no gap between groups. It is not bell-shaped, as when a "
                f"cluster is skewed or groups overlap, so it takes {k} components to describe."
            ]
        else:
            opening = (
                "As asked, the rows are divided into"
                if not self.is_chosen
                else "The rows fall into"
            )
            shares = joined((f"{share:.0%}" for share in self.memberships.mean(axis=1)), 12)
            sure = np.mean(self.memberships.max(axis=0) > SURE)
            sentences = [f"{opening} {k} clusters, which hold {shares} of them."]
            if len(columns) > 1:
                sentences.append(f"They differ most in {columns[most_telling]}.")
            sentences.append(f"For {sure:.0%} of the rows, the cluster is over {SURE:.0%} certain.")
            if self.humps < k:
                sentences.append(
                    f"Some overlap, so there may be only {counted(self.humps, 'distinct group')}."
                )
        return " ".join(sentences)

    def _profiles(self, order: Array) -> ReportTable:
        """Tabulate the clusters side by side, with the table's columns in this order."""
        table, memberships = self.table, self.memberships
        described = profiles.profiles(table, self.coding, memberships)
        shares = [Cell(f"{share:.0%}", bar=(0, share), strong=True) for share in described["share"]]
        rows = [("Share of the rows", shares)]
        if self.stability is not None and len(memberships) > 1:
            rows.append(
                ("Stability, out of 1", [Cell(f"{figure:.2f}") for figure in self.stability])
            )
        for j in order:
            name, column, values = table.columns[j], self.coding.columns[j], table.values[:, j]
            if name in table.levels:
                rows.append((name, [Cell(text) for text in described[profiles.heading(name)]]))
                continue
            if column.is_measured:
                rows.append((name, _quartile_cells(values, memberships)))
            atoms = column.atoms if column.is_measured else column.atoms[1:]
            for atom, of_atom in zip(
                atoms, profiles.atom_shares(values, atoms, memberships).T, strict=True
            ):
                cells = [Cell("" if np.isnan(share) else f"{share:.0%}") for share in of_atom]
                rows.append((f"{name} is {atom:.12g}", cells))
        story = (
            "Each cluster's median, with the range of its middle half, or its commonest levels. The "
            "columns that part the clusters best come first."
        )
        return ReportTable("", [f"cluster {c}" for c in range(len(memberships))], rows, story=story)


def instability_note(stability: Array | None) -> tuple[str, ...]:
    """Name the clusters that are unstable, if any are."""
    if stability is None or not len(unstable := np.flatnonzero(stability < STABLE)):
        return ()
    subject = (
        f"Clusters {joined(unstable, 12)} are" if len(unstable) > 1 else f"Cluster {unstable[0]} is"
    )
    return (f"{subject} unstable: many of those rows could as well be grouped otherwise.",)


def _lead(column: str, table: ReportTable) -> str:
    """Read out the first row of the table of profiles that is about this column."""
    for label, cells in table.rows:
        figures = "; ".join(
            f"{cell.text or 'unknown'} in cluster {c}" for c, cell in enumerate(cells)
        )
        if label == column:
            return f"The typical {column} is: {figures}."
        if label.startswith(f"{column} is "):
            return f"The share of rows in which {label} is: {figures}."
    return f"{column} has one value in all the clusters."


def _quartile_cells(values: Array, memberships: Array) -> list[Cell]:
    """Write each cluster's median and quartiles, to two digits of a typical cluster's spread."""
    lower, median, upper = (profiles.quantiles(values, memberships, q) for q in (0.25, 0.5, 0.75))
    widths = (upper - lower)[upper > lower]
    error = np.median(widths) if len(widths) else np.nanstd(values)
    error = (
        max(error, 10.0) if np.all(np.nan_to_num(values) % 1 == 0) else error
    )  # counts get no decimals
    present = values[~np.isnan(values)]
    could_be_years = np.all((present >= YEARS[0]) & (present <= YEARS[1]))

    def text(value: float) -> str:
        if could_be_years and not np.any(present % 1):
            return f"{value:.0f}"
        return rounded_text(value, error).replace(",", "" if could_be_years else ",")

    return [
        Cell() if np.isnan(middle) else Cell(text(middle), f"{text(low)} to {text(high)}")
        for low, middle, high in zip(lower, median, upper, strict=True)
    ]
