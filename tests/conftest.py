import atexit
import importlib.metadata
import os
import shutil
import tempfile
from pathlib import Path

import hypothesis
import pytest

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("PJRT_NPROC", "1")  # the workers already fill the cores

# Tests spend their time compiling. These two settings make that five times quicker, here and in child processes.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
if importlib.metadata.version("jaxlib").startswith("0.10."):
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")

# Each worker and its children compile a program once. The cache ends with the worker.
os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp()
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"
atexit.register(shutil.rmtree, os.environ["JAX_COMPILATION_CACHE_DIR"], ignore_errors=True)

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True)
def optimized_where_marked(request):
    """Comparisons with recorded data judge the optimised arithmetic that users get."""
    import jax

    name, marks = "jax_disable_most_optimizations", {mark.name for mark in request.node.iter_markers()}
    before = jax.config.read(name)
    jax.config.update(name, before and not marks & {"reference", "optimized"})
    yield
    jax.config.update(name, before)


@pytest.fixture(scope="session")
def reference_data():
    """The folder of recorded data. Unset, the test is skipped; set, the data must be there."""
    folder = os.environ.get("JAXCLUSTER_REFERENCE_DATA")
    if not folder:
        pytest.skip("JAXCLUSTER_REFERENCE_DATA does not name a folder of recorded data")
    assert Path(folder, "reference").is_dir(), f"JAXCLUSTER_REFERENCE_DATA={folder} has no reference/ in it"
    return Path(folder)


@pytest.fixture
def command(capsys):
    """Runs a command line: its JSON or its text if it is to succeed, else both its streams."""
    import json

    from jaxcluster.cli import main

    def run(line, code=0):
        status = main(line.split())
        out, err = capsys.readouterr()
        assert status == code, err
        return json.loads(out) if "--json" in line and code == 0 else out if code == 0 else (out, err)

    return run


@pytest.fixture
def compiles():
    """The names of the functions that XLA compiles during the test."""
    import jax.monitoring

    names = []

    def listen(event, duration, fun_name="", **details):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name.removeprefix("jit(").removesuffix(")"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield names
    jax.monitoring.unregister_event_duration_listener(listen)
