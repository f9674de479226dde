"""Linear regression with normal noise: its exact solution, the horseshoe, and averages over subsets."""
