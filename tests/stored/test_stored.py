"""Folders that a release wrote. They are never written again: every later version must open them as they are."""

import csv
import json
import shutil
from pathlib import Path

import pytest

import jaxcluster
from jaxcluster.agents import EntityNetwork, TrainConfig, checkpoint, load_policy, sweep, train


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


def edit(path, change):
    record = json.loads(Path(path).read_text())
    change(record)
    Path(path).write_text(json.dumps(record))


@pytest.mark.parametrize("given", ["command", "mapping", "config"])
def test_an_unfinished_run_goes_on_with_its_network_and_its_optimizer(command, given):
    """The stored run, as if it had been planned two updates longer."""
    edit("run/config.json", lambda recipe: recipe["config"].update(steps=3_002_000))
    before, settings = (
        checkpoint.read(Path("run/checkpoint.npz")),
        {"steps": 3_002_000, "num_envs": 32, "minibatches": 2},
    )
    if given == "command":
        assert "config.credit was plain" in command("train --resume --out run --credit both", 2)[1]
        command("train --resume --out run --eval-episodes 0")
    else:
        config = settings if given == "mapping" else TrainConfig(**settings)
        train(jaxcluster.make("Trust-v0"), config, out="run", resume=True)
    after = checkpoint.read(Path("run/checkpoint.npz"))
    assert after.keys() == before.keys() and after["optimizer.1.0.count"] == before["optimizer.1.0.count"] + 4
    assert 0 < abs(after["weights.jobs.kernel"] - before["weights.jobs.kernel"]).max() < 0.01


def test_fine_tuning_from_a_run_keeps_its_network():
    tuned = train(jaxcluster.make("Trust-v0"), {"steps": 1, "num_envs": 4, "eval_presets": ""}, init_from="run")
    assert tuned.policy.network == EntityNetwork(24)


def test_a_sweep_of_trust_gives_its_remaining_members_the_network_of_the_first():
    file = {"steps": 1, "num_envs": 4, "num_jobs": 4, "max_steps": 9, "score": {"episodes": 1}}
    shutil.rmtree("sweep/members")

    def change(record):
        record["sweep"] = (
            file
            | {name: record["sweep"][name] for name in ("search", "samples", "search_seed", "round_size")}
            | {"seeds": [0], "grid": {}, "random": {}, "score": record["sweep"]["score"] | file["score"]}
        )
        record["defaults"] = {"Trust-v0": json.loads(Path("run/config.json").read_text())["config"]}
        record["configurations"] = [{}]

    edit("sweep/sweep.json", change)
    sweep(file, "sweep", resume=True)
    stored = json.loads(Path("sweep/members/0000/config.json").read_text())
    assert stored["network"]["kind"] == "EntityNetwork"
    assert (stored["config"]["optimizer"], stored["config"]["credit"]) == ("adam", "plain")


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
