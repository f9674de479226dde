"""A linear regression under a g-prior, averaged over which of its terms are in the model.

A *model* is a row of booleans, one for each term. Given a model, the evidence needs only its rank and
`unexplained`, its 1 - R^2. Few models are all listed, and many are sampled.
"""
