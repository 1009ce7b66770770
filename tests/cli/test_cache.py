import os
import subprocess
import sys
from pathlib import Path

import pytest

from jaxcluster.cli import cache


def test_trimming_drops_the_oldest_files_and_passes_over_folders_and_lost_files(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_MOST_BYTES", 25)
    (tmp_path / "lost").symlink_to(tmp_path / "nowhere")
    (tmp_path / "folder").mkdir()
    for name in "abc":
        (tmp_path / name).write_bytes(bytes(10))
    for time, name in enumerate(["a", "folder", "b", "c"]):
        os.utime(tmp_path / name, (time, time))
    cache._trim(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"lost", "folder", "b", "c"}


@pytest.mark.slow
def test_an_entry_that_was_cut_short_is_replaced(tmp_path):
    program = """
import pathlib, sys, jax, jaxcluster.cli
words = "evaluate tests.probes:Probe --episodes 2".split()
jaxcluster.cli.main(words)
(entry,) = pathlib.Path(sys.argv[1]).rglob("jit__play-*")
entry.write_bytes(entry.read_bytes()[:100])
jax.clear_caches()
jaxcluster.cli.main(words)
assert entry.stat().st_size > 100
"""
    variables = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    variables |= {"XDG_CACHE_HOME": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    words = [sys.executable, "-c", program, tmp_path]
    done = subprocess.run(words, cwd=Path(__file__).parents[2], env=variables, capture_output=True, text=True)
    assert done.returncode == 0 and "Error" not in done.stderr, done.stderr
