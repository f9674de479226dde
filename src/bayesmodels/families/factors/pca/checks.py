"""Checks of whether one level of noise serves every column, as probabilistic PCA supposes.

With few components, unequal noise shows in the residuals. With many, the components absorb it, and
only a comparison with factor analysis shows it. Throughout, `root` is a matrix R for which R'R is
the sample covariance.
"""

import numpy as np

from bayesmodels.core.arrays import Array, Draws, thin
from bayesmodels.families.factors.gaussian.parameters import FactorParameters
from bayesmodels.families.factors.pca.problem import PCAProblem
from bayesmodels.results.checks import MOST_ROWS, REPLICATES, Statistic

RESIDUAL_DRAWS = 20
"""The residuals change little between draws, so a median over a few serves."""
LEAST_RESIDUAL_SHARE = 1e-9
"""A column with less of its axis outside the components' subspace has no residual to judge."""
MOST_COMPARED_COLUMNS = 120
"""The comparison costs the cube of the columns, and must be quick enough to run when printing."""
NOISE_UPDATES = 40
"""The steps of the rough factor analysis. Stopping early only makes the check more lenient."""
LEAST_UNIQUENESS = 1e-8
"""It keeps the rough factor analysis from dividing by zero in a Heywood case."""
STRONG_LOG_FACTOR = 3.0
"""A Bayes factor of 20, the usual threshold for strong evidence."""


def noise_statistics(
    problem: PCAProblem, draws: Draws, rng: np.random.Generator
) -> list[Statistic]:
    """Make the check of the residuals and, if the table allows it, the comparison."""
    data, k, root = problem.data, problem.k, problem.typical.spectrum.covariance_root
    # The rows are capped so that a difference too small to matter passes.
    rows, width = min(data.shape[0], MOST_ROWS), data.shape[1]
    cure = "Try factor.fit, which gives each column its own noise"
    cure += "." if data.standardized else ", or standardize=True."
    statistics = [
        Statistic(
            "unequal noise",
            _residual_sd_ratios(root, problem.parameters(thin(draws, RESIDUAL_DRAWS))),
            np.sqrt(rng.chisquare(max(rows - 1, 1), (REPLICATES, width)) / rows),
            too_low=f"{{}} has less noise than the other columns. {cure}",
            too_high=f"{{}} has more noise than the other columns. {cure}",
            things=list(map(repr, data.table.columns)),
        )
    ]
    # BIC needs a covariance of full rank, from many more rows than columns.
    if k and width <= MOST_COMPARED_COLUMNS and data.rank == width and rows > 2 * width:
        log_factor = (_best_pca_bic(root, rows, k) - _best_factor_bic(root, rows, k)) / 2
        advice = (
            f"Some columns are noisier than others, and a component may be only that noise. {cure}"
        )
        limit = np.full(REPLICATES, STRONG_LOG_FACTOR)
        statistics.append(Statistic("noise as components", log_factor, limit, too_high=advice))
    return statistics


def _residual_sd_ratios(root: Array, parameters: FactorParameters) -> Array:
    """Divide each column's sd outside the components' subspace by the model's. Shape (columns,)."""
    ratios = []
    for loadings, sigma in zip(parameters.loadings, parameters.noise_sd, strict=True):
        axes = np.linalg.qr(loadings)[0]
        residual_sds = np.linalg.norm(root - root @ axes @ axes.T, axis=0)
        outside = 1 - np.sum(axes**2, axis=1)
        ratios.append(residual_sds / np.sqrt(np.maximum(outside, LEAST_RESIDUAL_SHARE)) / sigma)
    return np.where(outside > LEAST_RESIDUAL_SHARE, np.median(ratios, axis=0), np.nan)


def _loading_penalties(width: int, rows: int, k: int) -> Array:
    """Give BIC's penalty for the loadings of 0, 1, ..., k components."""
    sizes = np.arange(k + 1)
    return (width * sizes - sizes * (sizes - 1) / 2) * np.log(rows)


def _best_pca_bic(root: Array, rows: int, k: int) -> float:
    """Give the least BIC of PCA with up to k components, less terms that factor analysis shares."""
    width, variances = root.shape[1], np.linalg.svd(root, compute_uv=False) ** 2
    log_dets = [
        np.log(variances[:size]).sum() + (width - size) * np.log(variances[size:].mean())
        for size in range(k + 1)
    ]
    bics = rows * (np.array(log_dets) + width) + _loading_penalties(width, rows, k)
    return float(bics.min() + np.log(rows))


def _best_factor_bic(root: Array, rows: int, k: int) -> float:
    """Give roughly the least BIC of factor analysis with up to k factors, less the same terms.

    It alternates between the best size and loadings for the noise, and the noise that those leave.
    """
    width, sds = root.shape[1], np.linalg.norm(root, axis=0)
    correlations, penalties = (root / sds).T @ (root / sds), _loading_penalties(width, rows, k)
    uniqueness = np.clip(1 / np.diag(np.linalg.pinv(correlations)), LEAST_UNIQUENESS, 1)
    best = np.inf
    for _ in range(NOISE_UPDATES):
        whitened = correlations / np.sqrt(np.outer(uniqueness, uniqueness))
        eigenvalues, eigenvectors = np.linalg.eigh(whitened)
        leading, axes = np.maximum(eigenvalues[::-1][:k], 1), eigenvectors[:, ::-1]
        gains = np.cumsum([0, *(leading - 1 - np.log(leading))])
        bics = rows * (np.log(uniqueness * sds**2).sum() + eigenvalues.sum() - gains) + penalties
        best, size = min(best, bics.min()), np.argmin(bics)
        communality = uniqueness * (axes[:, :size] ** 2 @ (leading[:size] - 1))
        uniqueness = np.maximum(1 - communality, LEAST_UNIQUENESS)
    return float(best + width * np.log(rows))
