"""The regression given all the horseshoe's scales, in which the coefficients are normal.

It works with *weights*: the coefficients of the standardised columns.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesmodels import priors
from bayesmodels.core.arrays import LOG_2PI, Array, Draws, blocks
from bayesmodels.families.regression.compressed import Compressed
from bayesmodels.families.regression.priors import Scale, Shrinkage

SCALES = ("sigma", "global_scale", "local_scale")
MOST_CONDITION = 1e11
"""Beside entries this large the prior's 1 keeps only five digits, so QR replaces Cholesky."""


@dataclass(frozen=True, eq=False)
class Collapsed:
    """The compressed regression response ~ N(design @ weights, sigma), with the weights integrable.

    The weights are independent normals about zero, and coef = origin + to_coef @ weights.
    """

    design: Array
    response: Array
    rows: int
    origin: Array
    to_coef: Array
    lead_sd: Array
    """The prior sd of the intercept's weight, or empty without one. The rest have the horseshoe."""
    noise: Scale
    scale: float
    """The scale of the half-Cauchy prior of `global_scale`."""

    @classmethod
    def of(
        cls, data: Compressed, shrinkage: Shrinkage, noise: Scale, prior: priors.Horseshoe
    ) -> Self:
        """Standardise the data as the prior `shrinkage` does, which also gives the intercept's prior."""
        to_coef, mean = (
            np.diag(shrinkage.inverse),
            np.pad(shrinkage.lead_mean, (0, shrinkage.shrunk)),
        )
        to_centred = to_coef.copy()
        to_centred[0] += (data.center - shrinkage.center) @ to_coef
        to_coef[0] -= shrinkage.center @ to_coef
        origin = to_coef @ mean
        response = data.response - data.design @ data.centred(origin)
        scale = float(prior.scale or data.rows**-0.5)
        return cls(
            data.design @ to_centred,
            response,
            data.rows,
            origin,
            to_coef,
            shrinkage.lead_sd,
            noise,
            scale,
        )

    @property
    def slopes(self) -> int:
        """The number of weights that have the horseshoe."""
        return len(self.origin) - len(self.lead_sd)

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds of one factorisation."""
        return 3e3 + self.design.size * (4 + 0.08 * min(self.design.shape))

    def sds(self, slope_sds: Array) -> Array:
        """Put the intercept's prior sd before the (..., slopes) prior sds of the slopes."""
        lead = np.broadcast_to(self.lead_sd, (*slope_sds.shape[:-1], len(self.lead_sd)))
        return np.concatenate([lead, slope_sds], axis=-1)

    def given(self, sds: Array, sigma: float) -> "WeightsGivenScales":
        """Return the weights' posterior, given their prior sds and the noise's."""
        return WeightsGivenScales(self, sds, sigma)

    def with_coef(self, scales: Draws, rng: np.random.Generator | None) -> Draws:
        """Add `coef` to draws of the scales: a draw or, without a generator, its conditional mean."""
        common = scales["sigma"] * scales["global_scale"]
        pairs = zip(self.sds(common[:, None] * scales["local_scale"]), scales["sigma"], strict=True)
        weights = np.array([self.given(*pair).draw(rng) for pair in pairs])
        return {"coef": self.origin + weights @ self.to_coef.T} | {
            name: scales[name] for name in SCALES
        }

    @cached_property
    def gram(self) -> Array:
        """The matrix design' design."""
        return self.design.T @ self.design

    def log_density(self, points: Array) -> Array:
        """Return the unnormalised log posterior of the scales at (points, 2 + slopes) coordinates.

        The coordinates are log sigma, and then the normal scores of the global and the local scales
        under their priors. In them the posterior is near enough to normal for bridge sampling.
        """
        from scipy.special import ndtr

        sigma, scores = np.exp(points[:, 0]), points[:, 1:]
        log_densities = self.noise.log_prior(points[:, 0]) - np.sum(scores**2 + LOG_2PI, axis=1) / 2
        for part in blocks(len(points), 4 * points.shape[1]):
            # The half-Cauchy's quantile function, taken from the nearer tail to keep its digits.
            scales = np.tan(np.pi / 2 * ndtr(-np.abs(scores[part]))) ** -np.sign(scores[part])
            sds = self.sds(sigma[part, None] * self.scale * scales[:, :1] * scales[:, 1:])
            log_densities[part] += [
                self.given(*pair).log_marginal for pair in zip(sds, sigma[part], strict=True)
            ]
        return log_densities

    def points(self, sigma: Array, global_scale: Array, local_scale: Array) -> Array:
        """Turn draws of the scales into the coordinates of `log_density`."""
        from scipy.special import ndtri

        scales = np.concatenate([global_scale[..., None] / self.scale, local_scale], axis=-1)
        scores = np.sign(1 - scales) * ndtri(np.arctan(np.minimum(scales, 1 / scales)) * 2 / np.pi)
        return np.concatenate([np.log(sigma)[..., None], scores], axis=-1)


class WeightsGivenScales:
    """The normal posterior of the weights.

    With A = design * sds / sigma, it factors I + A'A or, if there are fewer rows than columns, I + AA'.
    """

    def __init__(self, model: Collapsed, sds: Array, sigma: float) -> None:
        from scipy.linalg.lapack import dpotrf

        self.model, self.sds, self.sigma = model, sds, sigma
        ratios = sds / sigma
        self.design, self.response = model.design * ratios, model.response / sigma
        self.is_wide = len(self.design) < len(sds)
        matrix = (
            self.design @ self.design.T if self.is_wide else model.gram * ratios * ratios[:, None]
        )
        matrix.flat[:: len(matrix) + 1] += 1
        self.root, failed = dpotrf(matrix, overwrite_a=True)
        if failed or np.max(ratios * ratios) * model.rows > MOST_CONDITION:
            stacked = np.vstack(
                [self.design.T if self.is_wide else self.design, np.eye(len(matrix))]
            )
            self.root = np.linalg.qr(stacked, mode="r")

    @property
    def log_marginal(self) -> float:
        """The value of log p(y | scales)."""
        mean = self._ridge_fit(self.response)
        residual = self.response - self.design @ mean
        log_det = np.log(np.abs(self.root.diagonal())).sum()
        constant = self.model.rows * (np.log(self.sigma) + LOG_2PI / 2)
        return float(-(residual @ residual + mean @ mean) / 2 - log_det - constant)

    def draw(self, rng: np.random.Generator | None) -> Array:
        """Draw the weights or, without a generator, return their mean.

        A draw from the prior is corrected by a fit to data simulated from it
        (Bhattacharya et al. 2016).
        """
        if rng is None:
            return self.sds * self._ridge_fit(self.response)
        prior, noise = rng.standard_normal(len(self.sds)), rng.standard_normal(len(self.design))
        return self.sds * (prior + self._ridge_fit(self.response - self.design @ prior - noise))

    def _ridge_fit(self, response: Array) -> Array:
        """Return (I + A'A)^-1 A' response."""
        from scipy.linalg.lapack import dpotrs

        if self.is_wide:
            return dpotrs(self.root, response)[0] @ self.design
        return dpotrs(self.root, response @ self.design)[0]
