import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from jaxcluster.agents import checkpoint
from jaxcluster.cli import processes
from tests.probes import TINY_TRAINING

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
TRAIN = "train tests.probes:Probe --rule match --max-steps 2 --eval-episodes 8 --json"
TRAIN += "".join(f" --{name} {value}" for name, value in TINY_TRAINING.items())


def with_devices(count):
    """On the CPU, whose devices need a thread each to meet in a sum."""
    kept = {name: value for name, value in os.environ.items() if name != "PJRT_NPROC"}
    return kept | {"JAX_NUM_CPU_DEVICES": str(count), "JAX_PLATFORMS": "cpu"}


@pytest.mark.parametrize(
    "check",
    [
        "the_gradient_is_that_of_one_device",
        "a_checkpoint_moves_between_device_counts",
        "members_are_sharded",
        "no_step_has_a_collective",
        "self_play_is_that_of_one_device",
        "plain_train_takes_the_cores_that_divide_the_batch_and_keeps_them",
    ],
)
def test_on_four_devices(check, tmp_path):
    words = [sys.executable, "-Werror", "-m", "tests.agents.on_four_devices", check, tmp_path]
    subprocess.run(words, check=True, cwd=ROOT, env=with_devices(4), timeout=600)


@pytest.mark.parametrize(("visible", "tasks", "own"), [("0,1,2", 2, [0, 1, 2]), ("0,1,2", 6, None), ("5", 6, [0])])
def test_a_slurm_task_takes_all_the_gpus_that_are_its_alone(monkeypatch, visible, tasks, own):
    for name, value in {"CUDA_VISIBLE_DEVICES": visible, "SLURM_NTASKS": tasks, "SLURM_STEP_NUM_NODES": 2}.items():
        monkeypatch.setenv(name, str(value))
    assert processes._own_gpus() == own


def two_processes(*lines):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        joining = f"--coordinator 127.0.0.1:{probe.getsockname()[1]} --num-processes 2 --process-id"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    started = [
        subprocess.Popen(
            [sys.executable, "-m", "jaxcluster", *f"{line} {joining} {index}".split()],
            cwd=ROOT,
            env=with_devices(2),
            **pipes,
        )
        for index, line in enumerate(lines)
    ]
    try:
        return [(*process.communicate(timeout=300), process.returncode) for process in started]
    finally:
        for process in started:
            process.kill()


def test_two_processes_finish_what_one_began(command, tmp_path):
    whole = command(f"{TRAIN} --out {tmp_path}/whole")
    with pytest.raises(RuntimeError, match="the logger is broken"):
        command(f"{TRAIN} --out {tmp_path}/run --callback tests.probes:broken_logger")
    (out, err, code), (other_out, other_err, other_code) = two_processes(
        *[f"{TRAIN} --out {tmp_path}/run --resume"] * 2
    )
    assert (code, other_code, other_out) == (0, 0, ""), err + other_err
    assert json.loads(out)["policies"] == whole["policies"] and "steps/s" not in other_err
    ours, theirs = (checkpoint.read(tmp_path / name / "checkpoint.npz") for name in ("run", "whole"))
    for name in theirs:
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-4, err_msg=name)
    assert len((tmp_path / "run" / "metrics.jsonl").read_text().splitlines()) == 20


@pytest.mark.parametrize(("second", "message"), [("--seed 1", "different settings"), ("--clip -1", "clip must be")])
def test_a_mistake_in_one_process_stops_both(tmp_path, second, message):
    line = f"{TRAIN} --out {tmp_path}"
    for _, err, code in two_processes(line, f"{line} {second}"):
        assert code == 2 and message in err and "Traceback" not in err
    assert not list(tmp_path.iterdir())
