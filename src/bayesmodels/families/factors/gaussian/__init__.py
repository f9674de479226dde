"""The linear Gaussian factor model, which `pca` and `factor` share.

    row = mean + loadings z + noise,    z ~ N(0, I_k),    noise ~ N(0, diag(noise_sd^2)).

In `factor` each column has its own noise sd. In `pca` they are tied to one value, `sigma`. The
scores z and any missing cells are integrated out of every likelihood.
"""
