"""The probabilistic programs. Each file states its equations, then gives them in NumPy and PyMC.

The Stan programs of the same names are in stan/.
"""
