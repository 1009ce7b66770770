import atexit
import contextlib
import functools
import gc
import importlib.metadata
import importlib.util
import os
import shutil
import tempfile
from pathlib import Path

import hypothesis
import pytest

# Tests spend their time tracing and compiling. What is set here makes both quicker, in child processes too.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")  # no Python stack in each lowered operation
flags = "--xla_cpu_parallel_codegen_split_count=1"
HAS_OLD_EMITTERS = importlib.metadata.version("jaxlib").startswith("0.10.")  # which compile sooner, and round otherwise
if HAS_OLD_EMITTERS:
    flags += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", flags)
os.environ.setdefault(  # an eighth of a compile is spent in malloc
    "GLIBC_TUNABLES", "glibc.malloc.tcache_count=4000:glibc.malloc.top_pad=67108864:glibc.malloc.hugetlb=1"
)
gc.set_threshold(100_000, 20, 100)  # a full collection visits every jaxpr that JAX has cached

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("PJRT_NPROC", "1")  # the workers already fill the cores
else:  # one cache for this process, its workers and their children
    os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp()
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"
    atexit.register(shutil.rmtree, os.environ["JAX_COMPILATION_CACHE_DIR"], ignore_errors=True)

# The workers and their children share a GPU. A TPU serves one process: this one has it, and its children the CPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
HOLDS_A_TPU = importlib.util.find_spec("libtpu") is not None and os.environ.get("JAX_PLATFORMS") != "cpu"
if HOLDS_A_TPU:
    importlib.import_module("jax")  # which reads the variable now
    os.environ["JAX_PLATFORMS"] = "cpu"

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("quick")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    return 0 if HOLDS_A_TPU else None


def pytest_collection_modifyitems(items):
    """The folders of short files come last, so that the workers finish together."""
    last = ["fairness", "workloads", "core", "dynamics", "wrappers"]
    items.sort(key=lambda item: last.index(item.path.parent.name) if item.path.parent.name in last else -1)


@contextlib.contextmanager
def optimized():
    import jax

    name = "jax_disable_most_optimizations"
    before = jax.config.read(name)
    jax.config.update(name, False)
    try:
        yield
    finally:
        jax.config.update(name, before)


@contextlib.contextmanager
def as_users_compile():
    """XLA reads its flags once, so the fusion emitters come back as an option of each compilation."""
    with optimized(), pytest.MonkeyPatch.context() as patch:
        if HAS_OLD_EMITTERS:
            from jax._src import compiler  # noqa: TID251  (only `jit` itself takes options in public; 0.10 is frozen)

            def with_emitters(*given, usual=compiler.get_compile_options, **named):
                options = usual(*given, **named)
                options.env_option_overrides = [*options.env_option_overrides, ("xla_cpu_use_fusion_emitters", True)]
                return options

            patch.setattr(compiler, "get_compile_options", with_emitters)
        yield


@functools.cache
def cpu_context():
    return importlib.import_module("jax").make_user_context(False)


@contextlib.contextmanager
def traced_for_a_cpu_alone():
    """`by_platform` traces an accelerator's branches too, only for a CPU to drop them."""
    import jax

    def chosen(*given, usual=jax.lax.platform_dependent, **branches):
        return branches["cpu"](*given) if cpu_context().value else usual(*given, **branches)

    with pytest.MonkeyPatch.context() as patch, cpu_context()(jax.default_backend() == "cpu"):  # a key of jit's caches
        patch.setattr(jax.lax, "platform_dependent", chosen)
        yield


AFTER_A_REFERENCE_TEST = pytest.StashKey[bool]()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Comparisons with recorded data, and their fixtures of any scope, run the very arithmetic that users get."""
    reference = item.get_closest_marker("reference") is not None
    if reference and not item.config.stash.get(AFTER_A_REFERENCE_TEST, True):
        importlib.import_module("jax").clear_caches()  # `jit` would reuse what another test compiled more quickly
    item.config.stash[AFTER_A_REFERENCE_TEST] = reference
    otherwise = contextlib.nullcontext if item.get_closest_marker("platforms") else traced_for_a_cpu_alone
    cpu_context()  # made before any test traces
    with as_users_compile() if reference else otherwise():
        return (yield)


@pytest.fixture(autouse=True)
def optimized_where_marked(request):
    with optimized() if request.node.get_closest_marker("optimized") else contextlib.nullcontext():
        yield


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
