import numpy as np
import pandas as pd
from cases import Case

from bayesmodels import priors

rng = np.random.default_rng(0)
centres = np.array([[0, 0], [7, 4]])[rng.integers(2, size=130)]
frame = pd.DataFrame(
    (centres + rng.normal(size=(130, 2)) @ [[1, 0.5], [0, 1]]) * [1, 300], columns=["a", "b"]
)
gappy = frame.mask((rng.random((130, 1)) < 0.15) & (rng.integers(2, size=(130, 1)) == [0, 1]))
line = frame.a.to_numpy()

is_second = centres[:, 0] > 0


def labels(*chances_of_first_level):
    return np.where(rng.random(130) < np.take(chances_of_first_level, is_second), "north", "south")


mixed = pd.DataFrame(
    {
        "a": frame.a,
        "region": labels(0.8, 0.3),
        "spending": rng.lognormal(is_second, 0.5) * (rng.random(130) < 0.7),
        "member": rng.random(130) < 0.4,
    }
).mask(rng.random((130, 4)) < [0.05, 0.05, 0.05, 0])
answers = pd.DataFrame({f"q{j}": labels(0.85, 0.15) for j in range(6)})

CASES = [
    Case("gmm", "default", (frame[:120], 2), held_out=(frame[120:],)),
    Case("gmm", "gaps", (gappy[:120], 2), held_out=(gappy[120:],), inputs=(gappy[:20],)),
    Case(
        "gmm",
        "fixed",
        (line[:120], 2),
        {"prior": priors.NormalInverseWishart(3, 0.05, 3, 4.5), "concentration": 2.0},
        held_out=(line[120:],),
        inputs=(3,),
    ),
    Case(
        "gmm",
        "tied-t",
        (gappy[:120], 2),
        {"covariance": "tied", "components": "student_t"},
        held_out=(gappy[120:],),
        inputs=(gappy[:20],),
    ),
    Case("gmm", "diag", (frame[:120], 2), {"covariance": "diag"}, held_out=(frame[120:],)),
    Case(
        "gmm",
        "mixed",
        (mixed[:120], 2),
        {"transform": {"spending": "log"}},
        held_out=(mixed[120:],),
        inputs=(mixed[:30].mask(np.eye(30, 4, dtype=bool)),),
    ),
    Case("gmm", "classes", (answers[:120], 2), held_out=(answers[120:],)),
]
