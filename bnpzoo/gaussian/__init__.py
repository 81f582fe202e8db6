"""Conjugate algebra and integration over hyperparameters. Knows no model and no engine."""
