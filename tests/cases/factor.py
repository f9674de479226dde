import numpy as np
import pandas as pd
from cases import Case

rng = np.random.default_rng(0)
loadings = np.kron(np.eye(2), [1.0, 0.8, -0.9]) * [[1.2], [0.9]]
values = rng.normal(size=(160, 2)) @ loadings + rng.normal(10, [0.5, 0.7, 0.6] * 2, (160, 6))
frame = pd.DataFrame(values * [1, 100, 0.01, 1, 1, 1], columns=list("abcdef"))

standard = (values - 10) / values.std(axis=0)
ratings = pd.DataFrame(
    {
        "a": np.digitize(standard[:, 0], [-0.8, 0.2, 1]) + 1,
        "b": pd.cut(standard[:, 1], [-9, -0.3, 0.6, 9], labels=["low", "medium", "high"]),
        "c": standard[:, 2] > 0.2,
        "d": 100 * (standard[:, 0] + standard[:, 3]),
    }
)
gappy = ratings.mask(np.eye(160, 4, dtype=bool) & [True, True, False, True])

CASES = [
    Case("factor", "default", (frame[:150],), {"k": 2}, (frame[150:],), inputs=(3,)),
    Case(
        "factor",
        "ordinal",
        (gappy[:150],),
        {"k": 1, "items": "ordinal"},
        (ratings[150:],),
        inputs=(gappy[:6],),
    ),
]
