"""Whether one level of noise serves every column, as probabilistic PCA supposes."""

import numpy as np

from bayesmodels.catalogue.pca.problem import PCAProblem
from bayesmodels.core.arrays import Array, Draws, thin
from bayesmodels.results.checks import MOST_ROWS, REPLICATES, Statistic

DRAWS = 20
MOST_COLUMNS, STEPS = 120, 40
STRONG_LOG_FACTOR = 3.0


def noise_statistics(
    problem: PCAProblem, draws: Draws, rng: np.random.Generator
) -> list[Statistic]:
    """With few components, unequal noise is left over. With many, they take it for signal."""
    spectrum, data = problem.typical.spectrum, problem.data
    (rows, width), k = data.shape, problem.k
    root = np.sqrt(spectrum.sums[: len(spectrum.axes), None] / rows) * spectrum.axes
    rows = min(rows, MOST_ROWS)  # so that a difference too small to matter passes
    cure = "Try factor.fit, which gives each column its own noise"
    cure += "." if data.standardized else ", or standardize=True."

    found, ratios = problem.parameters(thin(draws, DRAWS)), []
    for loadings, sigma in zip(found.loadings, found.sigma, strict=True):
        axes = np.linalg.qr(loadings)[0]
        left, room = root - root @ axes @ axes.T, 1 - np.sum(axes**2, axis=1)
        ratios.append(np.linalg.norm(left, axis=0) / np.sqrt(np.maximum(room, 1e-12)) / sigma)
    observed = np.where(room > 1e-9, np.median(ratios, axis=0), np.nan)
    simulated = np.sqrt(rng.chisquare(max(rows - 1, 1), (REPLICATES, width)) / rows)
    low, high = (
        f"{{}} has {word} noise than the other columns. {cure}" for word in ("less", "more")
    )
    names = list(map(repr, data.table.columns))
    statistics = [Statistic("unequal noise", observed, simulated, low, high, names)]
    if k and width <= MOST_COLUMNS and data.rank == width and rows > 2 * width:
        factor = _own_noise_log_factor(root, rows, k)
        advice = f"The columns' noise is unequal, and components may stand in for it. {cure}"
        limit = np.full(REPLICATES, STRONG_LOG_FACTOR)
        statistics.append(Statistic("noise as components", factor, limit, too_high=advice))
    return statistics


def _own_noise_log_factor(root: Array, rows: int, k: int) -> float:
    """By BIC, the log Bayes factor of factor analysis against PCA, each at its best size up to k."""
    width, sizes = root.shape[1], np.arange(k + 1)
    price = (width * sizes - sizes * (sizes - 1) / 2) * np.log(rows)
    sums = np.linalg.svd(root, compute_uv=False) ** 2
    shared = [np.log(sums[:m]).sum() + (width - m) * np.log(sums[m:].mean()) + width for m in sizes]
    pca = np.min(rows * np.array(shared) + price) + np.log(rows)

    sds = np.linalg.norm(root, axis=0)
    correlations = (root / sds).T @ (root / sds)
    noise, best = np.clip(1 / np.diag(np.linalg.pinv(correlations)), 1e-8, 1), np.inf
    for _ in range(STEPS):  # the best loadings and size for this noise, then the noise that is left
        values, vectors = np.linalg.eigh(correlations / np.sqrt(np.outer(noise, noise)))
        kept, vectors = np.maximum(values[::-1][:k], 1), vectors[:, ::-1]
        gains = np.cumsum([0, *(kept - 1 - np.log(kept))])
        bics = rows * (np.log(noise * sds**2).sum() + values.sum() - gains) + price
        best, m = min(best, bics.min()), np.argmin(bics)
        noise = np.maximum(1 - noise * (vectors[:, :m] ** 2 @ (kept[:m] - 1)), 1e-8)
    return float(pca - best - width * np.log(rows)) / 2
