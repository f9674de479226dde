import numpy as np
import pandas as pd
from cases import Case

from bayesmodels import priors

rng = np.random.default_rng(0)
frame = pd.DataFrame({"x": rng.normal(500, 30, 70), "kind": rng.choice(["a", "b"], 70)})
frame["y"] = 40 + 0.3 * frame.x + 8 * (frame.kind == "b") + rng.normal(0, 4, 70)
frame["site"] = np.arange(70) % 7
frame["z"] = frame.y + (
    rng.normal(0, [5, 0.2], (7, 2))[frame.site] * np.c_[np.ones(70), frame.x - 500]
).sum(1)
frame["se"], frame["week"] = rng.uniform(1, 5, 70), np.arange(70) // 7
frame["capped"] = frame.y.clip(185, 205)
frame["wave"] = frame.y + 5 * np.sin(frame.week + frame.site)
old, new = frame[:60], frame[60:]


def case(label, formula, **options):
    return Case("linear", label, (formula, old), options, held_out=(new,), inputs=(new,))


CASES = [
    case("default", "y ~ x"),
    case("wide", "y ~ x", prior="wide"),
    case("term_scales", "y ~ x + kind", prior=priors.TermScales()),
    case("term_scales_groups", "z ~ x + (x | site)", prior=priors.TermScales()),
    case("shrinkage", "y ~ x + kind", prior="shrinkage"),
    case("log", "log(y) ~ x + kind"),
    case("conjugate", "y ~ x", prior=priors.NormalGamma([30, 0], [0.01, 10], 3, 60)),
    case("ridge", "y ~ x + kind", prior=priors.Ridge(priors.Gamma(3, 60), priors.Gamma(2, 30))),
    case(
        "student", "y ~ x", prior={"coef": priors.StudentT(4, 0, 50), "sigma": priors.Normal(3, 5)}
    ),
    case("reference", "y ~ x + kind", prior="reference"),
    case("g", "y ~ x + kind", prior=priors.GPrior()),
    case("zellner_siow", "y ~ x + kind", prior=priors.ZellnerSiow()),
    case("groups", "z ~ x + (x | site)"),
    case("horseshoe", "y ~ x + kind", prior=priors.Horseshoe()),
    case("known_errors", "y ~ x + kind", se="se"),
    case("censored", "capped ~ x", bounds=(185, 205)),
    case("serial", "wave ~ x + ar1(week | site)"),
    case(
        "serial_groups", "wave ~ x + (1 | kind) + ar1(x | kind)", prior={"rho": priors.Beta(2, 2)}
    ),
    case("cycle_by_level", "wave ~ x + s(week, period=6, by=kind)"),
    case("surface", "wave ~ x + s(week, site, k=12)"),
]
