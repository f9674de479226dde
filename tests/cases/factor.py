import numpy as np
import pandas as pd
from cases import Case

rng = np.random.default_rng(0)
loadings = np.kron(np.eye(2), [1.0, 0.8, -0.9]) * [[1.2], [0.9]]
values = rng.normal(size=(160, 2)) @ loadings + rng.normal(10, [0.5, 0.7, 0.6] * 2, (160, 6))
frame = pd.DataFrame(values * [1, 100, 0.01, 1, 1, 1], columns=list("abcdef"))

CASES = [Case("factor", "default", (frame[:150],), {"k": 2}, (frame[150:],), inputs=(3,))]
