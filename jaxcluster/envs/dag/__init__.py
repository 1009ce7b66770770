"""`Dag-v0`: jobs made of stages, on executors."""
