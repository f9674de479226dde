import numpy as np
from cases import Case

colours = np.random.default_rng(0).choice(["red", "green", "blue"], 70, p=[0.5, 0.2, 0.3])

CASES = [Case("dirichlet_categorical", "default", (colours[:60],), held_out=(colours[60:],))]
