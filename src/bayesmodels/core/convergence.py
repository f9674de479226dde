"""Rank-normalised split R-hat and effective sample sizes (Vehtari et al. 2021).

These give ArviZ's figures, but for many series at once: its loop over them, and its import, cost
more than the sampling in most of our fits. Arrays are (series, chain, draw).
"""

import numpy as np

from bayesmodels.core.arrays import Array

TAIL_QUANTILES = (0.05, 0.95)
"""The quantiles whose indicators define the tail ESS in that paper."""


def convergence(series: Array) -> Array:
    """Compute the R-hat, bulk ESS and tail ESS of each series. Shape (3, series).

    R-hat is the larger of that of the normal scores, which sees chains that differ in location, and
    that of the folded draws, which sees chains that differ in scale.
    """
    halves = _split(series)
    bulk, ordered = _normal_scores(halves)
    middle = (ordered.shape[1] - 1) / 2
    medians = (ordered[:, int(middle)] + ordered[:, int(middle + 0.5)]) / 2
    folded, _ = _normal_scores(np.abs(halves - medians[:, None, None]))
    if halves.size < series.size:  # chains of odd length have lost their middle draw
        ordered = np.sort(series.reshape(len(series), -1))
    ends = (_quantile(ordered, q)[:, None, None] for q in TAIL_QUANTILES)
    tail = np.minimum(*(_effective_size(1.0 * (halves <= end)) for end in ends))
    return np.array([np.fmax(_rhat(bulk), _rhat(folded)), _effective_size(bulk), tail])


def mean_effective_size(series: Array) -> Array:
    """Compute the effective sample size for the mean of each series. Shape (series,)."""
    return _effective_size(_split(series))


def _split(series: Array) -> Array:
    """Split each chain in two, so that a trend within a chain shows as disagreement."""
    half = series.shape[2] // 2
    return np.concatenate([series[:, :, :half], series[:, :, -half:]], axis=1)


def _quantile(ordered: Array, q: float) -> Array:
    """Interpolate a quantile of each row of sorted draws."""
    place = q * (ordered.shape[1] - 1)
    return np.quantile(ordered[:, int(place) : int(place) + 2], place % 1, axis=1)


def _normal_scores(series: Array) -> tuple[Array, Array]:
    """Replace the S draws of each series by Phi^-1((rank - 3/8) / (S + 1/4)). Return them sorted too."""
    from scipy.special import ndtri

    flat = series.reshape(len(series), -1)
    size = flat.shape[1]
    order = np.argsort(flat, axis=1) + size * np.arange(len(flat))[:, None]
    ordered, scores = flat.take(order), np.empty(flat.size)
    score_of_half_rank = ndtri((np.arange(2 * size - 1) / 2 + 1 - 3 / 8) / (size + 1 / 4))
    scores[order] = score_of_half_rank[::2]
    # Tied values share the mean of their first and last places.
    rows, places = np.nonzero(ordered[:, 1:] == ordered[:, :-1])
    starts_run = np.diff(rows * (size + 1) + places, prepend=-2) > 1
    firsts, run = places[starts_run], np.cumsum(starts_run) - 1
    tied_scores = score_of_half_rank[2 * firsts + np.bincount(run)][run]
    scores[order[rows, places]] = scores[order[rows, places + 1]] = tied_scores
    return scores.reshape(series.shape), ordered


def _rhat(series: Array) -> Array:
    """Compute sqrt(B / W + (n - 1) / n) for chains of length n.

    B is the variance of the chains' means, and W is the mean of their variances.
    """
    length, within = series.shape[2], series.var(axis=2, ddof=1).mean(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(series.mean(axis=2).var(axis=1, ddof=1) / within + (length - 1) / length)


def _effective_size(series: Array) -> Array:
    """Compute S / tau for S draws, where tau = -1 + 2 sum_k (rho_2k + rho_2k+1).

    The autocorrelations rho come from an FFT, pooled over the chains. By Geyer's (1992) initial
    monotone sequence, the sum stops at the first pair that is not positive, and no pair may exceed
    an earlier one. As in Stan, the result is at most S log10(S).
    """
    (count, chains, length), means = series.shape, series.mean(axis=2)
    padded = 1 << (2 * length - 1).bit_length()
    spectra = np.fft.rfft(series - means[..., None], padded)
    power = (spectra.real**2 + spectra.imag**2).mean(axis=1)
    covariance = np.fft.irfft(power, padded)[:, : 2 * max(1, (length - 1) // 2)] / length
    variance = covariance[:, 0] + means.var(axis=1, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        correlation = (
            1 - (covariance[:, :1] * length / (length - 1) - covariance) / variance[:, None]
        )
    correlation[:, 0] = 1
    pairs = correlation[:, ::2] + correlation[:, 1::2]
    pairs_used = np.minimum(
        np.logical_and.accumulate(pairs > 0, axis=1).sum(axis=1), pairs.shape[1] - 1
    )
    is_used = np.arange(pairs.shape[1]) < pairs_used[:, None]
    tau = 2 * np.sum(np.minimum.accumulate(pairs, axis=1), axis=1, where=is_used) - 1
    tau += np.maximum(correlation[np.arange(count), 2 * pairs_used], 0)
    size = chains * length
    return np.where(variance > 0, size / np.maximum(tau, 1 / np.log10(size)), size)
