"""Which components stand above chance, as in Horn's (1965) parallel analysis.

With many rows the evidence finds a component for every small difference in the columns' noise. The
components worth reading are those whose eigenvalue, in the correlation matrix, is above the one of
the same rank that as many rows of independent columns would show.
"""

import numpy as np

from bayesmodels.core.arrays import Array
from bayesmodels.families.factors.gaussian.measurements import LEAST_SD_RATIO
from bayesmodels.families.factors.gaussian.spectrum import Spectrum

SIMULATIONS = (1, 400)
"""The fewest and the most tables that are simulated. A large table's eigenvalues barely vary."""
MOST_MULTIPLICATIONS = 1e9
"""What the simulations may cost within those limits, which is well under a second."""


def chance_eigenvalues(rows: int, width: int, rng: np.random.Generator) -> Array:
    """Draw the eigenvalues of the correlations of independent columns, largest first: (draws, rank)."""
    rank = min(max(rows - 1, 1), width)
    count = int(np.clip(MOST_MULTIPLICATIONS / (width * rank * (rank + 100)), *SIMULATIONS))
    # By Bartlett's decomposition, these triangles have the scatter of the whole tables.
    roots = np.tril(rng.standard_normal((count, width, rank)), -1)
    roots[:, range(rank), range(rank)] = np.sqrt(
        rng.chisquare(max(rows - 1, 1) - np.arange(rank), (count, rank))
    )
    roots /= np.linalg.norm(roots, axis=2, keepdims=True)
    return np.linalg.eigvalsh(roots.mT @ roots)[:, ::-1]


def standardised_variances(spectrum: Spectrum) -> Array:
    """Return the sum of each principal axis's squared correlations with the columns. Shape (axes,).

    For standardised columns these are the eigenvalues of the correlation matrix. Otherwise they need
    not be in order, since an axis may be long only because one column has a large sd.
    """
    squares = spectrum.covariance_root**2
    variances = squares.sum(axis=0)
    is_varied = variances > LEAST_SD_RATIO**4 * variances.max()
    return np.sum(squares[:, is_varied] / variances[is_varied], axis=1)
