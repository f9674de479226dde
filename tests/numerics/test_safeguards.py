"""Each fallback of the numerical tools, with a case that needs it and an independent answer."""

import numpy as np
import pytest
from scipy import integrate as scipy_integrate
from scipy import special, stats

from bayesmodels.numerics import compiled, newton, pareto
from bayesmodels.numerics.factors import is_definite
from bayesmodels.numerics.marginals import Blend, LogGridded, Mixture
from bayesmodels.numerics.quadrature import integrate
from bayesmodels.numerics.scatter import Scatter
from bayesmodels.numerics.special import log_gamma_integral, log_rising
from bayesmodels.numerics.wishart import draw_roots


def test_quadrature_recovers_a_mode_that_a_coarse_axis_hid():
    def log_density(points):
        x, y = points.T
        # The first grid has no x near 0.2, so it sees only the mode at y = -5.
        seen = stats.norm.logpdf(x, 0, 0.05) + stats.norm.logpdf(y, -5, 0.3)
        hidden = stats.norm.logpdf(x, 0.2, 0.02) + stats.norm.logpdf(y, 5, 0.3)
        return np.logaddexp(seen, hidden)

    grid = integrate(log_density, [(-10, 10), (-10, 10)])
    assert grid.log_integral == pytest.approx(np.log(2), abs=1e-6)


def test_few_nodes_are_no_fewer_than_the_integral_needs():
    grid = integrate(lambda x: stats.loggamma.logpdf(x[:, 0], 2), [(-30, 30)], points=257)
    nodes, weights = grid.few_nodes()
    assert len(nodes) < len(grid.nodes) / 2
    assert weights @ np.exp(nodes[:, 0]) == pytest.approx(2, rel=1e-4)


def test_newton_halves_a_step_that_overshoots():
    peak = newton.climb_by_values(lambda x: -np.hypot(0.1, x[:, 0]), np.array([1.0]), 1e-12)
    assert peak.converged and peak.point == pytest.approx([0], abs=1e-5)


def test_newton_leaves_a_trough_and_does_not_call_its_bottom_a_peak():
    def double_peak(x):
        return -((x[:, 0] ** 2 - 1) ** 2)

    starts = [0.1, 2.0, -0.1]
    ends = [newton.climb_by_values(double_peak, np.array([x]), 1e-12) for x in starts]
    assert sorted(peak.point[0] for peak in newton.distinct(ends)) == pytest.approx([-1, 1], 1e-4)
    assert not newton.climb_by_values(double_peak, np.zeros(1), 1e-12).converged


def test_newton_narrows_its_differences_to_a_sharp_peak():
    peak = newton.climb_by_values(lambda x: -np.hypot(1, x[:, 0] / 1e-6), np.zeros(1), 1e-12)
    assert abs(peak.root[0, 0]) == pytest.approx(1e-6, rel=0.01)


def test_newton_reports_a_start_outside_the_support():
    peak = newton.climb_by_values(lambda x: np.full(len(x), np.nan), np.zeros(2), 1e-12)
    assert peak.value == -np.inf and not peak.converged


def test_a_rising_factorial_keeps_its_digits_at_a_huge_start():
    expected = np.log(1e14 + np.arange(3)).sum()
    assert log_rising(np.array([1e14]), np.array([3.0])) == pytest.approx(expected, rel=1e-13)


def test_a_gamma_tail_that_underflows_has_its_log():
    expected = -2000 + np.log(2000**2 + 2 * 2000 + 2)
    assert log_gamma_integral(*np.array([3.0, 1.0, 2000.0])) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("unit", [1.0, 1e-160])
def test_collinear_or_tiny_columns_keep_their_residual(unit):
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    noise *= 1e-7 if unit == 1 else 1
    residual = np.sqrt(np.polyfit(x, noise, 1, full=True)[1][0])
    root = Scatter.of([unit * x, unit * (x + noise)]).root
    assert abs(root[1, 1]) / unit == pytest.approx(residual, rel=1e-7)


def test_definiteness_does_not_depend_on_units():
    assert is_definite(np.diag([1e-30, 1e30]))
    assert not is_definite(np.ones((2, 2))) and not is_definite(np.diag([1.0, 0.0]))


def test_quantiles_are_found_without_a_finite_sd():
    centres = np.array([[-1.0], [3.0]])
    mixture = Mixture("cauchy", (centres, 1.0))
    blend = Blend([Mixture("cauchy", (centre, 1.0)) for centre in centres], np.full(2, 0.5))
    for marginals in (mixture, blend):
        assert stats.cauchy.cdf(marginals.quantile(0.9), centres).mean() == pytest.approx(0.9)


def test_a_normal_with_no_spread_is_a_point_mass():
    below_and_at = Mixture("norm", (2.0, 0.0)).cdf(np.array([1.0, 2.0]), np.zeros(2, int))
    assert below_and_at.tolist() == [0, 1]


def test_a_moment_that_a_grid_cuts_off_is_infinite():
    logs = np.linspace(-6, 40, 400)
    weights = special.softmax(stats.invgamma.logpdf(np.exp(logs), 1.5) + logs)
    marginal = LogGridded(logs, weights)
    assert marginal.mean == pytest.approx([2]) and np.isinf(marginal.sd).all()


def test_tied_weights_have_no_pareto_shape():
    log_weights, shape = pareto.smoothed(np.zeros(100))
    assert np.isnan(shape) and np.allclose(np.exp(log_weights), 0.01)


def test_an_inverse_wishart_with_almost_no_freedom_can_be_drawn():
    assert np.isfinite(draw_roots(np.eye(2), 1.001, 200, np.random.default_rng(0))).all()


# Only other kernels can call the compiled forms of these, so their Python is run.


def test_a_singular_matrix_gets_a_pivot_above_zero():
    matrix = np.ones((2, 2))
    compiled.cholesky.py_func(matrix, 2)
    assert 0 < matrix[1, 1] < 1e-7


def test_a_gamma_draw_that_underflows_has_a_log():
    rng = np.random.default_rng(0)
    assert min(compiled.draw_gamma.py_func(1e-6, rng) for _ in range(20)) > 0


def test_a_gamma_is_drawn_far_in_its_tail_and_a_nan_does_not_hang():
    rng, draw = np.random.default_rng(0), compiled.draw_gamma_above.py_func
    draws = np.array([draw(5.0, 8.0, rng) for _ in range(4000)])
    tail = scipy_integrate.quad(lambda x: x * stats.gamma.pdf(x, 5), 8, np.inf)[0]
    assert abs(draws.mean() - tail / stats.gamma.sf(8, 5)) < 4 * draws.std() / np.sqrt(4000)
    assert draw(np.nan, 8.0, rng) == 8.0
