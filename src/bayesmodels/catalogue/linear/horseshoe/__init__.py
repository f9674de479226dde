"""A linear regression under the horseshoe prior (Carvalho, Polson and Scott 2010)."""
