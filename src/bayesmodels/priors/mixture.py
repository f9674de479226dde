"""The default prior of a mixture's components."""

from bayesmodels.core.records import record
from bayesmodels.priors.base import short
from bayesmodels.priors.joint import LearnedNormalInverseWishart
from bayesmodels.priors.scalar import Gamma


@record("PooledNormalInverseWishart", eq=True)
class PooledNormalInverseWishart(LearnedNormalInverseWishart):
    """A Normal-inverse-Wishart that also learns `nu`: how alike the clusters' shapes are.

    Parameters
    ----------
    mean, kappa_shape, kappa_rate, scale_shape, scale_rate, scale_floor
        As for `LearnedNormalInverseWishart`.
    nu
        The least degrees of freedom. Above it the inverse Wishart's scale grows in proportion, so
        that the clusters keep their expected precision.
    nu_shape, nu_rate
        The shape and rate of the Gamma prior of the degrees of freedom, which is truncated at `nu`.

    Examples
    --------
    >>> bm.priors.PooledNormalInverseWishart(0, 3, 1, 2, 1, 1, 1e-6, 1, 0.1).widened(2).kappa_rate
    8.0
    """

    nu_shape: float
    nu_rate: float
    positive = (*LearnedNormalInverseWishart.positive, "nu_shape", "nu_rate")  # type: ignore[assignment]

    def __str__(self) -> str:
        return (
            f"means ~ Normal({short(self.mean)}, covariances / kappa)\n"
            f"covariances ~ InverseWishart(diag(scale) nu / {self.nu:g}, nu)\n"
            f"kappa ~ {Gamma(self.kappa_shape, self.kappa_rate)}\n"
            f"nu ~ {Gamma(self.nu_shape, self.nu_rate)}, above {self.nu:g}\n"
            f"scale ~ {Gamma(self.scale_shape, self.scale_rate)}, above {short(self.scale_floor)}"
        )
