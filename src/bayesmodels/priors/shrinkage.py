"""Priors for the coefficients of a regression in which not every term matters."""

from dataclasses import replace
from typing import Self

from bayesmodels.core.records import record
from bayesmodels.priors.base import Prior

FLAT_LEVEL = "a flat intercept and 1 / sigma"
"""The improper parts that g-priors share."""


@record("GPrior", eq=True)
class GPrior(Prior):
    """Zellner's g-prior: slopes ~ N(0, g sigma^2 (X'X)^-1) on centred columns.

    The intercept is flat, and the prior of the noise is 1 / sigma.

    Parameters
    ----------
    g
        The data weigh g times as much as the prior. By default, the number of rows.

    Examples
    --------
    >>> fit = bm.linear.fit([1, 2, 3, 4], [2.0, 4.5, 5.0, 8.5], prior=bm.priors.GPrior(3))
    >>> fit.point()["coef"][1].round(3)  # 3/4 of the least squares slope
    1.5
    """

    g: float | None = None
    positive, optional = ("g",), ("g",)
    proper = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.g is not None:
            self.require_shape((), "g")

    def widened(self, factor: float) -> Self:
        return self if self.g is None else replace(self, g=self.g * factor**2)


@record("ZellnerSiow", eq=True)
class ZellnerSiow(Prior):
    """`GPrior`, with g ~ InverseGamma(1/2, rows x scale^2 / 2): Cauchy slopes.

    Parameters
    ----------
    scale
        The scale of a standardised column's effect, in units of sigma.

    Examples
    --------
    >>> bm.priors.ZellnerSiow().widened(2)
    ZellnerSiow(scale=2)
    """

    scale: float = 1.0
    positive, widening = ("scale",), {"scale": 1}
    proper = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_shape((), "scale")


@record("Horseshoe", eq=True)
class Horseshoe(Prior):
    """Each standardised slope ~ N(0, (sigma x global_scale x local_scale)^2), with half-Cauchy scales.

    It pulls weak effects to zero and leaves strong ones alone. The intercept and `sigma` keep
    their defaults, so it is proper.

    Parameters
    ----------
    scale
        That of `global_scale`'s prior; smaller means sparser. By default 1 / sqrt(rows), at which
        about half of the slopes are expected to matter.

    Examples
    --------
    >>> bm.priors.Horseshoe(0.1).widened(2)
    Horseshoe(scale=0.2)
    """

    scale: float | None = None
    positive, optional = ("scale",), ("scale",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scale is not None:
            self.require_shape((), "scale")

    def widened(self, factor: float) -> Self:
        return self if self.scale is None else replace(self, scale=self.scale * factor)


@record("TermScales", eq=True)
class TermScales(Prior):
    """Each term has a scale of its own. It is the default prior for a regression's evidence.

    A term with k whitened columns has coefficients ~ N(0, (scale x term_scale x noise)^2 / k), with
    term_scale ~ HalfCauchy(1). `noise` is `sigma`, or what stands for it in another family. The sd of
    a group term or a smooth is half-Cauchy in the same unit. The intercept and the family's own
    parameters keep their defaults, so it is proper.

    Parameters
    ----------
    scale
        The median size of a term's effect on the linear predictor, in units of the noise. With
        half of the default, over 5% of null terms are favoured.

    Examples
    --------
    >>> bm.priors.TermScales().widened(2)
    TermScales(scale=2.8)
    """

    scale: float = 1.4
    positive, widening = ("scale",), {"scale": 1}

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_shape((), "scale")
