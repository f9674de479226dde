import numpy as np
from cases import Case

rng = np.random.default_rng(0)
answers = np.where(rng.random(70) < 0.3, "yes", "no")
groups, trials = np.tile(list("ABCD"), 10), rng.integers(20, 60, 40)
wins = rng.binomial(trials, np.tile([0.1, 0.15, 0.3, 0.22], 10))


def grouped(label, **options):
    old, new = (wins[:32], trials[:32], groups[:32]), (wins[32:], trials[32:], groups[32:])
    return Case("beta_bernoulli", label, old, options, held_out=new, inputs=(["B", "A"],))


CASES = [
    Case("beta_bernoulli", "default", (answers[:60],), held_out=(answers[60:],)),
    grouped("groups"),
    grouped("tuned", hyper="ml2"),
]
