import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxcluster
from jaxcluster.agents import checkpoint, load_policy, sweep, train
from jaxcluster.agents.loggers import Loggers
from jaxcluster.agents.sweeps import batching, runner
from jaxcluster.agents.sweeps.driver import Sweep
from jaxcluster.agents.sweeps.folder import MemberFolder
from jaxcluster.agents.sweeps.spec import load
from tests.probes import TINY_SWEEP, TINY_TRAINING

pytestmark = pytest.mark.filterwarnings("ignore:each member is scored on its own")

SPEC = TINY_SWEEP | {"seeds": 3, "grid": {"learning_rate": [0.0, 0.03, 1e38], "scale": [1.0, 1.5]}}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    with pytest.warns(UserWarning, match="easy ones win"):
        return sweep(SPEC, tmp_path_factory.mktemp("sweeps") / "finished", batch=4)


@pytest.fixture
def copy(finished, tmp_path):
    return Path(shutil.copytree(finished.path, tmp_path / "copy"))


def weights(run):
    return np.concatenate([array.ravel() for array in load_policy(run).weights.values()])


def table(path):
    with open(path) as file:
        return list(csv.DictReader(file))


def test_the_ranking_follows_from_the_members(finished):
    rows = table(finished.path / "results.csv")
    assert [(int(row["configuration"]), int(row["seed"])) for row in rows] == [
        (c, s) for c in range(6) for s in range(3)
    ]
    assert [entry["configuration"] for entry in finished.ranking] == [3, 2, 1, 0, 4, 5]
    for entry in finished.ranking[:4]:
        returns = [float(row["return"]) for row in rows if int(row["configuration"]) == entry["configuration"]]
        assert entry["mean"] == pytest.approx(np.mean(returns))
        assert entry["low"] <= min(returns) <= entry["iqm"] <= max(returns) <= entry["high"]
    assert [float(row["mean"] or 0) for row in table(finished.path / "summary.csv")] == [
        entry["mean"] or 0 for entry in finished.ranking
    ]
    assert not json.loads((finished.path / "summary.json").read_text())["same_task"]


def test_a_member_that_diverges_is_marked_and_keeps_its_last_checkpoint(finished):
    assert [row["status"] for row in finished.members] == ["finished"] * 12 + ["diverged"] * 6
    assert finished.ranking[-1]["diverged"] == 3 and finished.ranking[-1]["mean"] is None
    assert np.isfinite(weights(finished.path / finished.members[-1]["run"])).all()


def test_a_member_is_an_ordinary_run_and_the_winner_meets_fresh_episodes(finished, tmp_path):
    env, member = jaxcluster.make(SPEC["env"], rule="match", max_steps=2), finished.members[10]
    params, config = env.default_params.replace(scale=1.5), TINY_TRAINING | {"learning_rate": 0.03, "seed": 1}
    alone = train(env, config, params=params, out=tmp_path / "alone")
    np.testing.assert_allclose(weights(finished.path / member["run"]), weights(tmp_path / "alone"), atol=1e-4)
    history = train(env, config, params=params, out=finished.path / member["run"], resume=True).history
    for ours, theirs in zip(history, alone.history, strict=True):
        apart = {"steps_per_second": 0, "eval/default": 0}  # a member's curve is on the sweep's seed
        assert ours.keys() == theirs.keys() and ours | apart == pytest.approx(theirs | apart, abs=1e-3)
    assert history[-1]["eval/default"] == jaxcluster.evaluate(env, alone.policy, 8, 1000).returns.mean()

    agents = [load_policy(finished.path / run) for run in finished.winner["runs"]]
    first, fresh = (
        [jaxcluster.evaluate(env, one, 64, seed, params).returns for one in agents] for seed in (1000, 1001)
    )
    assert finished.winner["mean"] == pytest.approx(np.mean(first)) != pytest.approx(np.mean(fresh))
    assert finished.winner["fresh"]["mean"] == pytest.approx(np.mean(fresh))
    by_episode = np.std(np.mean(fresh, 0)) / 8
    assert finished.winner["fresh"]["high"] - finished.winner["fresh"]["low"] > 3.5 * by_episode


def test_comparing(finished):
    with pytest.warns(UserWarning, match="use at least 5"):
        comparison = finished.compare(2, 0)
    means = {entry["configuration"]: entry["mean"] for entry in finished.ranking}
    assert 0 < comparison["difference"]["low"] < comparison["difference"]["mean"] == pytest.approx(means[2] - means[0])
    for pair, message in [((0, 0), "different"), ((0, 6), "between 0 and 5"), ((0, 5), "no finished member")]:
        with pytest.raises(ValueError, match=message):
            finished.compare(*pair)


def test_one_compile_for_each_static_group_whatever_the_batch(finished, tmp_path, compiles):
    grid = {"learning_rate": [0.03], "scale": [1.0, 1.5], "width": [2, 3], "steps": [640, 100]}
    spec = {name: value for name, value in SPEC.items() if name not in grid} | {"grid": grid}
    result = sweep(spec | {"score": {"episodes": 64, "scale": 5, "goal": "min"}}, tmp_path, batch=5)
    assert compiles.count("chunk") == compiles.count("init") == 2
    for row in result.members:
        assert checkpoint.read(tmp_path / row["run"] / "checkpoint.npz")["update"] == -(-row["steps"] // 32)
        if (row["width"], row["steps"]) == (2, 640):
            same = finished.members[3 * int(2 * row["scale"]) + row["seed"]]
            np.testing.assert_allclose(weights(tmp_path / row["run"]), weights(finished.path / same["run"]), atol=1e-4)
            assert row["return"] == pytest.approx(same["return"] * 5 / row["scale"])
    assert result.winner["settings"]["steps"] == 100
    assert json.loads((tmp_path / "summary.json").read_text())["same_task"]


def test_resuming_redoes_only_what_is_unfinished(finished, tmp_path, monkeypatch):
    def die(row):
        if (row["member"], row["update"]) == (5, 7):  # so members 4 and 5 are a chunk ahead of 6 and 7
            raise KeyboardInterrupt

    monkeypatch.setattr(runner, "_SAVE_SECONDS", 0)
    monkeypatch.setattr(runner, "_SAVE_COST", 0)
    with pytest.raises(KeyboardInterrupt):
        sweep(SPEC, tmp_path, batch=4, callback=die)
    with open(tmp_path / "members" / "0006" / "metrics.jsonl", "a") as file:
        file.write('{"update": 7}\n{"upd')
    rows = []
    sweep(SPEC, tmp_path, batch=4, resume=True, callback=rows.append)
    firsts = {row["member"]: row["update"] for row in reversed(rows)}
    assert [firsts.get(member) for member in range(3, 9)] == [None, 8, 8, 7, 7, 1]
    for name in ("results.csv", "summary.json", "members/0005/checkpoint.npz", "members/0006/checkpoint.npz"):
        assert (tmp_path / name).read_bytes() == (finished.path / name).read_bytes(), name
    assert len((tmp_path / "members" / "0006" / "metrics.jsonl").read_text().splitlines()) == 20


def test_a_finished_sweep_resumes_without_work(finished, copy, compiles):
    elsewhere = SPEC | {"slurm": {"partition": "other"}}
    assert sweep(elsewhere, copy, resume=True, callback=pytest.fail).members == finished.members
    assert not compiles


def test_a_member_that_another_process_holds_is_waited_for(finished, copy):
    member = MemberFolder(copy / "members" / "0002")
    outcome = member.outcome.rename(copy / "aside")

    def finish_when_waited_for(done, status):
        if status.startswith("waiting"):
            outcome.rename(member.outcome)

    with member.locked():
        result = Sweep(load(SPEC), copy, True, batching.Resources()).run(Loggers(), finish_when_waited_for)
    assert result.members == finished.members and not outcome.exists()


def test_nothing_is_overwritten_unasked(copy):
    with pytest.raises(ValueError, match="already exists"):
        sweep(SPEC, copy)
    changed = SPEC | {"seeds": 4, "clip": 0.1, "grid": SPEC["grid"] | {"scale": [1.0]}}
    with pytest.raises(
        ValueError, match=r"clip was not set and is now 0.1; grid.scale was \[1.0, 1.5\] and is now.*seeds"
    ):
        sweep(changed, copy, resume=True)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("sweep.json", "{", "damaged"),
        ("sweep.json", '{"format": 2}', "has format 2"),
        ("sweep.json", '{"format": 1, "sweep": {}, "defaults": {}, "configurations": []}', "damaged"),
        ("members/0001/outcome.json", "[]", "delete it"),
    ],
)
def test_damage_is_named(copy, name, text, message):
    (copy / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        sweep(SPEC, copy, resume=True)


def test_damaged_scores_are_named_and_played_again(finished, copy):
    winner = copy / finished.winner["runs"][0]
    damaged = [copy / "members/0001/scores.npz", winner / "scores.npz", winner / "fresh_scores.npz"]
    whole, said = [checkpoint.read(path) for path in damaged], []
    damaged[0].unlink()
    for path in damaged[1:]:
        path.write_bytes(path.read_bytes()[:-50])
    again = Sweep(load(SPEC), copy, True, batching.Resources("all", None, 4))
    result = again.run(Loggers(), lambda done, status: said.append(status))
    assert [line.partition(" is damaged")[0] for line in said if "damaged" in line] == list(map(str, damaged))
    np.testing.assert_equal([checkpoint.read(path) for path in damaged], whole)
    assert (result.ranking, result.winner) == (finished.ranking, finished.winner)


def test_batches_keep_to_the_budget_even_if_the_estimate_is_low(tmp_path, monkeypatch):
    programs, compile_within_budget = [], runner.compile_within_budget
    monkeypatch.setattr(batching, "estimate_bytes", lambda task: 1)
    monkeypatch.setattr(
        runner, "compile_within_budget", lambda *a: programs.append(compile_within_budget(*a)) or programs[0]
    )
    sweep(TINY_SWEEP | {"seeds": 12}, tmp_path, memory=1e-4)
    assert 1 < programs[0].layout.size < 12 and programs[0].bytes <= 1e5
