"""What a fitted curve offers beyond a linear regression."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmodels import priors
from bayesmodels.catalogue.curve.bases import Polynomials
from bayesmodels.catalogue.curve.problem import CurveProblem
from bayesmodels.catalogue.linear.result import LinearFit
from bayesmodels.catalogue.linear.solution import LinearSolution
from bayesmodels.catalogue.regression.problem import Regression
from bayesmodels.core.arrays import Array, Draws, thin
from bayesmodels.core.records import record
from bayesmodels.errors import MethodError
from bayesmodels.results.entry import fit_problem

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
        grid = np.linspace(points.x.min(), points.x.max(), 200)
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

        rows = [
            (fit.basis, fit.size, occam.log_likelihood, occam.log_factor, occam.log_evidence)
            for fit in self.comparison.fits.values()
            if isinstance(fit, CurveFit)
            for occam in [fit.scores.occam()]
        ]
        table = pd.DataFrame(rows, columns=["basis", "size", "best_fit", "occam", "evidence"])
        # A basis that can pass through every point has no finite best fit.
        exact = [fit.scores.best_fit() for fit in self.comparison.fits.values()]
        table.loc[[best.n_parameters > best.n_rows for best in exact], ["best_fit", "occam"]] = (
            np.nan
        )
        return occam_figure(table, self.basis, self.size)

    @property
    def _plausible(self) -> list[tuple[Regression, Draws]]:
        if self.candidates is None or self.posterior.kind == "point":
            return super()._plausible
        fits: Any = self.candidates.fits
        shares = self.candidates.probabilities * self.sampling.total
        counts = np.ceil(shares[shares >= min(0.5, shares.max())]).astype(int)
        return [
            (fits[n].problem, thin(fits[n].posterior.draws, count)) for n, count in counts.items()
        ]

    def _powers(self) -> Array:
        if self.basis != Polynomials.name:
            raise MethodError(f"Only a polynomial has power coefficients, not {self.name}.")
        return self.problem.design.powers()

    def _too_stiff_and_too_loose(self) -> tuple["CurveFit", "CurveFit"]:
        """At this noise level: curves with bends too small for the rows to show, and all but free."""
        points, kind = self.problem.points, type(self.problem.design.basis)
        sigma = float(np.median(self.posterior.draws["sigma"]))
        default = points.default

        def fitted(size: int, bend: float) -> CurveFit:
            ridge = priors.Ridge(bend**-2, sigma**-2)
            problem = CurveProblem(
                points.expanded(kind, size), self.problem.response, ridge, default
            )
            return fit_problem(CurveFit, problem, "exact", replace(self.sampling, fixed_draws=None))

        larger = min(max(3 * self.size, 20), len(points.distinct) - 1, kind.ladder[-1])
        smaller = 0 if kind is Polynomials and self.size == 1 else self.size
        return (
            fitted(smaller, 0.3 * sigma / np.sqrt(len(points.x))),
            fitted(max(larger, self.size), 1e3 * default.effect),
        )
