import numpy as np
import pandas as pd
from cases import Case

from bayesmodels import priors

rng = np.random.default_rng(0)
topics = np.array([[0.5, 0.35, 0.05, 0.05, 0.05], [0.05, 0.05, 0.2, 0.3, 0.4]])
shares = np.resize([[0.95, 0.05], [0.05, 0.95], [0.9, 0.1]], (18, 2))
counts = pd.DataFrame(rng.multinomial(14, shares @ topics), columns=list("abcde"))
# Firm enough to keep the general engines from the corners of the simplex.
prior = dict.fromkeys(("concentration", "word_concentration"), priors.Gamma(40, 40))

CASES = [Case("lda", "default", (counts[:15],), {"k": 2, "prior": prior}, (counts[15:],), (9,))]
