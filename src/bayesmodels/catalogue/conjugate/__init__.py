"""What the conjugate models share: one exponential-family core. It is not itself an entry."""
