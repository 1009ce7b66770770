"""A user's curriculum in the command, in a sweep and in Python; and the dials in grids and reports."""

import json
from pathlib import Path

import numpy as np
import pytest

import jaxcluster
from jaxcluster.agents import sweep, train
from jaxcluster.core import registry
from tests.curricula import Ramp, Stakes
from tests.probes import TINY_TRAINING
from tests.viz.test_reports import Read

SETTINGS = TINY_TRAINING | {"eval_presets": ""}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_entries", dict(registry._entries))
    jaxcluster.register("Stakes-v0", Stakes)


def without_speeds(rows):
    return [row | {"steps_per_second": 0} for row in rows]


def test_it_is_recorded_checkpointed_and_never_imported_unasked(command):
    env = jaxcluster.make("Stakes-v0")
    whole = train(env, SETTINGS, curriculum=Ramp()).history
    assert whole[-1]["seen"] == sum(row["episodes"] for row in whole)
    assert whole[0]["episodes_at/prize/0"] == 1 == whole[-1]["episodes_at/prize/2"] + whole[-1]["episodes_at/prize/1.5"]

    def stop(row):
        if row["update"] == 7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(env, SETTINGS, out="run", curriculum=Ramp(), callback=stop)
    recipe = json.loads(Path("run/config.json").read_text())
    assert recipe["config"]["curriculum"] == "tests.curricula:Ramp"
    assert recipe["curriculum"] == {"kind": "tests.curricula:Ramp", "options": {"episodes": 200}}

    resume = "train --resume --out run --eval-episodes 0"
    assert "give it with --curriculum tests.curricula:Ramp" in command(resume, 2)[1]
    assert "episodes was 200 and is now 10000" in command(f"{resume} --curriculum tests.curricula:slow_ramp", 2)[1]
    assert "not a Curriculum" in command(f"{resume} --curriculum tests.curricula:StakesParams", 2)[1]
    command(f"{resume} --curriculum tests.curricula:Ramp")
    assert without_speeds(jaxcluster.agents.load_run("run").history) == without_speeds(whole)

    command("report run --episodes 64")
    page = Read("run/report.html")
    assert {"Robustness", "prize dial", "luck dial", "agent less best script", "always"} <= set(page.texts)
    assert "Where the curriculum spent its episodes" in page.text and "The scripts are never, always." in page.text
    params, policies = env.presets["harsh"], ["run", "always"]
    means = jaxcluster.compare(env, policies, 64, params=params).means
    assert f"{means['run']['return'].mean - means['always']['return'].mean:+,.3f}" in page.texts


def test_a_sweep_ranks_it_beside_the_built_in_ones():
    names = ["tests.curricula:Ramp", "regret"]
    file = {"env": "Stakes-v0", **SETTINGS, "seeds": 2, "grid": {"curriculum": names}, "score": {"episodes": 8}}
    result = sweep(file, "sweep")
    runs = [jaxcluster.agents.load_run(result.path / member["run"]) for member in result.members]
    assert [run.config.curriculum for run in runs] == [names[0]] * 2 + [names[1]] * 2
    assert runs[0].history[-1]["seen"] > 0 and "highest_regret" in runs[-1].history[-1]


def test_a_grid_over_the_dials_meets_the_presets(command):
    env = jaxcluster.make("Stakes-v0")
    grid = jaxcluster.evaluate_grid(env, "always", {"dials": [0, 1, 2]}, 16)
    presets = [jaxcluster.evaluate(env, env.baselines["always"], 16, 0, one) for one in env.presets.values()]
    np.testing.assert_allclose(grid.returns("always").diagonal(), [one.returns.mean() for one in presets], rtol=1e-6)
    assert grid.returns("always")[2, 0] == 4  # one step with the largest prize, and no luck

    line = "evaluate Stakes-v0 --policy always --episodes 16 --grid"
    points = command(f"{line} prize-dial=0:2:3 --grid luck-dial=0:2:3 --json")["points"]
    assert [point["metrics"]["return"]["mean"] for point in points] == grid.returns("always").ravel().tolist()
    assert "runs from 0 (calm) to 2 (harsh)" in command(f"{line} prize-dial=3", 2)[1]
    assert "sets steps twice" in command(f"{line} luck-dial=1 --grid steps=2", 2)[1]
    assert "has no dials" in command("evaluate tests.probes:Probe --grid dials=0,1", 2)[1]
