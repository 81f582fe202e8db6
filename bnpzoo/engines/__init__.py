"""Engines turn a model into a posterior. None of them knows one model from another."""
