"""A linear regression under the horseshoe prior (Carvalho, Polson and Scott 2010).

Each standardised slope is Normal(0, sigma * global_scale * local_scale), with a half-Cauchy prior on
the global scale and on every local one.
"""
