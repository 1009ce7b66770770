"""File readers and synthetic models. They run on the host and return NumPy arrays."""

from jaxcluster.workloads.dags.loading import load_dags
from jaxcluster.workloads.gavel_throughputs import Throughputs, load_gavel_throughputs
from jaxcluster.workloads.gavel_trace import GavelTrace, load_gavel_trace
from jaxcluster.workloads.traces.faults import load_faults
from jaxcluster.workloads.traces.loading import load_trace
from jaxcluster.workloads.traces.types import FaultLog, Trace

__all__ = [
    "FaultLog",
    "GavelTrace",
    "Throughputs",
    "Trace",
    "load_dags",
    "load_faults",
    "load_gavel_throughputs",
    "load_gavel_trace",
    "load_trace",
]
