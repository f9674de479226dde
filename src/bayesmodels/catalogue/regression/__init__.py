"""What `linear`, `curve` and `glm` share. It is not an entry of the catalogue."""
