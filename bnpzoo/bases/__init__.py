"""Bases of functions on an interval, which models rescale to [0, 1]."""

from .trigonometric import Cosine, Fourier, Sine

__all__ = ["Cosine", "Fourier", "Sine"]
