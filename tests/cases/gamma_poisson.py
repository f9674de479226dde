import numpy as np
from cases import Case

rng = np.random.default_rng(0)
exposure = rng.uniform(0.5, 3, 50)
counts = rng.poisson(2.5 * exposure)

CASES = [
    Case(
        "gamma_poisson",
        "default",
        (counts[:40],),
        {"exposure": exposure[:40]},
        held_out=(counts[40:], exposure[40:]),
    )
]
