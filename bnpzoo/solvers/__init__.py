"""Each model's evidence and posterior given its hyperparameters, in NumPy.

Each file states its equations. programs/ has the same densities for PyMC and Stan.
"""
