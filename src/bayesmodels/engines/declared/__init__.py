"""Inference for a model that declares its parameters and gives a likelihood for many draws at once.

From that one declaration come the unbounded coordinates and their log prior (`parameters`,
`coordinates`), the modes (`peaks`), the PyMC variables (`pymc_variables`), and a problem that the
importance sampler can fit and give an evidence for (`problem`).
"""
