"""The compiled inner loop of the sparse factorisation, which only nested and crossed factors need."""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.numerics.compiled import kernel


@kernel
def subtract_products(
    entries: Array,
    unstaged: Array,
    links: Array,
    link_starts: Array,
    link_columns: Array,
    row_starts: Array,
    row_columns: Array,
) -> None:
    """Subtract from a symmetric matrix the outer product of each of a stage's rows of L'.

    `links` (points, terms, links) holds those rows, whose pattern is `link_starts` and `link_columns`.
    The matrix is in two parts. `entries` (points, cells) holds the rows of the staged effects, in the
    pattern `row_starts` and `row_columns`. `unstaged` (points, size, size) starts with the later ones.
    """
    staged = len(row_starts) - 1
    for point in range(links.shape[0]):
        for term in range(links.shape[1]):
            values = links[point, term]
            for level in range(len(link_starts) - 1):
                first, end = link_starts[level], link_starts[level + 1]
                one = first
                while one < end and link_columns[one] < staged:
                    cell = row_starts[link_columns[one]]
                    for other in range(first, end):
                        # A row starts at its own level, and has a cell for every later link.
                        if link_columns[other] >= row_columns[cell]:
                            while row_columns[cell] < link_columns[other]:
                                cell += 1
                            entries[point, cell] -= values[one] * values[other]
                    one += 1
                # Unsigned positions spare the test for an index from the end.
                for row in range(one, end):
                    target, value = unstaged[point, link_columns[row] - staged], values[row]
                    for other in range(np.uintp(one), np.uintp(end)):
                        target[np.uintp(link_columns[other] - staged)] -= value * values[other]
