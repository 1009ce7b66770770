"""The baselines of `Queue-v0` in plain Python, at a cost for each job that hardly grows with the backlog."""
