"""The built-in environments, a folder each. Build them with `jaxcluster.make`."""
