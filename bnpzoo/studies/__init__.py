"""Checks of one engine against another, and simulation studies."""
