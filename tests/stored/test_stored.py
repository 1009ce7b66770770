"""Folders that a release wrote. They are never written again: every later version must open them as they are."""

import csv
import json
import shutil
from pathlib import Path

import pytest

import jaxcluster
from jaxcluster.agents import load_policy


@pytest.fixture(autouse=True)
def copied(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "copy"))


@pytest.mark.optimized
def test_a_run_still_plays():
    """Made by `jaxcluster train --steps 3e6 --num-envs 32 --minibatches 2 --eval-episodes 0`."""
    assert jaxcluster.evaluate(jaxcluster.make("Trust-v0"), load_policy("run"), 512).returns.mean() > 0.45


def test_a_run_still_resumes_with_its_whole_state(command):
    before = Path("run/checkpoint.npz").read_bytes()
    assert command("train --resume --out run --eval-episodes 0 --json")["steps"] == 3_000_320
    assert Path("run/checkpoint.npz").read_bytes() == before


def test_a_sweep_still_ranks_and_scores_a_member_again(command):
    def returns():
        with open("sweep/results.csv") as file:
            return [float(row["return"]) for row in csv.DictReader(file)]

    before = returns()
    Path("sweep/members/0003/outcome.json").unlink()
    assert "Best: configuration 0" in command("sweep sweep.toml --out sweep --resume")
    assert len(before) == 4 and returns() == pytest.approx(before, rel=0.05)
    assert "Configuration 0 minus 1" in command("compare sweep 0 1")


@pytest.mark.parametrize(("folder", "shown"), [("sweep", "learning_rate"), ("replay", "easy")])
def test_a_folder_still_makes_a_page(folder, shown, command):
    assert json.loads(Path(folder, f"{folder}.json").read_text())["format"] == 1
    command(f"report {folder}")
    assert shown in Path(folder, "report.html").read_text()
