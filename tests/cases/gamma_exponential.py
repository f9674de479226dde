import numpy as np
from cases import Case

times = np.random.default_rng(0).exponential(3600, 50)

CASES = [Case("gamma_exponential", "default", (times[:40],), held_out=(times[40:],), inputs=(3,))]
