"""`Queue-v0`: a batch queue, on synthetic jobs or a real trace, with node faults."""
