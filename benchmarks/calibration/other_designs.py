"""Data for every entry but the regressions, each with a fixed truth."""

from functools import partial

import numpy as np
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

import bayesmodels as bm
from benchmarks.calibration.trial import SHORT, Design, Outcome

ENDS = np.array([0.025, 0.975])


def _interval(fit: bm.Fit, name: str, which: slice | np.ndarray = slice(None)) -> tuple:
    return tuple(fit.interval(name).to_numpy()[which].T)


def _student(x: np.ndarray) -> tuple:
    return stats.t.interval(0.95, len(x) - 1, x.mean(axis=0), stats.sem(x))


def chance(p: float, trials: int, rng: np.random.Generator) -> Outcome:
    wins = rng.binomial(trials, p)
    fit = bm.beta_bernoulli.fit([wins], [trials], draws=1)
    return Outcome(p, _interval(fit, "p"), proportion_confint(wins, trials, method="wilson"))


def groups(p: list[float], trials: int, rng: np.random.Generator) -> Outcome:
    wins, names = rng.binomial(trials, p), np.arange(len(p))
    fit = bm.beta_bernoulli.fit(wins, [trials] * len(p), groups=names, random_seed=rng, **SHORT)
    return Outcome(p, _interval(fit, "p"), proportion_confint(wins, trials, method="wilson"))


def shares(which: slice, rng: np.random.Generator) -> Outcome:
    p = (zipf := 1 / np.arange(1, 31)) / zipf.sum()
    counts = rng.multinomial(100, p)
    fit = bm.dirichlet_categorical.fit({f"kind {i:02}": n for i, n in enumerate(counts)}, draws=1)
    wilson = proportion_confint(counts[which], 100, method="wilson")
    return Outcome(p[which], _interval(fit, "p", which), wilson)


def count_rate(rate: float, rows: int, rng: np.random.Generator) -> Outcome:
    y = rng.poisson(rate, rows)
    exact = np.nan_to_num(stats.gamma.ppf(ENDS, [y.sum(), y.sum() + 1])) / rows
    return Outcome(rate, _interval(bm.gamma_poisson.fit(y, draws=1), "rate"), tuple(exact))


def waiting_rate(rng: np.random.Generator) -> Outcome:
    y = rng.exponential(500, 3)
    exact = stats.gamma.ppf(ENDS, 3) / y.sum()
    return Outcome(1 / 500, _interval(bm.gamma_exponential.fit(y, draws=1), "rate"), tuple(exact))


def _rows(rng: np.random.Generator, rows: int, columns: int, correlation: float) -> np.ndarray:
    shared = np.sqrt(correlation) * rng.normal(size=(rows, 1))
    return shared + np.sqrt(1 - correlation) * rng.normal(size=(rows, columns))


def means(entry: str, rows: int, columns: int, rng: np.random.Generator) -> Outcome:
    x = _rows(rng, rows, columns, 0.5)
    fit = _table_fit(entry, x, rng)
    return Outcome(np.zeros(columns), _interval(fit, "mean"), _student(x))


def variances(correlation: float, rng: np.random.Generator) -> Outcome:
    x = _rows(rng, 40, 20, correlation)
    exact = 40 * x.var(axis=0) / stats.chi2.ppf(ENDS[::-1, None], 39)
    ours = stats.invgamma.interval(0.95, *_variance_posteriors(bm.normal.fit(x, draws=1)))
    return Outcome(np.ones(20), ours, tuple(exact))


def _variance_posteriors(fit: bm.Fit) -> tuple:
    """The diagonal of an inverse Wishart: `interval` would work out every covariance too."""
    cov = fit.distribution["cov"]
    return (cov.df - cov.dim + 1) / 2, 0, np.diag(cov.scale) / 2


def missing_cell(entry: str, correlation: float, gaps: float, rng: np.random.Generator) -> Outcome:
    x, new = np.split(_rows(rng, 60, 20, correlation), [40])
    asked = np.where(np.eye(20), np.nan, new)
    fit = _table_fit(entry, np.where(rng.random(x.shape) < gaps, np.nan, x), rng)
    ours = tuple(np.diag(end) for end in fit.predict(asked).interval())
    if gaps:
        return Outcome(np.diag(new), ours)
    old, new_ones = sm.add_constant(x), sm.add_constant(new)
    regressions = [
        sm.OLS(x[:, j], np.delete(old, j + 1, 1))
        .fit()
        .get_prediction(np.delete(new_ones[j], j + 1))
        .conf_int(obs=True)[0]
        for j in range(20)
    ]
    return Outcome(np.diag(new), ours, tuple(np.transpose(regressions)))


def _table_fit(entry: str, x: np.ndarray, rng: np.random.Generator) -> bm.Fit:
    options = {"normal": {}, "pca": {"k": 1}, "factor": {"k": 1}, "gmm": {"k": 1}}[entry]
    return getattr(bm, entry).fit(x, **options, random_seed=rng, **SHORT)


def noise_sd(rng: np.random.Generator) -> Outcome:
    x = rng.normal(size=(30, 2)) @ rng.normal(size=(2, 8)) + rng.normal(0, 0.01, (30, 8))
    return Outcome(0.01, _interval(bm.pca.fit(x, 2, random_seed=rng, **SHORT), "sigma"))


def factors(name: str, rows: int, each: int, rng: np.random.Generator) -> Outcome:
    loadings = np.kron(np.eye(3), np.linspace(0.9, 0.6, each)[:, None])
    noise = np.sqrt(1 - np.sum(loadings**2, axis=1))
    x = rng.normal(size=(rows, 3)) @ loadings.T + rng.normal(0, noise, (rows, 3 * each))
    fit = bm.factor.fit(x, 3, random_seed=rng, **SHORT)
    match = loadings.T @ fit.point()["loadings"]  # the truth takes the fit's order and signs
    turn = np.sign(match) * (np.abs(match) == np.abs(match).max(axis=1, keepdims=True))
    return Outcome({"loadings": loadings @ turn, "noise_sd": noise}[name], _interval(fit, name))


def topics(name: str, rng: np.random.Generator) -> Outcome:
    words = np.kron(np.eye(3), 1 / np.arange(1, 8)) + 0.01
    words /= words.sum(axis=1, keepdims=True)
    shares = rng.dirichlet([0.8, 0.5, 0.3], 60)
    fit = bm.lda.fit(rng.multinomial(30, shares @ words), 3, random_seed=rng, **SHORT)
    order = np.argmax(fit.point()["topics"] @ words.T, axis=1)
    return Outcome({"topics": words[order], "shares": shares[:, order]}[name], _interval(fit, name))


def cluster_means(
    sizes: tuple[int, int], sds: tuple[float, float], rng: np.random.Generator
) -> Outcome:
    truth = np.array([[0.0, 0.0], [12.0, 6.0]])
    parts = [rng.normal(c, sd, (n, 2)) for c, sd, n in zip(truth, sds, sizes, strict=True)]
    draws = bm.gmm.fit(np.vstack(parts), 2, random_seed=rng, **SHORT).draws["means"]
    ours = np.quantile(draws[:, np.argsort(draws[:, :, 0].mean(axis=0))], ENDS, axis=0)
    return Outcome(truth, tuple(ours), tuple(np.stack([_student(part) for part in parts], 1)))


def forecast(steps: int, walk: float, slope: float, rng: np.random.Generator) -> Outcome:
    y = np.cumsum(rng.normal(slope, walk, steps + 6)) + rng.normal(size=steps + 6)
    fit = bm.kalman.fit(y[:steps], trend=bool(slope), random_seed=rng, **SHORT)
    peer = sm.tsa.UnobservedComponents(y[:steps], "lltrend" if slope else "llevel").fit(disp=False)
    return Outcome(y[steps:], fit.predict(6).interval(), tuple(peer.get_forecast(6).conf_int().T))


def series_effect(rng: np.random.Generator) -> Outcome:
    x = np.column_stack([np.arange(60) >= 30, rng.normal(2000, 1, (60, 5))])
    y = np.cumsum(rng.normal(0, 0.3, 60)) + 3 * x[:, 0] + rng.normal(size=60)
    fit = bm.kalman.fit(y, regressors=x, random_seed=rng, **SHORT)
    peer = sm.tsa.UnobservedComponents(y, "llevel", exog=x - x.mean(axis=0)).fit(disp=False)
    return Outcome(3.0, _interval(fit, "coef", slice(1)), tuple(peer.conf_int()[2]))


def regimes(steps: int, stay: float, gap: float, rng: np.random.Generator) -> Outcome:
    """The means, the sds and the chances of staying of two states."""
    states = np.cumsum(rng.random(steps) > stay) % 2
    draws = bm.hmm.fit(rng.normal(gap * states), 2, random_seed=rng, **SHORT).draws
    stays = np.diagonal(draws["transitions"], axis1=1, axis2=2)
    ours = np.quantile(
        np.hstack([draws["means"][..., 0], draws["sds"][..., 0], stays]), ENDS, axis=0
    )
    return Outcome(np.array([0, gap, 1, 1, stay, stay]), tuple(ours))


DESIGNS = [
    Design("beta_bernoulli", "8 trials", partial(chance, 0.3, 8)),
    Design("beta_bernoulli", "a chance of 1%, 200 trials", partial(chance, 0.01, 200)),
    Design("beta_bernoulli", "an A/B test", partial(groups, [0.05, 0.065], 2000)),
    Design("beta_bernoulli", "20 groups, one far off", partial(groups, [0.1] * 19 + [0.3], 60)),
    Design(
        "dirichlet_categorical", "30 categories, 100 rows: the commonest", partial(shares, slice(1))
    ),
    Design("dirichlet_categorical", "30 categories, 100 rows: all", partial(shares, slice(None))),
    Design("gamma_poisson", "about 3 events in all", partial(count_rate, 0.3, 10)),
    Design("gamma_poisson", "one count near 10,000", partial(count_rate, 1e4, 1)),
    Design("gamma_exponential", "3 rows", waiting_rate),
    Design("normal", "2 rows: the mean", partial(means, "normal", 2, 1)),
    Design("normal", "5 rows: the mean", partial(means, "normal", 5, 1)),
    Design("normal", "40 x 20: the means", partial(means, "normal", 40, 20)),
    Design("normal", "40 x 20, correlated: the variances", partial(variances, 0.5)),
    Design("normal", "40 x 20, independent: the variances", partial(variances, 0.0)),
    Design(
        "normal", "40 x 20, correlated: a missing cell", partial(missing_cell, "normal", 0.5, 0)
    ),
    Design("normal", "40 x 20, independent: a missing cell", partial(missing_cell, "normal", 0, 0)),
    Design(
        "normal", "40 x 20, 5% gaps: a missing cell", partial(missing_cell, "normal", 0.5, 0.05)
    ),
    Design("pca", "15 x 6: the means", partial(means, "pca", 15, 6)),
    Design("pca", "40 x 20: a missing cell", partial(missing_cell, "pca", 0.5, 0)),
    Design("pca", "tiny noise: its sd", noise_sd),
    Design("factor", "100 x 9, three factors: the loadings", partial(factors, "loadings", 100, 3)),
    Design("factor", "40 x 30, three factors: the loadings", partial(factors, "loadings", 40, 10)),
    Design("factor", "100 x 9, three factors: the noise", partial(factors, "noise_sd", 100, 3)),
    Design("factor", "40 x 20: a missing cell", partial(missing_cell, "factor", 0.5, 0)),
    Design("lda", "60 documents, three topics: the topics", partial(topics, "topics")),
    Design("lda", "60 documents, three topics: the shares", partial(topics, "shares")),
    Design(
        "gmm", "clusters of 100 and 8 rows: the means", partial(cluster_means, (100, 8), (1, 1))
    ),
    Design(
        "gmm", "a tight and a wide cluster: the means", partial(cluster_means, (30, 30), (0.02, 2))
    ),
    Design("gmm", "40 x 20: a missing cell", partial(missing_cell, "gmm", 0.5, 0)),
    Design("hmm", "two states, 100 steps: the parameters", partial(regimes, 100, 0.9, 3.0)),
    Design(
        "hmm",
        "two long stays that overlap, 500 steps: the parameters",
        partial(regimes, 500, 0.98, 1.5),
    ),
    Design("kalman", "12 steps: a forecast", partial(forecast, 12, 0.5, 0.0)),
    Design("kalman", "a steep trend, 30 steps: a forecast", partial(forecast, 30, 0.2, 20.0)),
    Design("kalman", "a step among five null regressors", series_effect),
]
