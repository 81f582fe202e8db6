"""Generative programs that people can read: proper priors, named parameters and the user's y."""
