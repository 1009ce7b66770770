"""The contracts, and the loops that run any environment and policy."""
