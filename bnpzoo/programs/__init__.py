"""Each solver's density again, for PyMC and for Stan."""
