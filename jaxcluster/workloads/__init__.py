"""File readers and synthetic models. They run on the host and return NumPy arrays."""

from jaxcluster.workloads.gavel_throughputs import Throughputs, load_gavel_throughputs
from jaxcluster.workloads.gavel_trace import GavelTrace, load_gavel_trace

__all__ = ["GavelTrace", "Throughputs", "load_gavel_throughputs", "load_gavel_trace"]
