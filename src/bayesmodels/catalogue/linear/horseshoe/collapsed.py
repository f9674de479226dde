"""The regression given every scale, which is normal. Its coefficients are the standardised ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesmodels import priors
from bayesmodels.catalogue.regression.compressed import Compressed
from bayesmodels.catalogue.regression.priors import Scale, Shrinkage
from bayesmodels.core.arrays import LOG_2PI, Array, Draws, blocks

SCALES = ("sigma", "global_scale", "local_scale")


@dataclass(frozen=True, eq=False)
class Collapsed:
    """coef = origin + to_coef @ weights, where the weights are independent normals about zero."""

    design: Array
    response: Array
    rows: int
    origin: Array
    to_coef: Array
    lead_sd: Array
    """Of the intercept, if there is one. The other weights have the horseshoe."""
    noise: Scale
    scale: float

    @classmethod
    def of(cls, data: Compressed, usual: Shrinkage, noise: Scale, prior: priors.Horseshoe) -> Self:
        """The `usual` prior gives the intercept's, and the standardising of the columns."""
        to_coef, mean = np.diag(usual.inverse), np.pad(usual.lead_mean, (0, usual.shrunk))
        centred = to_coef.copy()
        centred[0] += (data.center - usual.center) @ to_coef
        to_coef[0] -= usual.center @ to_coef
        origin = to_coef @ mean
        response = data.response - data.design @ data.centred(origin)
        scale = float(prior.scale or data.rows**-0.5)
        return cls(
            data.design @ centred, response, data.rows, origin, to_coef, usual.lead_sd, noise, scale
        )

    @property
    def slopes(self) -> int:
        return len(self.origin) - len(self.lead_sd)

    @property
    def cost(self) -> float:
        """Roughly the nanoseconds of one factorisation."""
        return 3e3 + self.design.size * (4 + 0.08 * min(self.design.shape))

    def sds(self, slopes: Array) -> Array:
        """Of all the weights, from (..., slopes)."""
        lead = np.broadcast_to(self.lead_sd, (*slopes.shape[:-1], len(self.lead_sd)))
        return np.concatenate([lead, slopes], axis=-1)

    def given(self, sds: Array, sigma: float) -> "Given":
        return Given(self, sds, sigma)

    def with_coef(self, scales: Draws, rng: np.random.Generator | None) -> Draws:
        """Draws of the scales, each with one of `coef` or, without a generator, its mean."""
        common = scales["sigma"] * scales["global_scale"]
        pairs = zip(self.sds(common[:, None] * scales["local_scale"]), scales["sigma"], strict=True)
        weights = np.array([self.given(*pair).draw(rng) for pair in pairs])
        return {"coef": self.origin + weights @ self.to_coef.T} | {
            name: scales[name] for name in SCALES
        }

    @cached_property
    def gram(self) -> Array:
        return self.design.T @ self.design

    def log_density(self, points: Array) -> Array:
        """The posterior, at rows of log sigma and then the normal scores of the half-Cauchy scales."""
        from scipy.special import ndtr

        sigma, scores = np.exp(points[:, 0]), points[:, 1:]
        logs = self.noise.log_prior(points[:, 0]) - np.sum(scores**2 + LOG_2PI, axis=1) / 2
        for part in blocks(len(points), 4 * points.shape[1]):
            scales = np.tan(np.pi / 2 * ndtr(-np.abs(scores[part]))) ** -np.sign(scores[part])
            sds = self.sds(sigma[part, None] * self.scale * scales[:, :1] * scales[:, 1:])
            logs[part] += [
                self.given(*pair).log_marginal for pair in zip(sds, sigma[part], strict=True)
            ]
        return logs

    def points(self, sigma: Array, global_scale: Array, local_scale: Array) -> Array:
        """Draws in the coordinates of `log_density`."""
        from scipy.special import ndtri

        scales = np.concatenate([global_scale[..., None] / self.scale, local_scale], axis=-1)
        scores = np.sign(1 - scales) * ndtri(np.arctan(np.minimum(scales, 1 / scales)) * 2 / np.pi)
        return np.concatenate([np.log(sigma)[..., None], scores], axis=-1)


class Given:
    """The weights' posterior, factored over the columns or the rows, whichever are fewer."""

    def __init__(self, model: Collapsed, sds: Array, sigma: float) -> None:
        from scipy.linalg.lapack import dpotrf

        self.model, self.sds, self.sigma = model, sds, sigma
        ratios = sds / sigma
        self.design, self.response = model.design * ratios, model.response / sigma
        self.wide = len(self.design) < len(sds)
        matrix = self.design @ self.design.T if self.wide else model.gram * ratios * ratios[:, None]
        matrix.flat[:: len(matrix) + 1] += 1
        self.root, failed = dpotrf(matrix, overwrite_a=True)
        if failed or np.max(ratios * ratios) * model.rows > 1e11:  # the 1 was lost to rounding
            stacked = np.vstack([self.design.T if self.wide else self.design, np.eye(len(matrix))])
            self.root = np.linalg.qr(stacked, mode="r")

    @property
    def log_marginal(self) -> float:
        """log p(y | scales)."""
        best = self._shrunk(self.response)
        misfit = self.response - self.design @ best
        log_det = np.log(np.abs(self.root.diagonal())).sum()
        constant = self.model.rows * (np.log(self.sigma) + LOG_2PI / 2)
        return float(-(misfit @ misfit + best @ best) / 2 - log_det - constant)

    def draw(self, rng: np.random.Generator | None) -> Array:
        """Or, without a generator, the mean. It fits data simulated from the prior (Bhattacharya 2016)."""
        if rng is None:
            return self.sds * self._shrunk(self.response)
        prior, noise = rng.standard_normal(len(self.sds)), rng.standard_normal(len(self.design))
        return self.sds * (prior + self._shrunk(self.response - self.design @ prior - noise))

    def _shrunk(self, response: Array) -> Array:
        from scipy.linalg.lapack import dpotrs

        if self.wide:
            return dpotrs(self.root, response)[0] @ self.design
        return dpotrs(self.root, response @ self.design)[0]
