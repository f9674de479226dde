"""Latent Dirichlet allocation as a PyMC model, with each token's topic summed out."""

from collections.abc import Mapping, Sequence

import pymc as pm
import pytensor.tensor as pt

from bayesmodels.families.topics.corpus import Corpus
from bayesmodels.priors import Gamma
from bayesmodels.symbolic.priors import variable


def build(
    corpus: Corpus, prior: Mapping[str, Gamma], coords: Mapping[str, Sequence[object]]
) -> pm.Model:
    """Make the model that defines `lda`. It holds the counts as a dense matrix."""
    (documents, vocabulary), k = corpus.shape, len(coords["topic"])
    with pm.Model(coords={**coords, "feature": corpus.vocabulary}, model=None) as model:
        model.add_coord("row", length=documents)
        alpha = variable("concentration", prior["concentration"], (k,), dims="topic")
        beta = variable("word_concentration", prior["word_concentration"])
        topics = pm.Dirichlet("topics", beta * pt.ones((k, vocabulary)), dims=("topic", "word"))
        if k > 1:
            shares = pm.Dirichlet("shares", alpha, shape=(documents, k), dims=("document", "topic"))
        else:  # a Dirichlet of one cell has nothing to sample
            shares = pm.Deterministic("shares", pt.ones((documents, 1)), dims=("document", "topic"))
        counts = pm.Data("counts_data", corpus.matrix.toarray(), dims=("row", "feature"))
        lengths = pm.Data("lengths", corpus.lengths, dims="row")
        pm.Multinomial("counts", lengths, shares @ topics, observed=counts, dims=("row", "feature"))
    return model
