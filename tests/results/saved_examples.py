"""The fits behind the saved files in the `version_*` folders, and the answers that they gave.

    python tests/results/saved_examples.py FOLDER [NAME ...]

saves those that FOLDER lacks, with whichever release is installed. It never replaces a file.
"""

import datetime
import json
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

import bayesmodels as bm
from bayesmodels import extend
from bayesmodels import priors as p

rng = np.random.default_rng(0)
N = 24
ALL = pd.DataFrame({"x": rng.uniform(1, 5, N + 6), "z": rng.normal(size=N + 6)})
ALL["kind"], ALL["Treatment"] = np.resize(["a", "b", "c"], N + 6), np.resize(["u", "v"], N + 6)
ALL["year"], ALL["dose"] = np.resize([2001, 2001, 2002, 2004], N + 6), np.resize([1, 2, 4], N + 6)
ALL["y"] = np.exp(1 + 0.3 * ALL.x + 0.2 * (ALL.kind == "b") + rng.normal(0, 0.2, N + 6))
ALL["hours"] = rng.uniform(-1, 1, N + 6)
ALL["calls"] = rng.poisson(np.exp(0.4 * ALL.x + ALL.hours))
ALL["passed"] = np.where(ALL.x - 3 + rng.logistic(size=N + 6) > 0, "yes", "no")
ALL["größe (cm)"] = ALL.x * 10 + ALL.z
OLD, NEW = ALL[:N], ALL[N:]
XZ, XZY = ["x", "z"], ["x", "z", "y"]
GAPPY = ALL[XZY].mask(np.arange((N + 6) * 3).reshape(-1, 3) % 11 == 4)
BLOBS = pd.DataFrame(rng.normal(size=(46, 2)) + np.resize([0, 7], 46)[:, None], columns=["a", "b"])
TRIALS = rng.integers(20, 60, N + 6)
WINS = rng.binomial(TRIALS, np.resize([0.1, 0.3, 0.5], N + 6))
LEVEL = 50 + np.cumsum(rng.normal(0, 1.5, N + 6)) + rng.normal(0, 2, N + 6)
DAYS = pd.date_range("2020-03-20", periods=N)
MIXED = ALL[["y", "kind", "x"]].assign(spent=ALL.z.clip(0), total=ALL.x + ALL.y)
RATINGS = ALL[[*XZY, "hours"]].add(ALL.x, axis=0).rank().floordiv(10.5)
KNOWN = (1, 2, 1, 4, 50, 100)
FEW = {"draws": 40, "chains": 2, "random_seed": 1, "progressbar": False}


@extend.record("saved_examples.Waits")
class Waits:
    """A model from outside the package."""

    table: extend.Table
    prior: p.LogNormal

    @property
    def description(self):
        return extend.Description("waits", "y ~ Exponential(rate)", {"rate": ()}, 1, {}, self.prior)

    @property
    def observed(self):
        return extend.Observed(self.table.values, self.table.index, self.table.columns)

    def build(self):
        import pymc as pm

        with pm.Model() as model:
            rate = pm.LogNormal("rate", self.prior.mu, self.prior.sigma)
            pm.Exponential("y", rate, observed=pm.Data("y_data", self.table.values[:, 0]))
        return model

    def log_likelihood(self, draws, rows):
        return np.log(draws["rate"])[:, None] - draws["rate"][:, None] * self.table.values[rows, 0]

    def predictive(self, draws):
        def given(draws, rows):
            zeros = np.zeros(len(self.table.values[rows]))
            return extend.Mixture("expon", (zeros, 1 / draws["rate"][:, None]))

        return extend.independent_rows(self.table.index, "y", given, draws)


def own_model():
    import pymc as pm

    with pm.Model(coords={"term": ["one", "x"]}) as model:
        coef, sigma = pm.Normal("coef", 0, 5, dims="term"), pm.HalfNormal("sigma", 3)
        mean = coef[0] + coef[1] * pm.Data("x", OLD.x.to_numpy())
        pm.Normal("y", mean, sigma, observed=pm.Data("y_data", OLD.y.to_numpy()))
    return model


@dataclass(frozen=True)
class Example:
    make: Callable
    inputs: tuple = ()
    """For `predict`."""
    held_out: tuple = ()
    options: dict = field(default_factory=dict)
    """For both of those."""
    scored: tuple = ()
    """The scores that are asked for before saving."""
    later: tuple = ()
    """Those that are asked for only afterwards."""


SCORES = {
    "evidence": lambda fit: [fit.evidence().log, fit.evidence().se],
    "elbo": lambda fit: [fit.evidence("elbo").log, fit.evidence("elbo").se],
    "laplace": lambda fit: [fit.evidence("laplace", target_se=0.2).log],
    "loo": lambda fit: [fit.loo().elpd, fit.loo().se],
    "no refits": lambda fit: [fit.loo(refits=0).elpd],
    "waic": lambda fit: [fit.waic().elpd, fit.waic().se],
    "kfold": lambda fit: [fit.kfold(3).elpd],
    "bic": lambda fit: [fit.bic(), fit.aic(), fit.mdl().bits],
    "map": lambda fit: [float(np.sum(value)) for value in fit.point("map").values()],
    "lfo": lambda fit: [fit.lfo().elpd],
}
BOTH, EVERY = ("evidence", "loo"), ("evidence", "loo", "no refits", "waic", "kfold", "bic", "map")


def call(entry, *data, **options):
    return lambda: getattr(bm, entry).fit(*data, **FEW | options)


def formula(text, data=OLD, entry="linear", scored=(), later=None, **options):
    later = ("evidence", "waic") * (not scored) if later is None else later
    return Example(call(entry, text, data, **options), (NEW,), (NEW,), {}, scored, later)


def glm(text, scored=(), later=("waic",), **options):
    return formula(text, entry="glm", scored=scored, later=later, **options)


def column(entry, values, *more, scored=(), later=BOTH, **options):
    old, new = ([each[rows] for each in (values, *more)] for rows in (slice(N), slice(N, None)))
    return Example(
        call(entry, *old, **options), (), tuple(new), {}, scored, () if scored else later
    )


def curve(scored=(), **options):
    make = call("curve", OLD.x, OLD.y, **options)
    return Example(make, (NEW.x,), (NEW.x, NEW.y), {}, scored, ("evidence",))


def series(index, **options):
    def make():
        y = pd.Series(LEVEL[: len(index)], index, name="sales")
        return bm.kalman.fit(y, system=bm.kalman.System(*KNOWN), **FEW | options)

    return Example(make, (3,), (LEVEL[N:],), later=BOTH)


def updated(example, *new, **options):
    def make():
        return example.make().update(*new or example.held_out, **options)

    return Example(make, example.inputs, example.held_out, example.options, (), example.later)


def comparison(by, **options):
    fits = {name: formula(name).make() for name in ("y ~ x", "log(y) ~ x")}
    result = bm.compare(fits | {"failed": ValueError("No.")}, by=by, **options)
    if by == "evidence":
        result.sensitivity()
    return result


def lazily(frame):
    import dask.dataframe as dd

    return dd.from_pandas(frame, npartitions=2)


def streamed(entry, text, **options):
    def make():
        return getattr(bm, entry).fit(text, lazily(OLD), **FEW | options)

    return Example(make, (NEW,), (NEW,), scored=("evidence",))


def given_draws():
    return bm.from_pymc(own_model(), bm.fit(own_model(), **FEW).idata, random_seed=1)


ARRAYS = Example(
    call("linear", OLD[XZ].to_numpy(), OLD.y.to_numpy(), intercept=False),
    (NEW[XZ].to_numpy(),),
    (NEW[XZ].to_numpy(), NEW.y.to_numpy()),
    later=BOTH,
)
RIDGE = p.Ridge(p.Gamma(3, 6), p.Gamma(2, 3))
NIW = p.NormalInverseWishart([3, 0], 0.1, [[2, 0.5], [0.5, 1]], 4)
PRICE = pd.DataFrame({"price": ALL.z.to_numpy()}, pd.date_range("2001", periods=N + 6, freq="QS"))
SALES = pd.Series(LEVEL - 2 * PRICE.price, name="sales")
MONTHS = pd.date_range("2019-01-01", periods=N, freq="MS")
ZONES = {
    "dateutil": "dateutil/Europe/London",
    "offset": datetime.timezone(datetime.timedelta(hours=-3.5)),
    "named_offset": datetime.timezone(datetime.timedelta(hours=1), "CET winter"),
}

EXAMPLES = {
    "linear-scored": formula("log(y) ~ x + kind", scored=EVERY),
    "linear-arrays": ARRAYS,
    "linear-arrays_updated": updated(ARRAYS),
    "linear-named_arrays": Example(
        call("linear", OLD[XZ], OLD.y), (NEW[["z", "x"]],), (NEW[XZ], NEW.y), later=BOTH
    ),
    "linear-integer_names": Example(
        call("linear", OLD[XZ].set_axis([0, 1], axis=1), OLD.y), (NEW[XZ].to_numpy(),), later=BOTH
    ),
    "linear-updated": updated(formula("scale(y) ~ center(x) + poly(z, 2) + kind")),
    "linear-missing": formula("y ~ x + z", GAPPY[:N]),
    "linear-normal_gamma": formula("y ~ x", prior=p.NormalGamma([0, 1], [[1, 0], [0, 2]], 3, 6)),
    "linear-zellner_siow": formula("y ~ x + kind", prior=p.ZellnerSiow(0.5)),
    "linear-horseshoe": formula("y ~ x + z", prior=p.Horseshoe(), later=("waic",)),
    "linear-select": Example(
        lambda: bm.linear.select("y ~ x * kind + z", OLD, p.GPrior(), keep="z", **FEW),
        (NEW,),
        (NEW,),
        later=BOTH,
    ),
    "hypotheses-ttest": Example(
        lambda: bm.hypotheses.ttest(OLD.x, NEW.y, alternative="less", **FEW), later=BOTH
    ),
    "hypotheses-contingency": Example(
        lambda: bm.hypotheses.contingency(ALL[["kind", "passed"]], **FEW), later=BOTH
    ),
    "linear-ridge": formula("y ~ x + z", prior=RIDGE),
    "linear-ridge_fixed": formula("y ~ x + z", prior=p.Ridge(0.5)),
    "linear-ml2": formula("y ~ x + z", prior=RIDGE, hyper="ml2"),
    "linear-map2": formula("y ~ x + z", hyper="map2", scored=BOTH),
    "linear-coef": formula("y ~ x", prior={"coef": p.Normal(0, [10, 3])}),
    "linear-sigma": formula("y ~ x", prior={"sigma": p.RootInverseGamma(2, 3)}),
    "linear-power_law": formula(
        "y ~ x", prior={"coef": p.Flat(), "sigma": p.PowerLaw(-1)}, later=("loo",)
    ),
    **{
        f"linear-{name}": formula("y ~ x + z", prior=name, later=("loo",))
        for name in ("flat", "jeffreys", "reference")
    },
    "linear-student": formula(
        "y ~ x", prior={"coef": p.StudentT(4, 0, 9), "sigma": p.HalfNormal(5)}, later=BOTH
    ),
    "linear-gibbs": formula("y ~ x", method="gibbs", later=("waic",)),
    "linear-mle": formula("y ~ x", method="mle", later=("bic",)),
    "linear-map": formula("y ~ x", method="map", scored=("evidence", "bic")),
    **{
        f"formula-{name}": formula(text, data)
        for name, text, data in [
            ("power", "y ~ x + x**2", OLD),
            ("product", "y ~ x*x + z^2", OLD),
            ("treatment", "y ~ x + C(Treatment)", OLD),
            ("response_in_dot", "scale(y) ~ .", OLD[XZY]),
            ("dot", "y ~ . - z", OLD[[*XZY, "kind"]]),
            ("slope_and_labels", "y ~ year + C(year):z", OLD),
            ("centred_twice", "y ~ I(center(x) * center(x))", OLD),
            ("logical_sum", "y ~ I((x > 3) + (z > 0))", OLD),
            ("codings", "y ~ C(kind, Sum) * z + C(dose, Treatment(2)):x - 1", OLD),
            ("bases", "sqrt(y) ~ poly(x, 2) + cr(z, df=3) + standardize(hours)", OLD),
            ("quoted", "I(y / x) ~ x + np.log(`größe (cm)`) + Q('z') + I(kind == 'a')", OLD),
            ("spline", "y ~ bs(x, df=4, extrapolation='clip') + cc(z, df=3)", OLD),
            ("lost_in_product", "y ~ z + x:C(Treatment) + kind:C(Treatment)", OLD),
            ("logic_and_dot", "center(y) ~ . + I(-(x > 3) + (z > 0)):z - 1", OLD[XZY]),
            ("response_product", "y:x ~ z", OLD),
            ("response_minus", "y - z ~ x + kind", OLD),
            ("response_basis", "poly(y, 1) ~ x", OLD),
            ("at_zero", "sqrt(calls) ~ 0 + kind + {x / 2}", OLD),
            ("nested", "y ~ kind / x + (z + hours)**2", OLD),
        ]
    },
    **{
        f"index-{name}": formula("y ~ x", OLD.set_axis(index), scored=("loo",))
        for name, index in {
            **{name: DAYS.tz_localize(zone) for name, zone in ZONES.items()},
            "periods": DAYS.to_period("D"),
            "dates": pd.Index(DAYS.date),
            "mixed": pd.Index([1, "a", 2.5, None] * 6),
            "levels": pd.MultiIndex.from_product([list("ab"), range(12)], names=["g", None]),
            "intervals": pd.interval_range(0, N),
            "categories": pd.CategoricalIndex(list("ba") * 12, ["b", "a"], ordered=True),
        }.items()
    },
    "glm-bernoulli": glm("passed ~ x", later=BOTH, draws=250),
    "glm-success": glm("passed ~ x", success="no", method="mle", later=("bic",)),
    "glm-scored": glm("passed ~ x", scored=EVERY[:4], method=bm.NUTS(target_accept=0.9)),
    "glm-advi": glm("passed ~ x", method="advi", later=("elbo", *BOTH, "waic"), draws=250),
    "glm-advi_scored": glm("passed ~ x", ("elbo", "loo"), method=bm.ADVI(mean_field=True)),
    "glm-laplace": glm("passed ~ x", ("laplace",), BOTH, method="laplace", draws=250),
    "glm-metropolis": glm("passed ~ x", method="metropolis"),
    "glm-smc": glm("passed ~ x", method="smc", later=("evidence",), draws=250),
    "glm-grid": glm("passed ~ x", method=bm.Grid(points=31), later=("evidence",)),
    "glm-flat": glm("passed ~ x", prior="flat", method="map", later=()),
    "glm-ridge": glm("passed ~ x + z", prior=p.Ridge(p.Gamma(2, 2)), method="map", later=()),
    "glm-offset_column": glm("calls ~ x", family="poisson", offset="hours"),
    "glm-offset_updated": updated(glm("calls ~ x", family="poisson", offset="hours")),
    "glm-offset_array": Example(
        call("glm", OLD[["x"]], OLD.calls, family="poisson", offset=OLD.hours, method="map"),
        (NEW[["x"]],),
        (NEW[["x"]], NEW.calls),
        {"offset": NEW.hours},
    ),
    "glm-ordinal": Example(
        call(
            "glm",
            "calls ~ x",
            OLD.assign(calls=OLD.calls.clip(1, 4)),
            family="ordinal",
            link="probit",
        ),
        (NEW,),
        (),
        {},
        (),
        ("evidence",),
    ),
    "glm-categorical": glm("kind ~ x", family="categorical", prior={"coef": p.Normal(0, 3)}),
    "glm-zeros": glm(
        "calls ~ x",
        family="zero_inflated_negative_binomial",
        zeros="~ kind",
        exposure="x",
        noise="~ z",
    ),
    "glm-weights": glm(
        "y ~ x + z", family="gamma", weights="calls", prior={"coef": {"x": p.Normal(0, 1)}}
    ),
    "glm-groups": updated(glm("y ~ s(z, k=5) + (x | kind)", family="normal")),
    "glm-negative_binomial": glm(
        "calls ~ x", family="negative_binomial", prior={"alpha": p.Exponential(0.2)}
    ),
    "glm-student_t": glm("log(y) ~ x", family="student_t", method="map", later=()),
    "curve-rbf": curve(basis="rbf", size=4, hyper="ml2"),
    "curve-spline": curve(basis="spline", size=5, prior=RIDGE, scored=BOTH),
    "curve-constant": curve(size=0),
    "curve-updated": updated(curve(size=3)),
    "curve-sweep": curve(basis=["polynomial", "spline"], size=[3, 4], method="mle"),
    "beta_bernoulli-labels": column("beta_bernoulli", ALL.passed, success="no", scored=EVERY),
    "beta_bernoulli-counts": column("beta_bernoulli", WINS, TRIALS, prior="jeffreys"),
    "beta_bernoulli-pooled": column("beta_bernoulli", WINS, TRIALS, ALL.kind),
    "beta_bernoulli-tuned": column("beta_bernoulli", WINS, TRIALS, ALL.dose, hyper="ml2"),
    "beta_bernoulli-unpooled": column(
        "beta_bernoulli", WINS, TRIALS, ALL.kind[::-1].to_numpy(), prior=p.Beta([1, 20, 300], 5)
    ),
    "beta_bernoulli-fixed": column(
        "beta_bernoulli",
        *(WINS, TRIALS, ALL.kind),
        prior={"population_mean": p.Beta(2, 8), "concentration": 50},
    ),
    "beta_bernoulli-new_group": updated(
        column("beta_bernoulli", WINS, TRIALS, ALL.kind), [3], [9], ["A"]
    ),
    "dirichlet_categorical-listed": column(
        "dirichlet_categorical", ALL.kind, categories=list("cdba"), prior=p.Dirichlet([1, 2, 3, 4])
    ),
    "dirichlet_categorical-reference": column(
        "dirichlet_categorical", ALL.dose, prior="reference", scored=BOTH
    ),
    "dirichlet_categorical-counts": Example(
        call("dirichlet_categorical", {"z": 9, "y": 0, "x": 4}), later=BOTH
    ),
    "dirichlet_categorical-sizes": Example(
        call("dirichlet_categorical", pd.Series({"x": 40, "y": 7, "z": 25})), later=BOTH
    ),
    "gamma_poisson-exposure": Example(
        call("gamma_poisson", OLD.calls, exposure=OLD.x), (), (NEW.calls, NEW.x), scored=EVERY
    ),
    "gamma_poisson-jeffreys": column("gamma_poisson", ALL.calls, prior="jeffreys", later=("loo",)),
    "gamma_poisson-lognormal": column("gamma_poisson", ALL.calls, prior=p.LogNormal(1, 1)),
    "gamma_exponential-updated": updated(column("gamma_exponential", GAPPY.y)),
    "gamma_exponential-flat": column("gamma_exponential", ALL.y, prior="flat", later=("loo",)),
    "normal-one_column": column("normal", ALL.x, scored=EVERY),
    "normal-default": column("normal", ALL[XZ]),
    "normal-known_mean": column("normal", ALL[XZ], mean=[3, 0], prior=NIW),
    "normal-known_cov": column("normal", ALL[XZ], cov=[1.5, 1]),
    "normal-known": column("normal", ALL[XZ], mean=[3, 0], cov=[[2, 0.1], [0.1, 1]]),
    "normal-normal_gamma": column("normal", ALL.x, prior=p.NormalGamma(3, 0.1, 2, 2)),
    "normal-reference": column("normal", ALL[XZ], prior="reference", later=("loo",)),
    "normal-mean_prior": column("normal", ALL[XZ], prior={"mean": p.Normal(0, 5)}, later=("waic",)),
    "normal-missing": column("normal", GAPPY, later=("evidence", "waic"), draws=150),
    "gmm-fixed": Example(
        call("gmm", BLOBS[:40], 2, NIW, 2.0), (), (BLOBS[40:],), later=("evidence", "waic")
    ),
    "gmm-missing": column("gmm", GAPPY[XZ], k=1, scored=("evidence", "waic")),
    "gmm-sweep": Example(call("gmm", BLOBS.a[:40], range(1, 3)), (3,), (BLOBS.a[40:],)),
    "gmm-mle": Example(call("gmm", BLOBS[:40], 2, method="mle"), (), (BLOBS[40:],), later=("bic",)),
    "pca-missing": column("pca", GAPPY, k=1, standardize=True, method="mle", later=("bic",)),
    "pca-unscored": column("pca", ALL[XZY], k=1, later=("evidence", "waic"), draws=150),
    "pca-updated": updated(column("pca", ALL[XZY], k=1, standardize=True, method="map", later=())),
    "pca-sweep": column("pca", ALL[XZY], later=()),
    "pca-own_prior": Example(
        lambda: bm.pca.fit(OLD[XZY], 0, prior=bm.pca.LowRank(2, 0.1, 3, 1), method="map", **FEW),
        held_out=(NEW[XZY],),
    ),
    "factor-promax": column("factor", GAPPY, k=1, rotation="promax", later=("waic",), draws=150),
    "lda-counts": Example(
        call("lda", ALL[["calls", "dose"]][:N], 2),
        (5,),
        (NEW[["dose", "calls"]],),
        scored=("waic",),
    ),
    "hmm-normal": Example(call("hmm", BLOBS[:40], 2), (3,), (BLOBS[40:],), scored=("evidence",)),
    "hmm-labels": Example(
        call("hmm", OLD.passed, 2, [10, 14]), (2,), (NEW.passed,), later=("waic",)
    ),
    "hmm-chosen": Example(call("hmm", OLD.calls, [1, 2], components="poisson"), (2,)),
    "linear-two_priors": formula("y ~ x + kind"),
    "glm-term_scales": formula(
        "calls ~ x + (1 | kind)", entry="glm", family="poisson", prior=p.TermScales(), later=()
    ),
    "kalman-components": Example(
        call("kalman", SALES[:N].drop(SALES.index[7]), True, 4, 1, PRICE[:N].drop(SALES.index[7])),
        (PRICE[N:],),
        (SALES[N:], PRICE[N:]),
        scored=("waic",),
    ),
    "kalman-level": Example(
        call("kalman", LEVEL[:N], prior={"sigma_obs": p.HalfNormal(5)}, draws=150),
        (3,),
        (LEVEL[N:],),
        later=("evidence", "waic"),
    ),
    "kalman-learned": Example(
        lambda: bm.kalman.fit(
            GAPPY[XZ][:N], system=bm.kalman.System(0.5, 1, [1, 2], None, 0, 3), method="map", **FEW
        ),
        (3,),
    ),
    "kalman-auto": Example(lambda: bm.kalman.auto(SALES[:12], **FEW), (3,)),
    "kalman-counts": Example(
        lambda: bm.kalman.auto(
            pd.Series(np.resize([0, 2, 0, 0, 1], N), DAYS), holidays=DAYS[[6, 16]], **FEW
        ),
        (3,),
    ),
    "kalman-profiles": Example(
        lambda: bm.kalman.auto(
            pd.Series(
                np.random.default_rng(0).gamma(50, size=120) * (np.arange(120) % 28 < 24),
                pd.date_range("2024-01-01", periods=120, freq="6h"),
            ),
            holidays=["2024-01-10"],
            **FEW,
        ),
        (3,),
    ),
    "kalman-holidays": Example(
        call("kalman", pd.Series(LEVEL[:N], DAYS), holidays={"a": DAYS[[3, 13]], "b": DAYS[[8]]}),
        (3,),
    ),
    "kalman-breaks": Example(call("kalman", LEVEL[:N], breaks=True), (3,)),
    "kalman-harmonics": Example(
        lambda: bm.kalman.fit(
            SALES[:N], "damped", [4, bm.kalman.Season(9.5, 1, changing=False)], log=True, **FEW
        ),
        (3,),
        scored=("evidence",),
    ),
    "gmm-tied_t": Example(
        call("gmm", BLOBS[:40], 2, covariance="tied", components="student_t"), (), (BLOBS[40:],)
    ),
    "survival-spline": formula("y ~ z", entry="survival", event="passed", later=("waic",)),
    "survival-frailty": Example(
        call(
            "survival",
            "y ~ z + (1 | kind)",
            OLD.assign(start=OLD.x / 2),
            "passed",
            "start",
            family="weibull",
        ),
        (NEW,),
    ),
    "linear-known_errors": formula("y ~ z", se="x", later=("waic",)),
    "linear-censored": formula("calls ~ x", bounds=(0, None), later=("waic",)),
    "linear-serial": formula("y ~ z + ar1(x | kind)", later=("waic",)),
    "linear-smooths": formula(
        "y ~ s(x, z, k=10) + s(hours, period=2, by=Treatment)", later=("waic",)
    ),
    "gmm-mixed": column("gmm", MIXED, k=2, transform={"y": "log"}),
    "gmm-classes": column("gmm", ALL[["kind", "passed", "Treatment"]], k=2),
    "pca-left_out": column("pca", ALL[[*XZY, "größe (cm)"]], later=()),
    "factor-items": column("factor", RATINGS, k=1, later=("waic",), draws=150),
    "linear-streamed": streamed("linear", "log(y) ~ scale(x) + kind"),
    "glm-streamed": streamed("glm", "calls ~ x + kind", family="poisson"),
    "normal-streamed": Example(
        lambda: bm.normal.fit(lazily(GAPPY[:N]), **FEW), (2,), scored=("evidence",)
    ),
    "kalman-updated": updated(series(MONTHS)),
    "kalman-lfo": Example(series(DAYS).make, (3,), scored=("lfo", *BOTH)),
    **{
        f"calendar-{name}": series(index)
        for name, index in {
            "dateutil": DAYS.tz_localize(ZONES["dateutil"]),
            "offset": DAYS.tz_localize(ZONES["offset"]),
            "hours": pd.date_range("2021-03-27 12:00", periods=N, freq="h", tz="Europe/Berlin"),
            "mid_month": pd.DatetimeIndex(MONTHS + pd.Timedelta(days=14), freq=None),
            "day_30": pd.to_datetime(["2021-03-30", "2021-04-30", "2021-05-30", "2021-06-30"]),
            "one_noon": DAYS.insert(3, DAYS[2] + pd.Timedelta(hours=12))[:N],
            "business": pd.DatetimeIndex(pd.bdate_range("2021", periods=N), freq=None),
            "newest_first": pd.Index(MONTHS[::-1].strftime("%m/%Y")),
            "quarters": pd.period_range("2001Q1", periods=N, freq="Q"),
            "years": pd.Index(np.arange(1950, 1950 + 2 * N, 2)),
            "fractions": pd.Index(np.arange(N) / 4 + 0.25),
            "durations": pd.timedelta_range(0, periods=N, freq="90min"),
        }.items()
    },
    "comparison-evidence": Example(
        lambda: comparison("evidence", prior={"y ~ x": 3, "log(y) ~ x": 1, "failed": 1})
    ),
    "comparison-loo": Example(lambda: comparison("loo")),
    "extend": Example(
        lambda: bm.fit(Waits(extend.read_table(OLD.y), p.LogNormal(-2, 1)), **FEW | {"draws": 150}),
        later=BOTH,
    ),
    "pymc-unscored": Example(lambda: bm.fit(own_model(), **FEW | {"draws": 250}), later=BOTH),
    "pymc-scored": Example(lambda: bm.fit(own_model(), "advi", **FEW), scored=("elbo", "waic")),
    "pymc-given": Example(given_draws, later=("waic",)),
}


def answers(result, example):
    """What a fit or a comparison says without any new sampling, as JSON."""

    def numbers(values):
        return [float(f"{value:.12g}") for value in np.ravel(np.asarray(values, dtype=float))]

    if isinstance(result, bm.Comparison):
        table = result.table
        return {"rows": list(table.index), "table": numbers(table[["log_evidence", "elpd_loo"]])}
    summary = result.summary()
    found = {
        "words": [result.name, result.method, repr(result.prior), *result.notes],
        "problems": list(result.diagnostics.problems),
        "rows": list(summary.index),
        "summary": numbers(summary.select_dtypes("number").iloc[:, :2]),
        "candidates": list(result.comparison.fits),
        "scored": {name: numbers(SCORES[name](result)) for name in example.scored},
    }
    for name, inputs in {"fitted": (), "new": example.inputs}.items():
        if inputs or (name == "fitted" and result.problem.observed.held):
            prediction = result.predict(*inputs, **example.options if inputs else {})
            found[name] = numbers([prediction.mean.ravel()[-4:], prediction.sd.ravel()[-4:]])
            found[f"{name} labels"] = [str(label) for label in prediction.to_frame().index[-2:]]
    if example.held_out:
        found["held_out"] = numbers(result.log_predictive(*example.held_out, **example.options))
    return found


def save(folder, names):
    book = folder / "answers.json"
    known = json.loads(book.read_text()) if book.exists() else {}
    for name in [name for name in names if name not in known]:
        example = EXAMPLES[name]
        try:
            result = example.make()
            found = answers(result, example)
            result.save(folder / f"{name}.nc")
            known[name] = found | {"later": {n: SCORES[n](result) for n in example.later}}
        except Exception as error:
            (folder / f"{name}.nc").unlink(missing_ok=True)
            print(f"{name} is not saved: {error!r}", flush=True)
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in known.items()]
        book.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    save(Path(sys.argv[1]), sys.argv[2:] or list(EXAMPLES))
