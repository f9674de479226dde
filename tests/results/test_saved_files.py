"""Files that earlier code saved stand for those that users hold, so they must never be rewritten."""

import json
import subprocess
import sys
import warnings
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from checks import SIGMAS
from results.saved_examples import DAYS, EXAMPLES, NEW, OLD, SCORES, ZONES, answers, own_model

import bayesmodels as bm
from bayesmodels.families.series.log_scale import LogNormals
from bayesmodels.numerics import fences

HERE = Path(__file__).parent
OLDER = HERE / "version_1" / "more"
NEWER = HERE / "version_2" / "release_0.3"
FILES = sorted([*OLDER.glob("*.nc"), *HERE.glob("version_2/**/*.nc")])
# What the release got wrong, and so cannot be held against us.
CORRECTED = {
    "version_1-formula-centred_twice": ("new", "held_out"),  # tested below
    "version_1-index-named_offset": ("fitted labels",),  # tested below
    "version_1-formula-at_zero": ("held_out",),  # new rows had a Jacobian, and fitted ones none
    # It predicts y from y, so its residuals are rounding errors, which differ between processors.
    "version_1-formula-response_in_dot": ("held_out",),
    "version_1-formula-lost_in_product": ("rows",),  # they showed a memory address
}
pytestmark = pytest.mark.filterwarnings("ignore::bayesmodels.errors.ConvergenceWarning")


def label(path):
    return f"{path.relative_to(HERE).parts[0]}-{path.stem}"


@cache
def book(folder):
    return json.loads((folder / "answers.json").read_text())


def load(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bm.DataWarning)
        return bm.load(path, own_model() if path.stem.startswith("pymc") else None)


def assert_same(found, expected, what=""):
    if isinstance(expected, dict):
        for key in expected:
            assert_same(found[key], expected[key], key)
    elif expected and isinstance(expected[0], float):
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-9, err_msg=what)
    else:
        assert found == expected, what


def assert_answers(result, path):
    example, expected = EXAMPLES[path.stem], dict(book(path.parent)[path.stem])
    for key in ("later", *CORRECTED.get(label(path), ())):
        del expected[key]
    if getattr(result, "method", "exact") != "exact":
        example = replace(example, held_out=())  # its tails are mended by new sampling
        expected.pop("held_out", None)
    found = answers(result, example)
    if "words" in expected:  # there may be more notes
        words = expected.pop("words")
        assert found["words"][: len(words)] == words
    assert_same(found, expected)


@pytest.fixture
def released_means(monkeypatch, path):
    """Before release 0.3 predictive means had no fences, but a cap for a series on the log scale."""
    if path.parent == NEWER:
        return
    monkeypatch.setattr(fences, "REACH", np.inf)
    monkeypatch.setattr(LogNormals, "fence", property(lambda self: 5 * np.abs(self.quantile(0.9))))


@pytest.mark.usefixtures("released_means")
@pytest.mark.parametrize("path", FILES, ids=label)
def test_a_saved_file_gives_the_answers_that_it_gave_and_saves_again(path, tmp_path):
    assert_answers(result := load(path), path)
    if "version_1" in path.parts:
        assert_answers(load(result.save(tmp_path / path.name)), path)


def test_new_rows_keep_the_centre_that_was_fitted():
    """The release learned the second centre from the new rows."""
    fit = bm.load(OLDER / "formula-centred_twice.nc")
    level, slope = fit.point()["coef"]
    expected = level + slope * (NEW.x - OLD.x.mean()) ** 2
    np.testing.assert_allclose(fit.predict(NEW).mean, expected, rtol=1e-9)


def test_times_in_a_zone_that_has_no_known_name_keep_their_instants():
    with pytest.warns(bm.DataWarning, match="CET winter"):
        index = bm.load(OLDER / "index-named_offset.nc").loo().pointwise.index
    assert (index == DAYS.tz_localize(ZONES["named_offset"])).all()


@pytest.mark.parametrize(
    "name",
    [
        *("linear-ridge", "linear-updated", "formula-response_in_dot", "normal-missing"),
        *("glm-bernoulli", "glm-advi", "glm-laplace", "glm-grid", "pymc-unscored"),
    ],
)
def test_an_unscored_file_gets_the_scores_that_the_release_gave(name):
    fit, later = load(OLDER / f"{name}.nc"), book(OLDER)[name]["later"]
    for score, (expected, *_) in later.items():
        found = SCORES[score](fit)
        if score in ("evidence", "elbo"):
            assert abs(found[0] - expected) <= SIGMAS * np.hypot(found[1], later[score][1]) + 1e-6
        elif fit.method == "exact" and score == "loo":
            assert found[0] == pytest.approx(expected, rel=1e-6)
        else:  # each averages a sum of log likelihoods over the draws
            terms = fit.problem.log_likelihood(fit.draws, slice(None)).sum(axis=1)
            assert abs(found[0] - expected) <= SIGMAS * terms.std() * np.sqrt(8 / len(terms))


@pytest.mark.parametrize("folder", [HERE / "version_1", HERE / "version_2"], ids=lambda p: p.name)
def test_every_entry_has_a_saved_file(folder):
    entries = {name for name in bm.__all__ if hasattr(getattr(bm, name), "build")}
    if folder.name == "version_1":
        entries -= {"factor", "lda", "hmm", "survival"}  # they came later
    assert entries | {"pymc"} <= {path.stem.split("-")[0] for path in folder.glob("**/*.nc")}


@pytest.mark.parametrize("path", sorted(HERE.glob("version_1/*.nc")), ids=label)
def test_the_first_files_open_whole(path):
    expected, fit = book(path.parent)[path.stem], bm.load(path)
    np.testing.assert_allclose(fit.summary().iloc[:, 0], expected["means"], rtol=1e-6)
    assert fit.scores.evidence().log == expected["log_evidence"]
    if fit.method == "exact":  # that figure was stored; this one needs the data and the prior
        again = replace(fit, cache={}, candidates=None).evidence()
        assert again.log == pytest.approx(expected["log_evidence"], abs=1e-6)
    assert list(fit.comparison.fits) == expected["candidates"]
    if "prediction" in expected:
        np.testing.assert_allclose(
            fit.predict().mean.ravel()[:3], expected["prediction"], rtol=1e-5
        )
        assert fit.scores.waic().elpd == pytest.approx(expected["waic"], rel=1e-6)


def test_saved_collections_give_the_answers_that_they_gave():
    many, impact = (load(HERE / "collections" / name) for name in ("many-series.nc", "impact.nc"))
    assert_same(many.forecast(1)["mean"].tolist(), [37.455458, 0.936922])
    np.testing.assert_allclose(impact.effects()["mean"], [8.19831, 16.39662, 0.219903], atol=1e-6)


@pytest.mark.slow
def test_a_file_opens_in_a_process_that_has_used_no_entry():
    """An entry or a family is known only once it is imported, which other tests have done."""
    script = """
import os, sys
import bayesmodels.loading, scipy.stats
for path in sys.argv[1:]:
    if not os.fork():
        bayesmodels.load(path)
        os._exit(0)
    assert not os.wait()[1], path
"""
    paths = [*NEWER.glob("*.nc"), *HERE.glob("collections/*.nc")]
    subprocess.run([sys.executable, "-W", "ignore", "-c", script, *paths], check=True)
