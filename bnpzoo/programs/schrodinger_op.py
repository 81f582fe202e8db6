"""The Schrödinger model's density as a PyTensor operation."""

from .compiled_op import LogDensity
from .schrodinger_density import log_density


class SchrodingerDensity(LogDensity):
    gradients = 3
    extras = 1
    function = log_density
