import numpy as np
import pandas as pd
from cases import Case

rng = np.random.default_rng(0)
frame = pd.DataFrame({"age": rng.normal(60, 9, 110), "ward": np.arange(110) % 8})
risk = (frame.age - 60) / 15 + rng.normal(0, 0.5, 8)[frame.ward]
event, censoring = (
    100 * (rng.exponential(size=110) / np.exp(risk)) ** 0.7,
    rng.uniform(20, 300, 110),
)
frame["days"], frame["state"] = (
    np.minimum(event, censoring),
    np.where(event < censoring, "dead", "alive"),
)
frame["joined"] = frame.days * rng.uniform(0, 0.6, 110) * (rng.random(110) < 0.5)
old, new = frame[:100], frame[100:]


def case(label, formula="days ~ age", **options):
    return Case("survival", label, (formula, old), {"event": "state", **options}, (new,), (new,))


CASES = [
    case("weibull", family="weibull"),
    case("default", entry="joined"),
    case("lognormal", family="lognormal", entry="joined"),
    case("frailty", "days ~ age + (1 | ward)"),
]
