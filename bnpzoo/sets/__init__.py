"""Credible sets. This is geometry only: it knows no model and no engine."""
