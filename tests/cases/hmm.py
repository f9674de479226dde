import numpy as np
import pandas as pd
from cases import Case

rng = np.random.default_rng(0)
state = np.cumsum(rng.random(126) < 0.15) % 2
dates = pd.date_range("2020-01-01", periods=126)
level = pd.Series(rng.normal(50 + 8 * state, 1 + state), dates, name="level").drop(
    dates[[7, 8, 30]]
)
pair = pd.DataFrame(rng.standard_t(5, (126, 2)) + np.outer(state, [7, -5]), columns=["a", "b"])
pair.iloc[4, 0] = pair.iloc[20, 1] = np.nan
counts = rng.poisson(1 + 9 * state)
weather = np.where(state, rng.choice(["rain", "snow"], 126), "dry")
weather = np.where(rng.random(126) < 0.05, "fog", weather)

CASES = [
    Case("hmm", "default", (level[:-6], 2), held_out=(level[-6:],), inputs=(4,)),
    Case(
        "hmm",
        "student_t",
        (pair[:120], 2),
        {"components": "student_t"},
        held_out=(pair[120:],),
        inputs=(3,),
    ),
    Case(
        "hmm",
        "sequences",
        (counts[:120], 2, [20] * 6),
        held_out=(counts[120:],),
        inputs=(3,),
        new_options={"lengths": [2, 4]},
    ),
    Case("hmm", "labels", (weather[:120], 2), held_out=(weather[120:],), inputs=(3,)),
]
