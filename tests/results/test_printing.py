"""Printed fits lead with their answer, tables print whole, and long work shows its progress."""

import pickle
import threading
import tomllib
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesmodels as bm
from bayesmodels.core import progress
from bayesmodels.results.estimates import captioned

rng = np.random.default_rng(0)
TRIAL = pd.DataFrame({"arm": np.repeat(["standard of care", "<b>new</b> therapy"], 20)})
TRIAL["weight_gain_in_kilograms"] = rng.normal(size=40) + np.repeat([0, 3], 20)


@pytest.fixture(scope="module")
def fit():
    return bm.linear.fit("weight_gain_in_kilograms ~ arm", TRIAL, random_seed=0)


def test_effects_print_their_caption_and_every_figure(fit):
    effects = fit.effects("arm")
    caption, heads, _, row = str(effects).splitlines()[:4]
    assert isinstance(effects, pd.DataFrame) and effects.columns.name is None
    assert caption == "difference in mean of weight_gain_in_kilograms"
    assert heads.split()[:4] == ["mean", "sd", "lower", "upper"] and "..." not in str(effects)
    figures = list(map(float, row.removeprefix(effects.index[0]).split()[:4]))
    assert figures == pytest.approx(list(effects.iloc[0, :4]), abs=1e-5)
    assert str(effects.round(1)).startswith(caption)
    assert str(pickle.loads(pickle.dumps(effects))) == str(effects)
    assert caption in effects._repr_html_() and "<b>" not in effects._repr_html_()
    assert str(fit.contrast("arm", {"standard of care": 1})).startswith("contrast in mean of")


def test_a_check_prints_its_outcome_and_its_whole_advice():
    checks = bm.gamma_poisson.fit([0, 0, 0, 1, 0, 25, 0, 2, 31, 0], random_seed=0).check()
    lines = str(checks).splitlines()
    assert lines[0].split() == ["observed", "lower", "upper", "ok"]
    assert [line.split()[-1] for line in lines[2:5]] == ["True", "False", "False"]
    assert f"  dispersion: {checks.advice['dispersion']}" in lines
    assert "so the interval is too narrow. Try glm.fit" in checks._repr_html_()


def test_a_wide_table_hides_no_column_and_a_doubtful_one_says_so():
    wide = pd.DataFrame(np.eye(3, 30), columns=[f"column_{j}_" for j in range(30)])
    table = captioned(wide, "", reliable=False)
    for shown in (str(table), table._repr_html_()):
        assert "NOT RELIABLE" in shown and all(name in shown for name in wide)
    assert len(str(captioned(pd.DataFrame(np.zeros((999, 2))), "", True)).splitlines()) < 20


def test_a_printed_fit_leads_with_its_answer_and_ends_with_its_cautions(fit):
    assert repr(fit).partition("\n")[2].replace("\n", " ").startswith(fit._finding().sentence)
    lines = repr(bm.gamma_poisson.fit([0, 0, 0, 1, 0, 25, 0, 2, 31, 0], "flat")).splitlines()
    assert lines[1].startswith("The rate of y is 6.0")  # the mean of Gamma(60, 10)
    assert [line.split()[0] for line in lines[3:5]] == ["rate", "CAUTION:"]


def test_printing_does_not_wait_for_a_costly_answer(monkeypatch):
    rows = pd.DataFrame(rng.normal(size=(50, 10)), columns=list("abcdefghiy"))
    fit = bm.linear.fit("y ~ " + " + ".join("abcdefghi"), rows, random_seed=0)
    monkeypatch.setattr(type(fit), "_finding", None)
    assert repr(fit).splitlines()[2].startswith("coef[Intercept]")


def test_the_version_is_the_packages():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    assert bm.__version__ == project["project"]["version"]


@pytest.fixture
def next_drawn(monkeypatch):
    """A function that waits for the bar to be drawn afresh, and gives its label and its share."""
    states, drawn = [], threading.Semaphore(0)

    @contextmanager
    def screen():
        yield lambda label, share, seconds: (states.append((label, share)), drawn.release())

    def wait():
        count = len(states) + 2  # one drawing may have begun already
        while len(states) < count:
            assert drawn.acquire(timeout=30)
        return states[-1]

    monkeypatch.setattr(progress, "_screen", lambda: screen)
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(progress, "REDRAW_SECONDS", 0.001)
    return wait


def test_the_bar_shows_work_that_never_reports_and_counts_work_within_work(next_drawn):
    with progress.progress("Fitting", None, True):
        assert next_drawn() == ("Fitting", None)
        with progress.progress("Candidates", 4, True) as advance:
            advance(1)
            with progress.progress("Chains", 10, False) as advance_within:
                advance_within(5)
                assert next_drawn() == ("Candidates", 1.5 / 4)
            assert next_drawn() == ("Candidates", 1.5 / 4)


def test_a_slow_method_has_a_bar(fit, next_drawn):
    seen = []
    fit.decide(lambda action, draws: seen.append(next_drawn()) or draws["sigma"], [0])
    assert seen[0] == ("Weighing the actions", None)
