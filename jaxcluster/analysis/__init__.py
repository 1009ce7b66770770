"""What the commands do, as functions: comparing, tuning and replaying policies, with results that print as tables."""
