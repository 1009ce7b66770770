"""Reading a file of DAG jobs."""

import os

from jaxcluster.core.errors import UsageError
from jaxcluster.core.files import Location
from jaxcluster.workloads.dags import described, profiles
from jaxcluster.workloads.dags.types import Dags, tabulate
from jaxcluster.workloads.text import as_text, read_bytes

MAX_BYTES = 100_000_000


def load_dags(path: Location) -> Dags:
    """Reads jobs made of stages. docs/dag.md gives the two formats.

    Args:
        path: A JSON file of jobs, or the .npz file of TPC-H profiles that `jaxcluster convert` writes.

    Returns:
        The jobs as tables, which `Dag-v0` takes as its option `trace`.

    Raises:
        UsageError: The file cannot be read, or has a job that cannot be used.
    """
    advice = "Decima's own files are pickles, which only `jaxcluster convert FOLDER --out FILE.npz` reads"
    if isinstance(path, str | os.PathLike) and os.path.isdir(path):
        raise UsageError(f"cannot use the DAG file {path}: it is a folder. {advice}")
    data = read_bytes(path, "DAG file", MAX_BYTES)
    try:
        if data.startswith(b"\x93NUMPY"):
            raise UsageError(f"it is a single array. {advice}")
        if data.startswith(b"PK"):
            return tabulate(profiles.jobs_of(profiles.read_arrays(data)))
        return tabulate(described.jobs_of(as_text(data, "it")))
    except UsageError as error:
        raise UsageError(f"cannot use the DAG file {path}: {error}") from error
