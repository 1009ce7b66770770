"""Programs that a benchmark starts, often in another interpreter or checkout. So none imports from `scripts`."""
