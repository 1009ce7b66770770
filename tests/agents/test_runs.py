import json
import shutil

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxcluster
from jaxcluster.agents import TrainConfig, TrainingDiverged, checkpoint, load_policy, train
from jaxcluster.agents.runs import RunFolder
from jaxcluster.core import machine
from jaxcluster.wrappers import CustomReward
from tests.probes import Probe

ENV = Probe("match", max_steps=10)
CONFIG = TrainConfig(steps=1000, num_envs=8, rollout_length=4, minibatches=2, width=2)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "finished"
    return out, train(ENV, CONFIG, out=out)


@pytest.fixture
def run(finished, tmp_path):
    return RunFolder(shutil.copytree(finished[0], tmp_path / "copy"))


def log(folder):
    return [
        json.loads(line) | {"steps_per_second": None} for line in RunFolder(folder).metrics.read_text().splitlines()
    ]


def test_the_log_counts_what_was_done(finished):
    rows = log(finished[0])
    assert [row["steps"] for row in rows] == list(range(64, 1025, 64))
    assert rows[0]["episodes"] == 0 and rows[0]["return"] is None
    assert sum(row["episodes"] for row in rows) == 8 * (128 // 10)
    assert {row["length"] for row in rows} == {None, 10}
    assert rows[-1]["learning_rate"] == pytest.approx(CONFIG.learning_rate * CONFIG.final_fraction)


def test_the_loaded_agent_is_the_trained_one(finished):
    ours, theirs = (
        jaxcluster.evaluate(ENV, policy, 64).returns for policy in (load_policy(finished[0]), finished[1].policy)
    )
    np.testing.assert_array_equal(ours, theirs)


def test_a_run_that_dies_between_its_log_and_its_checkpoint_ends_the_same(finished, tmp_path):
    def die(row):
        if row["update"] == 10:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(ENV, CONFIG, out=tmp_path, callback=die)
    with open(tmp_path / "metrics.jsonl", "a") as file:
        file.write('{"update": 12, "ste')
    (tmp_path / ".checkpoint.npz.1.partial").write_text("half")
    train(ENV, CONFIG, out=tmp_path, resume=True)
    assert (tmp_path / "checkpoint.npz").read_bytes() == (finished[0] / "checkpoint.npz").read_bytes()
    assert log(tmp_path) == log(finished[0])
    assert {path.name for path in tmp_path.iterdir()} == {"checkpoint.npz", "config.json", "metrics.jsonl"}


def test_a_finished_run_resumes_without_work(run):
    before = run.checkpoint.read_bytes()
    assert len(train(ENV, CONFIG, out=run.path, resume=True, callback=pytest.fail).history) == 16
    assert run.checkpoint.read_bytes() == before


def test_a_run_stopped_while_compiling_starts_again_but_a_lost_checkpoint_is_an_error(run, finished):
    run.checkpoint.unlink()
    with pytest.raises(ValueError, match="no checkpoint"):
        train(ENV, CONFIG, out=run.path, resume=True)
    assert log(run.path) == log(finished[0])
    run.metrics.unlink()
    train(ENV, CONFIG, out=run.path, resume=True)
    assert run.checkpoint.read_bytes() == (finished[0] / "checkpoint.npz").read_bytes()


def test_a_batch_that_proves_too_large_when_compiled_leaves_the_folder_free(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "compiled_bytes", lambda compiled: 10**15)
    with pytest.raises(ValueError, match="GB of memory"):
        train(ENV, CONFIG, out=tmp_path)
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten_unasked(run):
    with pytest.raises(ValueError, match="already exists"):
        train(ENV, CONFIG, out=run.path)
    with pytest.raises(ValueError, match=r"config\.seed was 0 and is now 1"):
        train(ENV, CONFIG.replace(seed=1), out=run.path, resume=True)
    with run.locked(), pytest.raises(ValueError, match="another process"):
        train(ENV, CONFIG, out=run.path, resume=True)


def test_steps_are_counted_past_32_bits(run):
    config = CONFIG.replace(steps=(2**31 - 1) * CONFIG.batch_size)
    run.write_recipe(run.read_recipe() | {"config": run.read_recipe()["config"] | {"steps": config.steps}})
    checkpoint.save(run.checkpoint, checkpoint.read(run.checkpoint) | {"update": np.int32(2**31 - 100)})
    before, last = train(ENV, config, out=run.path, resume=True).history[-2:]
    assert 2**32 < before["steps"] < last["steps"] == config.steps
    assert before["learning_rate"] >= last["learning_rate"] > 0


def test_divergence_keeps_the_last_good_checkpoint(tmp_path):
    def poisoned(timestep):
        return jnp.where(timestep.terminated, jnp.nan, timestep.reward)

    with pytest.raises(TrainingDiverged, match="from step 64"):
        train(CustomReward(ENV, poisoned), CONFIG, out=tmp_path)
    kept = checkpoint.read(tmp_path / "checkpoint.npz")
    assert kept["update"] == 2 and all(np.isfinite(array).all() for array in kept.values())


def test_fine_tuning_starts_from_the_other_agent(finished):
    still = train(ENV, CONFIG.replace(steps=1, seed=5, learning_rate=0.0), init_from=finished[0]).policy
    for name, weights in finished[1].policy.weights.items():
        np.testing.assert_array_equal(still.weights[name], weights)
    with pytest.raises(ValueError, match=r"does not fit this run: actor_1\.bias holds float32\[8\]"):
        train(ENV, CONFIG.replace(width=3), init_from=finished[0])


@given(st.data())
def test_damage_is_noticed_or_harmless(finished, tmp_path_factory, data):
    path, whole = (
        tmp_path_factory.getbasetemp() / "damaged.npz",
        bytearray((finished[0] / "checkpoint.npz").read_bytes()),
    )
    where = data.draw(st.integers(0, len(whole) - 1))
    whole[where] ^= data.draw(st.integers(1, 255))
    path.write_bytes(whole[:where] if data.draw(st.booleans()) else whole)
    original = checkpoint.read(finished[0] / "checkpoint.npz")
    try:
        read = checkpoint.restore(checkpoint.read(path), original, "damaged")
    except ValueError as error:
        assert "damaged" in str(error)
    else:
        assert all(np.array_equal(read[name], original[name]) for name in original)


def test_a_pickle_is_never_loaded(run):
    np.savez(run.checkpoint, format=1, **{"weights.x": np.array([object()])})
    with pytest.raises(ValueError, match="damaged"):
        load_policy(run.path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "has format 2"),
        ({"network": None}, "'network' is missing"),
        ({"network": {"kind": "this:s", "options": {}}}, "never imports code"),
        ({"network": {"kind": "MlpNetwork", "options": {"depth": 3}}}, "damaged"),
    ],
)
def test_a_changed_configuration_is_refused(run, change, message):
    run.config.write_text(json.dumps(run.read_recipe() | change))
    with pytest.raises(ValueError, match=message):
        load_policy(run.path)


def test_an_agent_of_another_environment_is_refused(finished):
    with pytest.raises(ValueError, match="another kind of environment"):
        jaxcluster.evaluate(jaxcluster.make("Trust-v0"), load_policy(finished[0]), 1)


def test_a_batch_too_large_is_refused_before_a_folder_is_made(tmp_path):
    with pytest.raises(ValueError, match="GB of memory"):
        train(jaxcluster.make("Trust-v0", num_jobs=4096), {"num_envs": 2**24}, out=tmp_path / "big")
    assert not (tmp_path / "big").exists()


@pytest.mark.slow
@pytest.mark.optimized
def test_a_short_run_learns_to_schedule():
    env = jaxcluster.make("Trust-v0")
    result = train(env, {"steps": 800_000, "eval_presets": ""})
    assert jaxcluster.evaluate(env, result.policy, 1024).returns.mean() > 0.6  # `trust` has 0.57
    assert result.history[-1]["adversarial_dial"] > 0 and result.history[-1]["failure_dial"] > 0
