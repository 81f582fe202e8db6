"""Bases of functions on an interval, which models rescale to [0, 1]."""

from .splines import BSplines, Features
from .trigonometric import Cosine, Fourier, Sine
from .wavelets import Wavelets

__all__ = ["BSplines", "Cosine", "Features", "Fourier", "Sine", "Wavelets"]
