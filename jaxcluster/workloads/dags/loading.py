"""Reading a file of DAG jobs."""

import os

from jaxcluster.core.errors import UsageError
from jaxcluster.core.files import Location
from jaxcluster.workloads.dags import described, profiles
from jaxcluster.workloads.dags.types import Dags, tabulate
from jaxcluster.workloads.text import as_text, read_bytes

MAX_BYTES = 100_000_000


def load_dags(path: Location) -> Dags:
    """The jobs of a JSON file or of a file of TPC-H profiles. Any job that cannot be used is an error."""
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
