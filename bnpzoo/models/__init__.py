"""The zoo. A model checks its data and declares its priors. Its solver is built on first use."""
