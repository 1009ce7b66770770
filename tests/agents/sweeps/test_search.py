import json

import numpy as np
import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxcluster.agents import sweep
from jaxcluster.agents.sweeps import search, spec
from jaxcluster.agents.sweeps.optuna_search import OptunaSearch
from jaxcluster.agents.sweeps.program import Program
from jaxcluster.agents.sweeps.tasks import Builder
from tests.probes import TINY_SWEEP


def drawn(random, **more):
    wanted = spec.load({"samples": 2000, "random": random, **more})
    configurations = search.expand(wanted, search.check_axes(Builder(wanted, {})).whole)
    return {name: np.array([one[name] for one in configurations]) for name in configurations[0]}


def test_a_member_has_its_environments_defaults_unless_others_were_stored():
    builder = Builder(spec.load({"clip": 0.1, "grid": {"env": ["Trust-v0", "Fleet-v0"]}}), {"Trust-v0": {"epochs": 3}})
    trust, fleet = (builder.task({"env": id}).config for id in ("Trust-v0", "Fleet-v0"))
    assert (trust.epochs, fleet.epochs, fleet.clip) == (3, 1, pytest.approx(0.1))
    assert fleet.steps == builder.defaults["Fleet-v0"]["steps"] != trust.steps


def test_each_distribution():
    values = drawn(
        {
            "learning_rate": {"log_uniform": [1e-5, 1e-1]},
            "verify_cost": {"uniform": [0, 1]},
            "num_gpus": {"uniform": [2, 5]},
            "preset": {"choice": ["calm", "harsh"]},
        }
    )
    assert np.quantile(np.log10(values["learning_rate"]), [0, 0.25, 0.5, 1]) == pytest.approx(
        [-5, -4, -3, -1], abs=0.15
    )
    assert np.quantile(values["verify_cost"], [0, 0.25, 0.5, 1]) == pytest.approx([0, 0.25, 0.5, 1], abs=0.04)
    assert np.bincount(values["num_gpus"]) == pytest.approx([0, 0, 500, 500, 500, 500], abs=60)
    assert (values["preset"] == "calm").mean() == pytest.approx(0.5, abs=0.04)


def test_draws_follow_the_seed_and_repeat_at_each_point_of_the_grid():
    random = {"clip": {"uniform": [0.1, 0.3]}}
    first, second = drawn(random, grid={"width": [4, 8]})["clip"].reshape(2, -1)
    assert (first == second).all() and (first == drawn(random)["clip"]).all()
    assert (first != drawn(random, search_seed=1)["clip"]).any()


@given(st.floats(1e-9, 1e9), st.floats(1e-6, 1e3), st.floats(0, 1, exclude_max=True), st.booleans())
def test_a_draw_is_in_range_and_hardly_rounded(low, gap, uniform, log):
    high = low * (1 + gap)
    value = search._draw({"log_uniform" if log else "uniform": [low, high]}, uniform, False)
    place = np.log(value / low) / np.log(high / low) if log else (value - low) / (high - low)
    assert low <= value <= high and place == pytest.approx(uniform, abs=2e-3)


def test_optuna_closes_in_and_learns_from_divergence():
    wanted = spec.load({"search": "optuna", "samples": 60, "random": {"clip": {"uniform": [0, 1]}}})
    searcher, tried = OptunaSearch(Builder(wanted, {}), (), None, ""), []
    while more := searcher.next_round(tried, [None if one["clip"] > 0.5 else one["clip"] for one in tried]):
        tried += more
    late = np.array([one["clip"] for one in tried[36:]])
    assert len(tried) == 60 and (abs(late - 0.45) < 0.2).mean() > 0.6


def test_optuna_replaces_values_that_do_not_go_together():
    random = {"num_envs": {"choice": [8, 6]}, "minibatches": {"choice": [2, 16]}}
    wanted = spec.load({"search": "optuna", "samples": 24, "round_size": 24, "rollout_length": 4, "random": random})
    with pytest.warns(UserWarning, match="was replaced.*must divide"):
        drawn = OptunaSearch(Builder(wanted, {}), (), None, "").next_round([], [])
    assert len(drawn) == 24 and {tuple(one.values()) for one in drawn} == {(8, 2), (8, 16), (6, 2)}


def test_optuna_rounds_share_a_compile_and_a_stopped_search_catches_its_study_up(tmp_path, compiles, monkeypatch):
    def die(row):
        if row["configuration"] == 4:
            raise KeyboardInterrupt

    random = {"learning_rate": {"log_uniform": [1e-4, 1e-1]}, "curriculum": {"choice": ["fixed"]}}
    wanted = TINY_SWEEP | {"seeds": 2, "search": "optuna", "samples": 7, "round_size": 3, "random": random}
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0))
    with pytest.raises(KeyboardInterrupt):
        sweep(wanted, tmp_path, callback=die, study=study)
    assert compiles.count("chunk") == 1
    asked = json.loads((tmp_path / "sweep.json").read_text())["configurations"]

    widths, chunk = set(), Program.chunk
    monkeypatch.setattr(Program, "chunk", lambda self, *a: widths.add(self.layout.size) or chunk(self, *a))
    for one in (study, optuna.create_study(direction="maximize")):
        ranking = sorted(
            sweep(wanted, tmp_path, resume=True, study=one).ranking, key=lambda entry: entry["configuration"]
        )
        assert [(trial.params, trial.value) for trial in one.trials] == [(e["settings"], e["mean"]) for e in ranking]
    assert widths == {6} and len(ranking) == 7 and [entry["settings"] for entry in ranking[:6]] == asked
    with pytest.raises(ValueError, match="'maximize'"):
        sweep(wanted, tmp_path, resume=True, study=optuna.create_study())
