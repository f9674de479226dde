import numpy as np
import pandas as pd
from cases import Case

rng = np.random.default_rng(0)
whole = pd.DataFrame(
    rng.multivariate_normal([170, 0.02], [[81, 0.03], [0.03, 2.5e-5]], 70), columns=["a", "b"]
)
gappy = whole.mask(rng.random(whole.shape) < 0.12).dropna(how="all")
asked = pd.DataFrame({"a": [160, np.nan], "b": [np.nan, np.nan]})


def case(label, frame, **options):
    return Case("normal", label, (frame[:60],), options, held_out=(frame[60:],), inputs=(asked,))


CASES = [
    case("default", whole),
    case("missing", gappy),
    case("reference", whole, mean=[170, 0.02], prior="reference"),
]
