import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from jaxcluster.core.devices import cores

pytestmark = pytest.mark.slow

TRAIN = [sys.executable, "-m", "jaxcluster", "train", "--eval-episodes", "0"]
SETTINGS = [
    "--steps",
    "40000",  # 20 chunks of 2 updates
    "--num-envs",
    "32",
    "--num-jobs",
    "8",
    "--max-steps",
    "32",
    "--curriculum-margin",
    "-0.5",
]


def test_a_run_stopped_three_ways_ends_bit_equal(tmp_path, monkeypatch):
    monkeypatch.delenv("PJRT_NPROC", raising=False)  # with all its threads, as users run it
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    afresh = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}  # so that two compilations are compared
    first = subprocess.run([*TRAIN, *SETTINGS, "--out", whole], check=True, capture_output=True, env=afresh, text=True)
    stored = json.loads((whole / "config.json").read_text())
    assert first.stderr.count("training on ") == 1 and (
        stored["platform"] != "cpu" or stored["devices"] >= min(cores(), 2)
    )

    for words, stop, code in [
        (SETTINGS, signal.SIGINT, 130),
        (["--resume"], signal.SIGTERM, 143),
        (["--resume"], signal.SIGKILL, -9),
    ]:
        with subprocess.Popen([*TRAIN, *words, "--out", broken], stderr=subprocess.PIPE, text=True) as process:
            assert any("steps/s" in line for line in process.stderr)
            process.send_signal(stop)
            said = process.stderr.read()
            assert process.wait() == code
        assert "Traceback" not in said and (stop == signal.SIGKILL or "--resume" in said)
    assert (broken / "checkpoint.npz").read_bytes() != (whole / "checkpoint.npz").read_bytes()
    one_core = os.environ | {"PJRT_NPROC": "1"}  # which a resumed run does not take as a reason to round otherwise
    subprocess.run([*TRAIN, "--resume", "--out", broken], check=True, capture_output=True, env=one_core)

    assert (broken / "checkpoint.npz").read_bytes() == (whole / "checkpoint.npz").read_bytes()
    ours, theirs = (
        [json.loads(line) | {"steps_per_second": None} for line in (folder / "metrics.jsonl").read_text().splitlines()]
        for folder in (broken, whole)
    )
    assert ours == theirs and len({row["failure_dial"] for row in ours}) > 1


@pytest.mark.parametrize(
    ("more", "status"), [("", "the next are at step"), ("--grid scale=1,2", "0 of 1,024 episodes")]
)
def test_evaluate_shows_progress_and_stops_at_ctrl_c(more, status):
    """A grid stays within one call of XLA, where Python would never see the signal."""
    program = "import sys; from jaxcluster.cli import main, watch; watch._SECONDS = 0.2; sys.exit(main())"
    words = [sys.executable, "-c", program, *f"evaluate tests.probes:Probe --max-steps 1e9 {more}".split()]
    with subprocess.Popen(words, cwd=Path(__file__).parents[2], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any(status in line for line, _ in zip(process.stderr, range(300), strict=False))
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=2) == 130 and "Traceback" not in process.stderr.read()
        finally:
            process.kill()
