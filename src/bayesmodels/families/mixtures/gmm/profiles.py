"""What each cluster is like, in the units and the labels of the user's own table."""

import numpy as np
import pandas as pd

from bayesmodels.core.arrays import Array
from bayesmodels.data.tables.table import Table
from bayesmodels.families.mixtures.gmm.coding import Coding

MOST_LEVELS_SHOWN = 3
ENOUGH_SHARE = 0.75
"""Levels are listed, commonest first, until they cover this share of the cluster."""
LEAST_ROWS = 0.05
"""A cluster that expects fewer values of a column than this has no typical one."""
OWN_NAMES = ("share", "stability")
"""The figures that stand beside the user's columns. A column of the same name is marked."""


def profiles(
    table: Table, coding: Coding, memberships: Array, most_levels: int = MOST_LEVELS_SHOWN
) -> pd.DataFrame:
    """Describe each cluster by the table's rows, weighted by their (k, rows) memberships.

    A measurement gets its median, with the share of the rows on each of its heaps. Labels get their
    commonest levels, and a column of two numbers its mean.
    """
    described: dict[str, object] = {"share": memberships.mean(axis=1)}
    for name, column, values in zip(table.columns, coding.columns, table.values.T, strict=True):
        shares = atom_shares(values, column.atoms, memberships)
        if name in table.levels:
            described[heading(name)] = [
                _commonest(table.levels[name], its_shares, most_levels) for its_shares in shares
            ]
        elif not column.is_measured:
            described[heading(name)] = shares @ column.atoms
        else:
            described[heading(name)] = quantiles(values, memberships, 0.5)
            described |= {
                f"{name}={atom:.12g}": shares[:, a] for a, atom in enumerate(column.atoms)
            }
    return pd.DataFrame(described).rename_axis("component")


def heading(name: str) -> str:
    """Return the heading of one of the user's columns in the table of profiles."""
    return f"{name} (column)" if name in OWN_NAMES else name


def atom_shares(values: Array, atoms: tuple[float, ...], memberships: Array) -> Array:
    """Return the share of each cluster's present cells that have each of these values: (k, atoms)."""
    totals = memberships @ ~np.isnan(values)
    counts = memberships @ (values[:, None] == np.array(atoms))
    return counts / np.where(totals < LEAST_ROWS, np.nan, totals)[:, None]


def quantiles(values: Array, memberships: Array, q: float) -> Array:
    """Return a weighted quantile of one column in each cluster, which is one of its values: (k,)."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    if not len(order):
        return np.full(len(memberships), np.nan)
    below = np.cumsum(memberships[:, order], axis=1)
    found = values[order][np.argmax(below >= q * below[:, -1:], axis=1)]
    return np.where(below[:, -1] < LEAST_ROWS, np.nan, found)


def informativeness(table: Table, coding: Coding, memberships: Array) -> Array:
    """Say how much each column tells of a row's cluster, as a mutual information in nats: (columns,).

    Measurements are put in bins of equal count, so that they compare with labels and skew does not matter.
    """
    bins, figures = max(2, min(8, int(np.sqrt(len(table.values) / len(memberships))))), []
    for column, values in zip(coding.columns, table.values.T, strict=True):
        present = values[is_present := ~np.isnan(values)]
        if column.is_measured and len(present):
            present = np.searchsorted(np.quantile(present, np.arange(1, bins) / bins), present)
        joint = memberships[:, is_present] @ (present[:, None] == np.unique(present)) + 1e-300
        ratios = joint / joint.sum(axis=0) / joint.sum(axis=1, keepdims=True) * joint.sum()
        chance = (joint.shape[0] - 1) * (joint.shape[1] - 1) / 2  # what unrelated levels would show
        figures.append((np.sum(joint * np.log(ratios)) - chance) / len(values))
    return np.array(figures)


def _commonest(levels: tuple[object, ...], shares: Array, most: int) -> str:
    """List a cluster's commonest levels, as in "north 62%, south 25%"."""
    if np.isnan(shares).any():
        return ""
    order = np.argsort(-shares, kind="stable")[:most]
    count = 1 + np.searchsorted(np.cumsum(shares[order]), ENOUGH_SHARE)
    return ", ".join(f"{levels[place]} {shares[place]:.0%}" for place in order[:count])
