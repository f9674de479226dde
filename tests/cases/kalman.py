import numpy as np
import pandas as pd
from cases import Case

from bayesmodels import kalman

rng = np.random.default_rng(0)
dates = pd.date_range("2001-01-01", periods=66, freq="QS")
level = pd.Series(50 + np.cumsum(rng.normal(0, 1.5, 66)), dates, name="sales")
noisy = (level + rng.normal(0, 2, 66)).drop(dates[[7, 8, 30]])

price = pd.DataFrame({"price": rng.normal(20, 2, 66)}, dates)
sales = level + 0.8 * np.arange(66) + np.resize([6, -1, -8, 3], 66) - 2 * price.price
sales += rng.normal(0, 2, 66)

state = np.zeros(66)
for t in range(1, 66):
    state[t] = 0.8 * state[t - 1] + rng.normal()
pair = state[:, None] * [1, 2] + rng.normal(0, 0.7, (66, 2))
pair[[4, 20, 21], [0, 1, 0]] = np.nan

growing = np.exp(sales / 100 + 0.2 * np.sin(np.arange(66) * 2 * np.pi / 10.5))

days = pd.date_range("2023-12-01", periods=66)
feasts = {"fair": days[[5, 25, 45, 62]], "market": days[[12, 33, 52]]}
visits = pd.Series(level.to_numpy() + rng.normal(0, 2, 66) + 9 * days.isin(feasts["fair"]), days)

CASES = [
    Case("kalman", "default", (noisy[:-6],), held_out=(noisy[-6:],), inputs=(4,)),
    Case(
        "kalman",
        "components",
        (sales[:60],),
        {"trend": True, "seasonal": 4, "regressors": price[:60]},
        held_out=(sales[60:], price[60:]),
        inputs=(price[60:],),
    ),
    Case(
        "kalman",
        "harmonics",
        (growing[:60],),
        {"trend": "damped", "seasonal": [4, kalman.Season(10.5, 1, changing=False)], "log": True},
        held_out=(growing[60:],),
        inputs=(5,),
    ),
    Case("kalman", "holidays", (visits[:60],), {"holidays": feasts}, (visits[60:],), (4,)),
    Case(
        "kalman",
        "system",
        (pair[:60],),
        {"system": kalman.System(None, None, [1, 2], [[0.5, 0.1], [0.1, 0.5]], 0, 3)},
        held_out=(pair[60:],),
        inputs=(3,),
    ),
]
