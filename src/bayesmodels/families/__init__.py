"""The models behind the catalogue's entries. Each folder is one family, and none imports another."""
