import dataclasses
import json

import pytest

import jaxcluster
from jaxcluster.agents import TrainConfig, curves, load_policy, sweep, train
from jaxcluster.cli import progress
from tests.probes import TINY_SWEEP, TINY_TRAINING, Probe, ProbeParams, Scaled

FLAGS = "tests.probes:Scaled --rule match" + "".join(f" --{name} {value}" for name, value in TINY_TRAINING.items())


def rows(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def test_a_point_is_what_evaluate_gives_and_scoring_changes_no_weight(command, tmp_path):
    command(f"train {FLAGS} --out {tmp_path}/on --eval-presets calm harsh --eval-episodes 8")
    command(f"train {FLAGS} --out {tmp_path}/off --eval-presets --eval-episodes 0")
    assert (tmp_path / "on/checkpoint.npz").read_bytes() == (tmp_path / "off/checkpoint.npz").read_bytes()
    assert not any(name.startswith("eval/") for row in rows(tmp_path / "off") for name in row)
    env, log = Scaled("match"), rows(tmp_path / "on")
    assert sum("eval/harsh" in row for row in log) == 16 and "eval/default" not in log[-1]
    stored = json.loads((tmp_path / "on/baselines.json").read_text())["random"]["returns"]
    for preset in ("calm", "harsh"):
        for policy, logged in [
            (load_policy(tmp_path / "on"), log[-1][f"eval/{preset}"]),
            (env.baselines["random"], stored[preset]),
        ]:
            assert logged == jaxcluster.evaluate(env, policy, 8, 0, env.presets[preset]).returns.mean() > 0


def test_the_progress_line_has_the_latest_point_and_the_best_baseline(capsys):
    with progress.training_progress(10, lambda preset: ("script", 0.65)) as show:
        show({"steps": 1, "return": 0.9, "steps_per_second": 1})
        show({"steps": 2, "return": 0.9, "steps_per_second": 1, "eval/default": 0.6})
        show({"steps": 3, "return": 0.9, "steps_per_second": 1})
    first, *later = capsys.readouterr().err.splitlines()
    assert "in training 0.900" in first and all("on default 0.600 (script 0.650)" in line for line in later)


def test_an_unknown_preset_is_refused_before_any_work(command, tmp_path):
    assert "did you mean 'harsh'" in command(f"train {FLAGS} --out {tmp_path}/run --eval-presets hash", 2)[1]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("steps", "episodes"), [(1000, 8), (1_000_000, 32), (6_000_000, 256), (10**9, 256)])
def test_a_short_run_plays_fewer_episodes(steps, episodes):
    assert curves.episodes(jaxcluster.make("Trust-v0"), TrainConfig(steps=steps)) == episodes


def test_a_sweep_is_ranked_by_the_mean_of_several_presets(tmp_path):
    file = TINY_SWEEP | {"env": "tests.probes:Scaled", "rule": "constant", "eval_presets": ["harsh"]}
    (member,) = sweep(file | {"score": {"episodes": 4, "preset": ["calm", "harsh"]}}, tmp_path / "a").members
    assert (member["return/calm"], member["return/harsh"], member["return"]) == (1, 6, 3.5)
    assert rows(tmp_path / "a/members/0000")[-1]["eval/harsh"] == 6
    with pytest.raises(ValueError, match="did you mean 'harsh'"):
        sweep(file | {"score": {"preset": ["calm", "hash"]}}, tmp_path / "b")


def test_an_environment_without_a_hash_or_defaults_still_trains():
    @dataclasses.dataclass(frozen=True)
    class Bare(Probe):
        sizes: list = dataclasses.field(default_factory=list)
        default_params = jaxcluster.Environment.default_params

        def metrics(self, state):
            return {"unfinished_jobs": 2 * state["t"]}

    last = train(Bare(), TINY_TRAINING | {"eval_presets": ["default", "own"]}, params=ProbeParams(scale=5)).history[-1]
    assert (last["eval/default"], last["eval/own"], last["unfinished_jobs/own"]) == (5, 5, 2)
