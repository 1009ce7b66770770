"""Reading a file of DAG jobs."""

import os

from jaxcluster.core.errors import UsageError
from jaxcluster.core.files import Location
from jaxcluster.workloads.dags import described, profiles
from jaxcluster.workloads.dags.types import Dags, tabulate

MAX_BYTES = 100_000_000


def load_dags(path: Location) -> Dags:
    """The jobs of a JSON file or of a file of TPC-H profiles. Any job that cannot be used is an error."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"the DAG file must be a path, not {path!r}")
    advice = "Decima's own files are pickles, which only `jaxcluster convert FOLDER --out FILE.npz` reads"
    try:
        if os.path.isdir(path):
            raise UsageError(f"it is a folder. {advice}")
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UsageError(f"it is too large: the limit is {MAX_BYTES / 1e6:g} MB")
        if data.startswith(b"\x93NUMPY"):
            raise UsageError(f"it is a single array. {advice}")
        is_archive = data.startswith(b"PK")
        return tabulate(profiles.jobs_of(profiles.read_arrays(data)) if is_archive else described.jobs_of(data))
    except OSError as error:
        raise UsageError(f"cannot read the DAG file {path}: {error.strerror}") from error
    except UsageError as error:
        raise UsageError(f"cannot use the DAG file {path}: {error}") from error
