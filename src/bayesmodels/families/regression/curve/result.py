"""A fitted curve, which adds its basis, its power coefficients and two plots to a linear fit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from bayesmodels import priors
from bayesmodels.core.arrays import Array, Draws, thin
from bayesmodels.core.records import record
from bayesmodels.errors import MethodError
from bayesmodels.families.regression.answers.fit import BAND_POINTS
from bayesmodels.families.regression.curve.bases import Polynomials
from bayesmodels.families.regression.curve.problem import CurveProblem
from bayesmodels.families.regression.linear.result import LinearFit
from bayesmodels.families.regression.linear.solution import LinearSolution
from bayesmodels.families.regression.problem import Regression
from bayesmodels.results.entry import fit_problem

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STIFF_BEND = 0.3
"""A stiff curve's prior sd of a bend, in standard errors. It keeps under a tenth of each estimate."""
LOOSE_BEND = 1e3
"""A loose curve's prior sd of a bend, as a multiple of the default's. It shrinks next to nothing."""
LOOSE_GROWTH = 3
"""A loose curve is this many times the fitted size, so that it has room to follow the noise."""
LEAST_LOOSE_SIZE = 20
"""The least size of a loose curve, so that it wiggles visibly even beside a fitted line."""


@record()
class CurveFit(LinearFit):
    """A fitted curve."""

    problem: CurveProblem

    @property
    def basis(self) -> str:
        """The name of the basis: "polynomial", "rbf" or "spline"."""
        return self.problem.design.basis.name

    @property
    def size(self) -> int:
        """The degree of the polynomial, or the number of bumps or of knots."""
        return self.problem.design.basis.size

    def power_coefficients(self) -> pd.Series:
        """A polynomial's coefficients of 1, x, x^2, ...: their posterior mean, or the optimum.

        Returns
        -------
        pandas.Series
            By power.

        Examples
        --------
        >>> fit = bm.curve.fit([0, 1, 2, 3, 4], [1.01, 2.99, 9.0, 19.01, 32.99], size=2)
        >>> fit.power_coefficients().round(1).tolist()[::2]
        [1.0, 2.0]
        """
        powers = self._powers()
        index = pd.RangeIndex(len(powers), name="power")
        return pd.Series(self.point()["coef"] @ powers, index, name="coefficient")

    def power_draws(self) -> Array:
        """The same coefficients in each posterior draw.

        Returns
        -------
        numpy.ndarray
            (draws, degree + 1).

        Examples
        --------
        >>> bm.curve.fit([0, 1, 2, 3, 4], [1.1, 2.9, 9.0, 19.1, 32.9], size=2).power_draws().shape
        (4000, 3)
        """
        return self.posterior.draws["coef"] @ self._powers()

    def plot_stiffness(self) -> "Figure":
        """This curve, between one that is too stiff and one that is too loose.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> x = np.linspace(-2, 2, 30)
        >>> y = 1 + 3 * x**2 + np.random.default_rng(0).normal(0, 0.05, 30)
        >>> len(bm.curve.fit(x, y, size=2).plot_stiffness().axes)
        3
        """
        from bayesmodels.reports.curves import panels_figure

        points, (stiff, loose) = self.problem.points, self._too_stiff_and_too_loose()
        grid = np.linspace(points.x.min(), points.x.max(), BAND_POINTS)
        panels = {}
        for title, fit in (("too stiff", stiff), ("most probable", self), ("too loose", loose)):
            if fit is self and self.candidates is None and self.method == "mle":
                title = "least squares"
            elif fit is self and not self.problem.structure.learned:
                title = "as given"
            solution = fit.problem.exact
            if isinstance(solution, LinearSolution) and fit.method != "mle":
                count = solution.hyperparameters()["effective_parameters"]
                title += f"\n{count:.1f} effective parameters"
            panels[title] = fit.band(grid)
        data = self.problem.data
        return panels_figure(points.x, data.y, panels, data.design.input_names[0], data.response)

    def plot_evidence(self) -> "Figure":
        """Each candidate's evidence against its size, split into best fit and Occam factor.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> x = np.linspace(-2, 2, 30)
        >>> y = 1 + 3 * x**2 + np.random.default_rng(0).normal(0, 0.05, 30)
        >>> len(bm.curve.fit(x, y, size=range(4)).plot_evidence().axes)
        3
        """
        from bayesmodels.reports.curves import occam_figure

        rows = []
        for fit in self._compared.values():
            occam, best = fit.scores.occam(), fit.scores.best_fit()
            # A basis that can pass through every point has no finite best fit.
            interpolates = best.n_parameters > best.n_rows
            split = (np.nan, np.nan) if interpolates else (occam.log_likelihood, occam.log_factor)
            rows.append((fit.basis, fit.size, *split, occam.log_evidence))
        table = pd.DataFrame(rows, columns=["basis", "size", "best_fit", "occam", "evidence"])
        return occam_figure(table, self.basis, self.size)

    @property
    def _compared(self) -> Mapping[str, "CurveFit"]:
        """The fit of each candidate basis and size, by its name."""
        return cast("Mapping[str, CurveFit]", self.comparison.fits)

    @property
    def _plausible(self) -> list[tuple[Regression, Draws]]:
        """The candidates, each with draws in proportion to its probability, if it earns half of one."""
        if self.candidates is None or self.posterior.kind == "point":
            return super()._plausible
        fits = cast("Mapping[str, CurveFit]", self.candidates.fits)
        expected = self.candidates.probabilities * self.sampling.total
        counts = np.ceil(expected[expected >= min(0.5, expected.max())]).astype(int)
        return [
            (fits[name].problem, thin(fits[name].posterior.draws, count))
            for name, count in counts.items()
        ]

    def _powers(self) -> Array:
        """Return the (terms, powers) matrix that turns `coef` into coefficients of 1, x, x^2, ..."""
        if self.basis != Polynomials.name:
            raise MethodError(f"Only a polynomial has power coefficients, not {self.name}.")
        return self.problem.design.powers()

    def _too_stiff_and_too_loose(self) -> tuple["CurveFit", "CurveFit"]:
        """Fit two curves at this noise level: one whose bends are held down, and one left nearly free."""
        points, kind = self.problem.points, type(self.problem.design.basis)
        sigma = float(np.median(self.posterior.draws["sigma"]))
        default = points.default

        def fitted(size: int, bend_sd: float) -> CurveFit:
            ridge = priors.Ridge(bend_sd**-2, sigma**-2)
            problem = CurveProblem(
                points.expanded(kind, size), self.problem.response, ridge, default
            )
            return fit_problem(CurveFit, problem, "exact", replace(self.sampling, fixed_draws=None))

        larger = min(
            max(LOOSE_GROWTH * self.size, LEAST_LOOSE_SIZE),
            len(points.distinct) - 1,
            kind.ladder[-1],
        )
        smaller = 0 if kind is Polynomials and self.size == 1 else self.size
        return (
            fitted(smaller, STIFF_BEND * sigma / np.sqrt(len(points.x))),
            fitted(max(larger, self.size), LOOSE_BEND * default.effect),
        )
