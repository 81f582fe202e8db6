"""The zoo. A model checks its data, settles its priors, and reduces itself to a solver."""
