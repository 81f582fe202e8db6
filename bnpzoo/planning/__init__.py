"""From a declared model to a solver: basis sizes, rounding, and what is refused."""
