"""`compare` refuses scores that do not measure the same thing, and no others."""

import numpy as np
import pandas as pd
import pytest

import bayesmodels as bm
from bayesmodels import beta_bernoulli, gmm, linear, priors

pytestmark = pytest.mark.filterwarnings("ignore::bayesmodels.DataWarning")
PRIOR = {"coef": priors.Normal(0, 10), "sigma": priors.HalfNormal(10)}
SORTED = pd.Series(np.repeat([0.0, 1.0], 50))
rng = np.random.default_rng(0)
X, NOISE = rng.normal(size=(2, 400))
COUNTS = rng.poisson(1, 400)


def lacking(rows, y=SORTED):
    return beta_bernoulli.fit(y.mask(np.isin(np.arange(len(y)), rows)))


@pytest.mark.parametrize("labels", [range(100), [f"r{i}" for i in range(100)], np.arange(100) // 2])
@pytest.mark.parametrize("starts", [(0, 16), (80, 90)])
def test_other_rows_with_the_same_values_are_refused(labels, starts):
    fits = [lacking(range(start, start + 10), SORTED.set_axis(labels)) for start in starts]
    with pytest.raises(bm.ComparisonError, match=r"lacks \d+ rows .* and .* lacks"):
        bm.compare(fits)


def test_the_same_rows_under_other_labels_are_accepted():
    fit, rest = lacking(range(10)), SORTED[10:]
    for same in (rest.to_numpy(), rest.set_axis(range(1, 91)), rest.rename(str), rest[::-1]):
        assert bm.compare([fit, beta_bernoulli.fit(same)]).probabilities.tolist() == pytest.approx(
            [0.5, 0.5]
        )
    gappy = pd.Series(NOISE).drop(398)
    fits = [bm.normal.fit(each) for each in (gappy, gappy.to_numpy())]
    assert bm.compare(fits).probabilities.tolist() == pytest.approx([0.5, 0.5])


def regressions(y, *formulas, method="auto"):
    frame = pd.DataFrame({"x": X, "y": y})
    return [linear.fit(f, frame, prior=PRIOR, method=method, random_seed=1) for f in formulas]


@pytest.mark.parametrize("by", ["evidence", "loo", "bic"])
@pytest.mark.parametrize(
    ("y", "response"),
    [
        (COUNTS, "log(y + 0.001)"),
        (COUNTS, "log(y + 0.1)"),
        (COUNTS, "sqrt(y + 0.0001)"),
        (8 - COUNTS, "log(8.001 - y)"),
        (np.exp(1 + NOISE) * (COUNTS > 0), "log(y + 0.0001)"),
    ],
)
def test_a_win_from_a_spike_on_ties_is_refused(y, response, by):
    with pytest.raises(
        bm.ComparisonError, match=f"tied values, such as . in {sum(COUNTS == 0)} rows"
    ):
        bm.compare(regressions(y, "y ~ x", f"{response} ~ x"), by=by)


def test_a_mixture_with_a_spike_on_each_count_is_refused():
    prior = priors.NormalInverseWishart(mean=1, kappa=1e-5, scale=1e-4, nu=2)
    fits = [gmm.fit(COUNTS[:100], k, prior, random_seed=1) for k in (1, 3)]
    with pytest.raises(bm.ComparisonError, match="'gmm k=3' gains"):
        bm.compare(fits)


@pytest.mark.parametrize(
    ("y", "formulas"),
    [
        *[(np.exp(2 + (X + NOISE) / 2).round(n), ("log(y) ~ x", "y ~ x")) for n in (0, 1, 2)],
        (COUNTS, ("log(y + 1) ~ x", "y ~ x")),
        (COUNTS, ("log(y + 0.001) ~ 1", "log(y + 0.001) ~ x")),
        (1.0 * (2 * X + NOISE > 0), ("y ~ x", "y ~ 1")),
        (np.clip(np.round(3 + X + NOISE / 2), 1, 5), ("y ~ x", "y ~ 1")),
    ],
)
def test_ordinary_rounding_is_no_spike(y, formulas):
    comparison = bm.compare(regressions(y, *formulas))
    assert comparison.best == formulas[0]
    assert not comparison.doubts


def test_a_transform_with_no_density_at_zero_meets_only_its_like():
    one, other, plain = regressions(COUNTS, "sqrt(y) ~ 1", "sqrt(y) ~ x", "y ~ x")
    assert bm.compare([one, other]).best == "sqrt(y) ~ 1"
    with pytest.raises(bm.ComparisonError):
        bm.compare([one, plain])


@pytest.mark.slow
def test_a_later_target_sharpens_a_sweep():
    x = np.r_[NOISE[:30], 2.5 + NOISE[30:60]]
    fit = gmm.fit(x, random_seed=1)
    name = fit.comparison.table.log_evidence_se.idxmax()
    candidate, rough = fit.comparison.fits[name], fit.comparison.fits[name].evidence()
    for target in (0.05, rough.se / 2):
        found = candidate.evidence(target_se=target)
        assert found.se <= target
        assert found.log == pytest.approx(rough.log, abs=4 * np.hypot(found.se, rough.se))
        assert fit.comparison.table.log_evidence_se[name] <= target
    assert candidate.evidence() == rough


def test_a_mixture_notes_gaps_and_heavy_ties():
    frame = pd.DataFrame({"a": X.round(1), "b": NOISE})
    assert gmm.fit(frame, 1).notes == ()
    gaps, ties = gmm.fit(frame.assign(a=frame.a.mask(frame.index < 3), b=NOISE.clip(0)), 1).notes
    assert "Missing cells (3)" in gaps
    assert "('b' at 0)" in ties
