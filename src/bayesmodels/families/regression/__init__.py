"""A design, a prior and a response family: what `linear`, `glm` and `curve` all are."""
