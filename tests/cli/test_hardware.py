"""Plugins, devices and launchers are stand-ins here: nothing is loaded, and nothing connects."""

import argparse
import os
import subprocess
import sys
import types
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxcluster.cli import main, processes
from jaxcluster.core import accelerators, machine

ROOT = Path(__file__).parents[2]
CHOICES = ("JAX_PLATFORMS", "JAX_PLATFORM_NAME", "CUDA_VISIBLE_DEVICES", "XLA_PYTHON_CLIENT_PREALLOCATE")
EVALUATE = "evaluate tests.probes:Probe --episodes 2 --json"


@pytest.fixture(autouse=True)
def nothing_chosen(monkeypatch):
    jax.devices()  # so that JAX has looked for plugins before there are stand-ins
    for name in list(os.environ):
        if name in CHOICES or name.startswith(("SLURM_", "OMPI_", "TPU_WORKER", "TPU_PROCESS")):
            monkeypatch.delenv(name)
    before = {name: getattr(jax.config, name) for name in ("jax_platforms", "jax_enable_compilation_cache")}
    jax.config.update("jax_platforms", None)
    yield
    for name, value in before.items():
        jax.config.update(name, value)


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(module):
        (folder := tmp_path / "site" / module).mkdir(parents=True)
        (folder / "__init__.py").touch()
        monkeypatch.syspath_prepend(tmp_path / "site")
        return tmp_path / "site"

    return install


@pytest.fixture
def no_plugins():
    if accelerators.plugins():
        pytest.skip("a real plugin is installed")


@pytest.mark.usefixtures("no_plugins")
@pytest.mark.parametrize(
    ("plugin", "words"),
    [("jax_plugins/xla_cuda13", "driver 580"), ("jax_plugins/xla_cuda12", "driver 525"), ("libtpu", "plugin libtpu")],
)
def test_a_fallback_is_named_unless_the_cpu_was_chosen(install, monkeypatch, plugin, words):
    assert accelerators.fallback_warning() is None
    install(plugin)
    assert words in accelerators.fallback_warning()
    for name, value in {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORM_NAME": "cpu"}.items():
        with monkeypatch.context() as patch:
            patch.setenv(name, value)
            assert accelerators.fallback_warning() is None
    with monkeypatch.context() as patch:
        patch.setattr(jax, "default_backend", lambda: "gpu")
        assert accelerators.fallback_warning() is None
    jax.config.update("jax_platforms", "cpu")
    assert accelerators.fallback_warning() is None


@pytest.mark.usefixtures("no_plugins")
def test_a_command_warns_once_and_on_standard_error(install, capsys):
    install("jax_plugins/xla_cuda13")
    assert main(EVALUATE.split()) == 0
    out, err = capsys.readouterr()
    assert err.count("running on the CPU") == 1 and "warning" not in out


@pytest.mark.parametrize(
    ("line", "platforms"),
    [("render --out a.svg", "cpu"), ("replay a.txt --gpus 1", "cpu"), ("evaluate", "cuda,cpu"), ("train", "cuda,cpu")],
)
def test_replay_and_render_stay_on_the_cpu(command, monkeypatch, line, platforms):
    monkeypatch.setattr(f"jaxcluster.cli.{line.split()[0]}.run", lambda *given: print(jax.config.jax_platforms))
    jax.config.update("jax_platforms", "cuda,cpu")
    assert command(line).strip() == platforms


@pytest.mark.parametrize(
    ("platform", "given", "words"),
    [
        ("gpu", {}, r"may use 60.0 GB of the GPU \(the share is XLA_PYTHON_CLIENT_MEM_FRACTION"),
        ("gpu", {"XLA_CLIENT_MEM_FRACTION": "0.75"}, "is XLA_CLIENT_MEM_FRACTION"),
        ("tpu", {}, "the device has 60.0 GB; shrink it"),
    ],
)
def test_the_memory_error_says_what_sets_the_limit(monkeypatch, platform, given, words):
    device = types.SimpleNamespace(platform=platform, memory_stats=lambda: {"bytes_limit": 60e9})
    monkeypatch.setattr(jax, "local_devices", lambda: [device])
    monkeypatch.setattr(os, "environ", given)
    machine.require_memory(59e9, "it", "shrink it")
    with pytest.raises(ValueError, match=words):
        machine.require_memory(61e9, "it", "shrink it")


@pytest.fixture
def join(monkeypatch):
    """What `--distributed` gives to JAX under some variables, and whether the cache is then on."""
    calls = []
    monkeypatch.setattr(
        jax.distributed, "initialize", lambda **given: calls.append((given, jax.config.jax_enable_compilation_cache))
    )

    def join(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        with processes.joined(
            argparse.Namespace(distributed=True, coordinator=None, num_processes=None, process_id=None)
        ):
            return calls.pop()

    return join


@pytest.mark.parametrize(
    ("variables", "method"),
    [
        ({"SLURM_STEP_NODELIST": "a"}, "slurm"),
        ({"OMPI_MCA_orte_hnp_uri": "a", "OMPI_COMM_WORLD_SIZE": "2"}, "ompi"),
        ({"OMPI_COMM_WORLD_SIZE": "2"}, "mpi4py"),
        ({"OMPI_COMM_WORLD_SIZE": "2", "SLURM_STEP_NODELIST": "a"}, "mpi4py"),
        ({"TPU_WORKER_HOSTNAMES": "a,b"}, None),
    ],
)
def test_each_launcher_is_recognised_and_the_cache_is_off(join, monkeypatch, variables, method):
    monkeypatch.setitem(sys.modules, "mpi4py", types.ModuleType("mpi4py"))
    options, cached = join(**variables)
    assert options.get("cluster_detection_method") == method and not cached


@pytest.mark.usefixtures("no_plugins")
def test_without_a_launcher_the_error_says_what_is_missing(join, install, monkeypatch):
    def undetected():
        raise ValueError("coordinator_address should be defined.")

    with pytest.raises(ValueError, match="needs srun or mpirun, or a TPU pod"):
        join()
    install("libtpu")
    assert join()[0] == {}
    monkeypatch.setattr(jax.distributed, "initialize", undetected)
    with pytest.raises(ValueError, match=r"or a TPU pod.*should be defined"):
        join()
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    with pytest.raises(ValueError, match=r"needs mpi4py.*\[mpi\]"):
        join(OMPI_COMM_WORLD_SIZE="2")


def test_mpirun_inside_a_slurm_job_gives_each_task_one_gpu(join):
    daemons = {"SLURM_NTASKS": "2", "SLURM_STEP_NUM_NODES": "2", "OMPI_MCA_orte_hnp_uri": "a"}
    assert join(CUDA_VISIBLE_DEVICES="0,1", OMPI_COMM_WORLD_LOCAL_SIZE="2", **daemons)[0]["local_device_ids"] is None


def python(program, **variables):
    words = [sys.executable, "-c", program]
    done = subprocess.run(words, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.slow
def test_gymnasiums_workers_keep_to_the_cpu_and_their_parent_starts_no_backend():
    program = """
import gymnasium, jaxcluster
for id in jaxcluster.env_ids():
    gymnasium.make(id)
from tests.probes import Probe
envs = gymnasium.vector.AsyncVectorEnv([lambda: jaxcluster.wrappers.GymnasiumEnv(Probe())] * 2, context="fork")
envs.reset(seed=0)
print(*envs.step([0, 1])[1])
envs.close()
"""
    rewards = python(program, JAX_PLATFORMS="absent")  # any other backend would fail to start
    np.testing.assert_array_equal(np.array(rewards, float), [1, 1])


@pytest.mark.slow
@pytest.mark.usefixtures("no_plugins")
def test_the_tests_share_a_gpu_and_keep_a_tpu_to_one_process(install):
    program = """
import os, sys
from tests import conftest
own = sys.modules["jax"].config.jax_platforms if "jax" in sys.modules else None
print(os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"], conftest.pytest_xdist_auto_num_workers())
print(own, os.environ.get("JAX_PLATFORMS"))
"""
    assert python(program) == ["false", "None", "None", "None"]
    (site := install("libtpu")).joinpath("libtpu/__init__.py").write_text("def get_library_path(): return None")
    assert python(program, PYTHONPATH=str(site)) == ["false", "0", "None", "cpu"]
