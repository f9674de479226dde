import numpy as np
import pandas as pd
from cases import Case

from bayesmodels import priors

rng = np.random.default_rng(0)
frame = pd.DataFrame({"x": rng.normal(500, 30, 130), "log_hours": rng.uniform(-1, 1, 130)})
signal = (frame.x - 500) / 40
frame["passed"] = np.where(signal + rng.logistic(size=130) > 0, "yes", "no")
frame["calls"] = rng.poisson(np.exp(1 + signal + frame.log_hours))
frame["visits"] = rng.negative_binomial(2, 2 / (2 + np.exp(2 + signal)))
frame["level"] = 40 + 9 * signal + 3 * rng.standard_t(4, 130)
frame["arm"] = np.tile(["a", "b"], 65)
frame["times"] = rng.integers(1, 4, 130)
frame["shots"] = rng.integers(1, 12, 130)
frame["hits"] = rng.binomial(frame.shots, 1 / (1 + np.exp(-signal)))
frame["cost"] = rng.gamma(3, np.exp(4 + signal / 2) / 3)
frame["share"] = rng.beta(8 / (1 + np.exp(-signal)), 8 / (1 + np.exp(signal)))
grades = np.digitize(signal + rng.logistic(size=130), [-1, 0.3, 1.5])
frame["grade"] = pd.Categorical.from_codes(grades, ["poor", "fair", "good", "fine"], ordered=True)
frame["brand"] = np.array(["p", "q", "r"])[
    (np.outer(signal, [0, 1, -1]) + rng.gumbel(size=(130, 3))).argmax(1)
]
active = rng.random(130) < 0.6
frame["fish"], frame["pests"], frame["spent"] = (
    active * frame[name] for name in ("calls", "visits", "cost")
)
frame["hours"] = np.exp(frame.log_hours)
frame["yield"] = 40 + 9 * signal + np.where(frame.arm == "a", 1, 4) * rng.normal(size=130)
frame["site"] = np.arange(130) % 9
frame["seen"] = rng.poisson(np.exp(1 + signal + rng.normal(0, 0.6, 9)[frame.site]))
old, new = frame[:120], frame[120:]


def case(family, formula, **options):
    return Case("glm", family, (formula, old), {"family": family, **options}, (new,), (new,))


CASES = [
    case("bernoulli", "passed ~ x"),
    case("poisson", "calls ~ x", offset="log_hours"),
    case("negative_binomial", "visits ~ x"),
    case("student_t", "level ~ x"),
    case("binomial", "hits ~ x", trials="shots", link="probit"),
    case("gamma", "cost ~ x", weights="times"),
    case("beta", "share ~ x", link="cloglog"),
    case("normal", "yield ~ x", noise="~ arm"),
    case("ordinal", "grade ~ x"),
    case("categorical", "brand ~ x"),
    case("zero_inflated_poisson", "fish ~ x", exposure="hours"),
    case("zero_inflated_negative_binomial", "pests ~ x", zeros="~ 1"),
    case("hurdle_poisson", "fish ~ x", exposure="hours", zeros="~ 1"),
    case("hurdle_negative_binomial", "pests ~ x"),
    case("hurdle_gamma", "spent ~ x", zeros="~ arm"),
    case("hurdle_lognormal", "spent ~ x"),
    Case(
        "glm",
        "term_scales",
        ("visits ~ x + arm", old),
        {"family": "negative_binomial", "prior": priors.TermScales()},
        (new,),
        (new,),
    ),
    Case("glm", "groups", ("seen ~ x + (1 | site)", old), {"family": "poisson"}, (new,), (new,)),
]
