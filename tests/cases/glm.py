import numpy as np
import pandas as pd

from cases import Case

rng = np.random.default_rng(0)
frame = pd.DataFrame({"x": rng.normal(500, 30, 130), "log_hours": rng.uniform(-1, 1, 130)})
signal = (frame.x - 500) / 40
frame["passed"] = np.where(signal + rng.logistic(size=130) > 0, "yes", "no")
frame["calls"] = rng.poisson(np.exp(1 + signal + frame.log_hours))
frame["visits"] = rng.negative_binomial(2, 2 / (2 + np.exp(2 + signal)))
frame["level"] = 40 + 9 * signal + 3 * rng.standard_t(4, 130)
old, new = frame[:120], frame[120:]


def case(family, formula, **options):
    return Case("glm", family, (formula, old), {"family": family, **options}, (new,), (new,))


CASES = [
    case("bernoulli", "passed ~ x"),
    case("poisson", "calls ~ x", offset="log_hours"),
    case("negative_binomial", "visits ~ x"),
    case("student_t", "level ~ x"),
]
