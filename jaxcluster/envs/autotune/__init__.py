"""`Autotune-v0`."""
