"""What every `Fit` promises, whatever its family."""

import pickle

import numpy as np
import pandas as pd
import pytest
from cases import all_cases, every_case, every_entry, first_cases, over
from checks import SIGMAS

import bayesmodels as bm
from bayesmodels.core.arrays import log_mean_exp
from bayesmodels.reports.canvas import png


@every_case(quick=first_cases())
def test_prediction_moments_and_intervals_match_its_draws(case):
    prediction = case.fit().predict(*case.inputs)
    draws, (lower, upper) = prediction.draws(), prediction.interval(0.8)
    assert draws.shape[1:] == prediction.mean.shape == prediction.sd.shape == lower.shape
    effective = min(len(draws), np.nan_to_num(case.fit().diagnostics.ess_bulk, nan=np.inf))
    assert np.all(
        np.abs(draws.mean(axis=0) - prediction.mean)
        <= SIGMAS * prediction.sd / np.sqrt(effective) + 1e-12 * np.abs(prediction.mean)
    )
    slack = SIGMAS * np.sqrt(0.1 * 0.9 / effective)
    for end, share in ((lower, 0.1), (upper, 0.9)):  # two bounds, since counts have ties
        assert np.all((draws < end).mean(axis=0) <= share + slack)
        assert np.all((draws <= end).mean(axis=0) >= share - slack)
    assert list(prediction.to_frame().columns) == ["mean", "sd", "lower", "upper"]
    assert "<table" in prediction._repr_html_()


@every_case(quick=first_cases())
def test_update_and_log_predictive_obey_the_chain_rule(case):
    """p(new | old) is a ratio of evidences; row by row, it is the likelihood averaged over draws."""
    fit = case.fit()
    rows = fit.log_predictive(*case.held_out, **case.new_options)
    updated = fit.update(*case.held_out, **case.new_options)
    before, after = len(fit.problem.observed), len(updated.problem.observed)
    assert after == before + len(rows)
    assert np.isfinite(rows).all()
    if not fit.problem.independent or fit.problem.description.tuned:
        return
    new = np.arange(before, after)
    terms = updated.problem.log_likelihood(fit.draws, new) + updated.problem.observed.jacobian(new)
    error = np.exp(terms - log_mean_exp(terms)).std(axis=0) / np.sqrt(len(terms))
    assert np.all(np.abs(rows - log_mean_exp(terms)) <= SIGMAS * error + 1e-9)


@every_case(quick=first_cases())
def test_loo_agrees_with_a_refit(case):
    fit = case.fit()
    loo = fit.loo()
    assert loo.pointwise.index.equals(fit.problem.observed.index)
    row = int(np.argsort(loo.pointwise.to_numpy())[len(loo.pointwise) // 10])
    rest = np.delete(np.arange(len(loo.pointwise)), row)
    refit = fit.scores.refitted(fit.problem.subset(rest), "test")
    terms = (
        fit.problem.log_likelihood(refit.draws, np.array([row]))[:, 0]
        + fit.problem.observed.jacobian()[row]
    )
    effective = np.nan_to_num(refit.posterior.diagnostics.ess_bulk, nan=len(terms))
    error = np.exp(terms - log_mean_exp(terms)).std() * np.sqrt(2 / effective)
    if not fit.problem.description.tuned:  # a refit would tune again
        assert abs(loo.pointwise.iloc[row] - log_mean_exp(terms)) <= SIGMAS * error + 1e-9


@every_case(quick=first_cases())
def test_a_saved_or_pickled_fit_gives_the_same_answers(case, tmp_path):
    fit = case.fit()
    loo, prediction = fit.loo(), fit.predict(*case.inputs)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(prediction)).mean, prediction.mean)
    for copy in (bm.load(fit.save(tmp_path / "fit.nc")), pickle.loads(pickle.dumps(fit))):
        assert type(copy) is type(fit)
        assert repr(copy.prior) == repr(fit.prior)
        pd.testing.assert_frame_equal(copy.summary(), fit.summary())
        pd.testing.assert_frame_equal(
            copy.predict(*case.inputs).to_frame(), fit.predict(*case.inputs).to_frame()
        )
        pd.testing.assert_series_equal(copy.loo().pointwise, loo.pointwise)
        assert copy.scores.waic().elpd == pytest.approx(fit.scores.waic().elpd, rel=1e-12)


@every_entry()
def test_one_seed_gives_one_result(case):
    again = getattr(bm, case.entry).fit(*case.data, **case.options, random_seed=1)
    for name, draws in case.fit().draws.items():
        np.testing.assert_array_equal(again.draws[name], draws)


@pytest.mark.slow
@every_case()
def test_it_plots_and_displays(case):
    fit = case.fit()
    assert png(fit.plot()).startswith(b"\x89PNG")
    assert png(case.fit("map").plot()).startswith(b"\x89PNG")
    assert fit.name in repr(fit)
    assert "<table" in fit._repr_html_()


@every_entry()
def test_misspelt_options_and_methods_get_the_nearest_name(case):
    entry = getattr(bm, case.entry)
    with pytest.raises(bm.MethodError, match="'random_seed'"):
        entry.fit(*case.data, **case.options, random_sead=1)
    with pytest.raises(bm.MethodError, match="'nuts'"):
        entry.fit(*case.data, **case.options, method="nutz")


@every_case(quick=first_cases())
def test_checks_are_a_table_that_a_saved_fit_repeats_and_printing_shows(case, tmp_path):
    for fit in (case.fit(), case.fit("map")):
        found = fit.check()
        assert list(found.columns) == ["observed", "lower", "upper", "ok", "advice"]
        assert len(found)
        assert found.ok.equals(found.observed.between(found.lower, found.upper))
        assert found.ok.equals(found.advice == "")
        assert repr(fit).count("Failed check") == (~found.ok).sum()
    loaded = bm.load(case.fit().save(tmp_path / "fit.nc"))
    pd.testing.assert_frame_equal(loaded.check(), case.fit().check())


@over([case for case in all_cases() if case.entry in ("linear", "glm", "curve")])
def test_a_regression_and_its_saved_copy_agree_on_what_it_means(case, tmp_path):
    fit = case.fit()
    name, loaded = fit.problem.data.input_names[0], bm.load(fit.save(tmp_path / "fit.nc"))
    expected, predicted = fit.expected(*case.inputs), fit.predict(*case.inputs)
    # An exact prediction has no Monte Carlo error, and the draws behind the other do.
    error = SIGMAS * expected.sd / np.sqrt(len(fit.draws["coef"]))
    if "rho" not in fit.draws:  # with serial errors, a prediction also follows its neighbours
        assert np.all(np.abs(expected.mean - predicted.mean) <= error)
        assert np.all(expected.sd < predicted.sd)
    pd.testing.assert_frame_equal(loaded.effects(name), fit.effects(name))
    pd.testing.assert_frame_equal(loaded.means(name), fit.means(name))
    pd.testing.assert_series_equal(loaded.residuals(), fit.residuals())
    pd.testing.assert_series_equal(loaded.r2(), fit.r2())
