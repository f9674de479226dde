"""How well a model explains its data: evidence, cross-validation and information criteria."""
