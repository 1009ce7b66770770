import os
from pathlib import Path

import hypothesis
import pytest

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("PJRT_NPROC", "1")  # the workers already fill the cores

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def reference_data():
    """The folder of recorded data. Unset, the test is skipped; set, the data must be there."""
    folder = os.environ.get("JAXCLUSTER_REFERENCE_DATA")
    if not folder:
        pytest.skip("JAXCLUSTER_REFERENCE_DATA does not name a folder of recorded data")
    assert Path(folder, "reference").is_dir(), f"JAXCLUSTER_REFERENCE_DATA={folder} has no reference/ in it"
    return Path(folder)
