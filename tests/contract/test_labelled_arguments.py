"""Every public argument that can have labels: shuffling them changes nothing, or is refused."""

import inspect
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import bayesmodels as bm
from bayesmodels import priors

rng = np.random.default_rng(0)
ROWS = pd.Index([f"r{i}" for i in range(24)])
X = pd.DataFrame(rng.normal(size=(24, 3)) * [1, 2, 3], ROWS, list("abc"))
Y = X @ [1.0, -2.0, 0.5] + rng.normal(size=24)
COUNTS = pd.Series(rng.poisson(3, 24), ROWS)
SIZES = COUNTS + rng.integers(1, 9, 24)
GROUPS = pd.Series(np.repeat(list("uvw"), 8), ROWS)
BY_COLUMN = pd.Series([0.1, 1.0, 3.0], X.columns)
BY_GROUP = pd.Series([2.0, 5.0, 9.0], list("uvw"))
COV = X.cov()
GAPS = X[:4].mask(np.eye(4, 3, dtype=bool))
DAYS = pd.date_range("2024-01-01", periods=24)
SERIES, INPUTS = Y.set_axis(DAYS), X.set_axis(DAYS)
WORDS = pd.DataFrame(rng.poisson([1, 3, 6], (24, 3)), ROWS, X.columns)
POINT = {"method": "map", "random_seed": 0}


def shuffled(value):
    """The same value under each label, in another order. A table's rows stay where they are."""
    if isinstance(value, dict):
        return dict(reversed(value.items()))
    return value.iloc[::-1] if value.ndim == 1 else value.iloc[:, ::-1]


def rows_shuffled(table):
    return table.iloc[::-1]


@cache
def fitted(name):
    return {
        "linear": lambda: bm.linear.fit(X, Y, random_seed=0),
        "poisson": lambda: bm.glm.fit(X, COUNTS, family="poisson", exposure=SIZES, **POINT),
        "normal": lambda: bm.normal.fit(X, random_seed=0),
        "pca": lambda: bm.pca.fit(X, 1, **POINT),
        "gmm": lambda: bm.gmm.fit(X, 1, random_seed=0),
        "chances": lambda: bm.beta_bernoulli.fit(COUNTS, SIZES, GROUPS, "flat"),
        "series": lambda: bm.kalman.fit(SERIES[:20], regressors=INPUTS[:20], random_seed=0),
        "topics": lambda: bm.lda.fit(WORDS, 1, random_seed=0),
    }[name]()


def point(fit):
    return np.concatenate([np.ravel(value) for value in fit.point().values()])


def counts(**options):
    return point(bm.glm.fit(X, COUNTS, **({"family": "poisson"} | POINT | options)))


def chances(y=COUNTS, trials=SIZES, groups=GROUPS, prior="flat"):
    return point(bm.beta_bernoulli.fit(y, trials, groups, prior))


def compared(prior):
    fits = {name: bm.gamma_poisson.fit([1, 2], priors.Gamma(a, 1)) for name, a in BY_GROUP.items()}
    return bm.compare(fits, prior=prior).probabilities.sort_index()


def named_words(vocabulary):
    return [
        ord(word)
        for word in bm.lda.build(WORDS.to_numpy(), 1, vocabulary=vocabulary).coords["word"]
    ]


# By call and argument: the answer as a function of the argument, its value, and perhaps its shuffle.
ARGUMENTS = {
    "linear.fit X": (lambda v: point(bm.linear.fit(v, Y, **POINT)), X, rows_shuffled),
    "linear.fit y": (lambda v: point(bm.linear.fit(X, v, **POINT)), Y),
    "linear.fit data": (
        lambda v: point(bm.linear.fit("y ~ a + b", data={"y": Y, **v}, **POINT)),
        X,
        rows_shuffled,
    ),
    "linear.fit weights": (lambda v: point(bm.linear.fit(X, Y, weights=v, **POINT)), SIZES),
    "linear.select frame": (
        lambda v: point(bm.linear.select("y ~ a + b", v, random_seed=0)),
        X.assign(y=Y),
    ),
    "linear.fit se": (lambda v: point(bm.linear.fit(X, Y, se=v / 99, **POINT)), SIZES),
    "survival.fit event": (lambda v: point(bm.survival.fit(X, np.exp(Y), v, **POINT)), SIZES % 2),
    "survival.fit entry": (
        lambda v: point(bm.survival.fit(X, np.exp(Y), 1, v, **POINT)),
        np.exp(Y) / 2,
    ),
    "glm.fit offset": (lambda v: counts(offset=v), X.a / 9),
    "glm.fit exposure": (lambda v: counts(exposure=v), SIZES),
    "glm.fit trials": (lambda v: counts(trials=v, family="binomial"), SIZES),
    "curve.fit x": (lambda v: point(bm.curve.fit(v, Y, "polynomial", 1, **POINT)), X.a),
    "beta_bernoulli.fit trials": (lambda v: chances(trials=v), SIZES),
    "beta_bernoulli.fit groups": (lambda v: chances(groups=v), GROUPS),
    "beta_bernoulli.fit prior": (lambda v: chances(prior=priors.Beta(v, 1)), BY_GROUP),
    "gamma_poisson.fit exposure": (
        lambda v: point(bm.gamma_poisson.fit(COUNTS, exposure=v)),
        SIZES,
    ),
    "dirichlet_categorical.fit counts": (
        lambda v: point(bm.dirichlet_categorical.fit(list("uvw"), counts=v)),
        BY_GROUP,
    ),
    "hypotheses.ttest b": (lambda v: bm.hypotheses.ttest(X.a, v, paired=True).evidence().log, Y),
    "hypotheses.contingency table": (lambda v: bm.hypotheses.contingency(v).evidence().log, WORDS),
    "normal.fit mean": (lambda v: point(bm.normal.fit(X, mean=v)), BY_COLUMN),
    "normal.fit cov": (lambda v: point(bm.normal.fit(X, cov=v)), COV),
    "kalman.fit regressors": (
        lambda v: point(bm.kalman.fit(SERIES, regressors=v, random_seed=0)),
        INPUTS,
        rows_shuffled,
    ),
    "lda.build vocabulary": (named_words, pd.Series(list("abc"))),
    "lda.build vocabulary by word": (named_words, pd.Series(range(3), list("abc"))),
    "compare prior": (compared, BY_GROUP),
    "compare prior as a mapping": (compared, BY_GROUP.to_dict()),
    "predict new": (lambda v: fitted("linear").predict(v).mean, X),
    "predict exposure": (lambda v: fitted("poisson").predict(X, exposure=v).mean, SIZES),
    "predict trials": (lambda v: fitted("chances").predict(trials=v).mean, BY_GROUP),
    "expected new": (lambda v: fitted("linear").expected(v).mean, X),
    "log_predictive y": (lambda v: fitted("linear").log_predictive(X, v), Y),
    "update new": (lambda v: point(fitted("normal").update(v)), X),
    "kfold groups": (
        lambda v: fitted("linear").kfold(3, groups=v).elpd,
        GROUPS.shift(3).bfill(),
    ),
    "mdl precision": (lambda v: fitted("normal").mdl(v).precision, BY_COLUMN),
    "mdl precision as a mapping": (
        lambda v: fitted("normal").mdl(v).precision,
        BY_COLUMN.to_dict(),
    ),
    "impute x": (lambda v: fitted("normal").impute(v).mean, GAPS),
    "transform x": (lambda v: fitted("pca").transform(v), X),
    "reconstruct x": (lambda v: fitted("pca").reconstruct(v)[list("abc")], X),
    "log_predictive x": (lambda v: fitted("gmm").log_predictive(v), X),
    "perplexity counts": (lambda v: fitted("topics").perplexity(v), WORDS),
    "forecast regressors": (lambda v: fitted("series").forecast(4, v).mean, INPUTS[20:]),
    "update y": (lambda v: point(fitted("series").update(v, INPUTS[20:])), SERIES[20:]),
}
# These list values, or name things. They have no labels that anything could be matched to.
UNLABELLED = {
    *("categories", "success", "k", "size", "basis", "covariance", "components", "seasonal"),
    *("formula", "keep", "a", "holidays", "start"),
}


@pytest.mark.slow
@pytest.mark.parametrize("argument", ARGUMENTS)
def test_shuffled_labels_change_nothing_or_are_refused(argument):
    answer, value, shuffle = (*ARGUMENTS[argument], shuffled)[:3]
    expected = answer(value)
    try:
        np.testing.assert_allclose(answer(shuffle(value)), expected, rtol=1e-6)
    except bm.DataError as refusal:
        assert "different indexes" in str(refusal)


def test_every_open_argument_of_an_entry_is_listed():
    listed = UNLABELLED | {key.split()[1] for key in ARGUMENTS}
    for name in set(bm.catalogue.__all__) & set(bm.__all__):
        module = getattr(bm, name)
        for call in filter(inspect.isfunction, (getattr(module, n) for n in module.__all__)):
            parameters = inspect.signature(call).parameters.values()
            open_names = {p.name for p in parameters if "Any" in str(p.annotation)}
            assert open_names <= listed, f"{name}.{call.__name__}"


def test_groups_that_cannot_be_paired_by_label_are_refused():
    twice = pd.Index(np.tile(range(12), 2))
    fit = bm.linear.fit(X.set_axis(twice), Y.set_axis(twice))
    with pytest.raises(bm.DataError, match="paired by label"):
        fit.kfold(3, groups=shuffled(GROUPS.set_axis(twice)))


def own_model(coords):
    import pymc as pm

    with pm.Model(coords=coords) as model:
        x = pm.Data("X", X.to_numpy(), dims=("row", "feature"))
        units = pm.Data("units", BY_COLUMN.to_numpy(), dims="feature")
        mean = (x * units) @ pm.Normal("coef", 0, 9, dims="feature")
        pm.Normal("y", mean, 1, observed=pm.Data("y_data", Y.to_numpy(), dims="row"), dims="row")
    return model


@pytest.mark.slow
def test_new_data_of_your_own_model_are_matched_to_its_coords():
    fit = bm.fit(own_model({"feature": list("abc")}), **POINT)
    means = (X * BY_COLUMN).to_numpy() @ fit.point()["coef"]
    expected = -0.5 * (Y.to_numpy() - means) ** 2 - 0.5 * np.log(2 * np.pi)
    backwards = shuffled(X)
    array = xr.DataArray(backwards, dims=("row", "feature")).T
    for new in (backwards, dict(backwards.items()), pl.from_pandas(backwards), array, X.to_numpy()):
        np.testing.assert_allclose(fit.log_predictive({"X": new, "y_data": Y}), expected)
    with_units = {"X": X, "units": shuffled(BY_COLUMN), "y_data": Y}
    np.testing.assert_allclose(fit.log_predictive(with_units), expected)
    np.testing.assert_allclose(fit.predict({"X": backwards}).mean, means, atol=0.15)
    with pytest.raises(bm.DataError, match="lacks 'a'"):
        fit.predict({"X": X.rename(columns={"a": "z"})})
    with pytest.raises(bm.DataError, match="different indexes"):
        fit.log_predictive({"X": X, "y_data": shuffled(Y)})
    with pytest.raises(bm.DataError, match="has none to match them to"):
        bm.fit(own_model(None), **POINT).predict({"X": backwards})
