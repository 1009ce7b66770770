"""A whole trace under several policies and cluster sizes, by the rules of `Queue-v0`."""
