import numpy as np

from cases import Case

rng = np.random.default_rng(0)
answers = np.where(rng.random(70) < 0.3, "yes", "no")

CASES = [
    Case("beta_bernoulli", "default", (answers[:60],), held_out=(answers[60:],)),
]
