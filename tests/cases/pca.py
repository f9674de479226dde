import numpy as np
import pandas as pd
from cases import Case

rng = np.random.default_rng(0)
loadings = np.array([[3.0, 2.0, -1.0, 0.5], [0.3, -1.0, 0.2, 1.5]])
values = rng.normal(size=(90, 2)) @ loadings + rng.normal(10, 0.5, (90, 4))
frame = pd.DataFrame(values, columns=["a", "b", "c", "d"])
gaps = (frame * [1, 100, 0.01, 1]).mask(rng.random(frame.shape) < 0.08)

CASES = [
    Case("pca", "default", (frame[:80],), {"k": 2}, held_out=(frame[80:],)),
    Case("pca", "gaps", (gaps[:80],), {"k": 1, "standardize": True}, (gaps[80:],), inputs=(3,)),
    Case("pca", "none", (frame[:80],), {"k": 0}, held_out=(frame[80:],)),
]
