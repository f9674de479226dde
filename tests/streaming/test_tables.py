import numpy as np
import pandas as pd
import pytest
from streaming.lazily import WAYS, assert_same, awkward, of_unknown_length

import bayesmodels as bm
from bayesmodels.errors import DataError, MethodError

RNG, N = np.random.default_rng(1), 400
CELLS = RNG.normal(size=(N, 2)) @ RNG.normal(size=(2, 5)) + 0.3 * RNG.normal(size=(N, 5))
ROWS = pd.DataFrame(CELLS + [0, 5, -3, 1e3, 0], columns=list("edcba"))
GAPPY = ROWS.mask(RNG.random(ROWS.shape) < 0.1)
GAPPY.iloc[7] = np.nan


def assert_same_point(streamed, held):
    assert streamed.notes == held.notes
    for name, value in held.point().items():
        np.testing.assert_allclose(streamed.point()[name], value, rtol=1e-6, atol=1e-8)
    assert streamed.bic() == pytest.approx(held.bic(), rel=1e-9)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("known", [{}, {"mean": 1.0}, {"cov": 2.0}])
def test_a_normal_is_that_in_memory(way, known):
    assert_same(bm.normal.fit(WAYS[way](ROWS), **known), bm.normal.fit(ROWS, **known))


def test_an_array_of_unknown_length_and_a_large_offset():
    cells = CELLS + 1e9
    assert_same(bm.normal.fit(of_unknown_length(cells)), bm.normal.fit(cells), 1e-6)


def test_a_normal_with_nothing_unknown_scores_rows_with_gaps():
    streamed, held = (bm.normal.fit(x, ROWS.mean(), ROWS.cov()) for x in (awkward(GAPPY), GAPPY))
    assert streamed.evidence().log == pytest.approx(held.loo().elpd, rel=1e-10)


@pytest.mark.parametrize("way", WAYS)
def test_gaps_are_integrated_out_of_a_normal(way):
    assert_same_point(*(bm.normal.fit(x, method="map") for x in (WAYS[way](GAPPY), GAPPY)))


@pytest.mark.parametrize("rows", [ROWS, GAPPY], ids=["complete", "gaps"])
@pytest.mark.parametrize("standardize", [False, True])
def test_pca_is_that_in_memory(rows, standardize):
    streamed, held = (bm.pca.fit(x, 2, standardize, method="map") for x in (awkward(rows), rows))
    assert_same_point(streamed, held)
    np.testing.assert_allclose(streamed.transform(GAPPY[:5]), held.transform(GAPPY[:5]), 1e-6)
    rough = [fit.problem.approximate_evidence().log for fit in (streamed, held)]
    assert rough[0] == pytest.approx(rough[1], rel=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    "call",
    [bm.normal.fit, lambda x, **o: bm.pca.fit(x, 2, **o)],
    ids=["normal", "pca"],
)
def test_a_sampled_fit_with_gaps_is_saved_without_its_rare_rows(call, tmp_path):
    streamed, held = (call(x, random_seed=1, progressbar=False) for x in (awkward(GAPPY), GAPPY))
    loaded = bm.load(streamed.save(tmp_path / "fit.nc"))
    ours, theirs = loaded.evidence(), held.evidence()
    assert abs(ours.log - theirs.log) < 4 * np.hypot(ours.se, theirs.se)
    assert len(loaded.problem.table.patterns.scatters) == 1
    assert repr(loaded) == repr(streamed)
    np.testing.assert_allclose(loaded.impute(GAPPY[:9]).mean, streamed.impute(GAPPY[:9]).mean)
    assert loaded.to_html(tmp_path / "fit.html").exists()
    with pytest.raises(MethodError, match="statistics that the file leaves out"):
        loaded.update(ROWS[:3])


@pytest.mark.slow
def test_pca_chooses_k(tmp_path):
    fit = bm.pca.fit(awkward(ROWS), random_seed=1, progressbar=False)
    assert bm.load(fit.save(tmp_path / "fit.nc")).k == 2


def test_a_saved_normal_learns_more(tmp_path):
    loaded = bm.load(bm.normal.fit(awkward(ROWS[:300])).save(tmp_path / "fit.nc"))
    assert_same(loaded.update(ROWS[300:]), bm.normal.fit(ROWS[:300]).update(ROWS[300:]))


def test_columns_are_compared_by_name():
    fits = [bm.normal.fit(x) for x in (awkward(ROWS), ROWS[list("abcde")])]
    np.testing.assert_allclose(bm.compare(fits).probabilities, 0.5)


@pytest.mark.parametrize(
    "rows",
    [
        ROWS.assign(a=2.5),
        ROWS.assign(a=ROWS.b - ROWS.c),
        ROWS.assign(a=np.nan),
        ROWS.assign(id=RNG.permutation(N)),
        pd.concat([ROWS, ROWS.sum().to_frame(N).T]),
    ],
    ids=["constant", "collinear", "blank", "identifier", "total"],
)
def test_a_table_is_refused_in_the_same_words(rows):
    with pytest.raises(DataError) as held:
        bm.normal.fit(rows)
    with pytest.raises(DataError) as streamed:
        bm.normal.fit(awkward(rows))
    # Without the rows, one that is huge cannot be told from collinear columns.
    doubt = ", or correct any row that dwarfs all the others"
    assert str(streamed.value).replace(doubt, "") == str(held.value)


def test_a_spare_column_is_dropped():
    rows = ROWS.assign(**{"Unnamed: 5": np.nan})
    assert_same(bm.normal.fit(awkward(rows)), bm.normal.fit(rows))
