"""Bases of functions on an interval, which models rescale to [0, 1]."""

from .trigonometric import Cosine, Fourier, Sine
from .wavelets import Wavelets

__all__ = ["Cosine", "Fourier", "Sine", "Wavelets"]
