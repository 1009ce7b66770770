"""A module for each built-in family. Its `network(env, config)` builds one of its `NETWORKS`, which runs may name."""
