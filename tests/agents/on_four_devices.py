"""Run by test_devices.py, in a process of its own: the number of devices is fixed when JAX starts."""

import re
import sys
from pathlib import Path

import jax
import numpy as np
import optax
import pytest

import jaxcluster
from jaxcluster.agents import ClusterNetwork, RecurrentMlpNetwork, TrainConfig, load_policy, sweep, train
from jaxcluster.agents.defaults import default_network
from jaxcluster.agents.devices import Placement
from jaxcluster.agents.learner import Learner
from jaxcluster.agents.sweeps.program import Program
from jaxcluster.agents.training import run_training
from tests.agents.test_games import SELF_PLAY, Doors
from tests.probes import TINY_SWEEP, TINY_TRAINING, Plain, Probe


def flat(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def the_gradient_is_that_of_one_device(monkeypatch):
    """Adam would hide a wrong scale, so the optimizer here only adds the gradients up."""
    summing = optax.GradientTransformation(
        optax.tree.zeros_like,
        lambda gradient, total: (optax.tree.zeros_like(gradient), optax.tree.add(total, gradient)),
    )
    for module in ("ppo", "learner"):
        monkeypatch.setattr(f"jaxcluster.agents.{module}.optimizer", lambda config, weights: summing)
    trust = jaxcluster.make("Trust-v0", num_jobs=4, num_gpus=3, num_workers=2, max_steps=9)
    config = TrainConfig(num_envs=64, rollout_length=12, minibatches=8)
    for learner, settings in [
        (Learner(trust, ClusterNetwork(4)), config),
        (Learner(Probe("match", 5), RecurrentMlpNetwork((2,), width=4)), config.replace(shared_episodes=32)),
    ]:
        params, results = learner.env.default_params, []
        for count in (1, 4):
            placed = Placement(learner, settings, count)
            after, report = placed.chunk(placed.init(0, params, settings), params, settings, 1, 1)
            results.append((flat(after.optimizer), flat((report, after.value_scale))))
            assert report.episodes >= 64
        for one, four in zip(*results, strict=True):
            np.testing.assert_allclose(one, four, rtol=1e-4, atol=1e-5 * abs(results[0][0]).max())
        assert after.episodes.decision.addressable_shards[0].data.shape == (16,)


def no_step_has_a_collective(monkeypatch):
    """In the compiled program. The steps of these two ask whether any episode needs some work."""
    sizes = {"Fleet-v0": {"gpus": "2,2,2", "num_jobs": 6, "num_slots": 4}, "Queue-v0": {"num_jobs": 16, "window": 4}}
    for id, options in sizes.items():
        env, config = (
            jaxcluster.make(id, **options),
            TrainConfig(num_envs=16, rollout_length=7, minibatches=1, epochs=3),
        )
        placed, params = Placement(Learner(env, default_network(env, config)), config, 4), env.default_params
        state = placed.init.eval_shape(0, params, config)
        text = placed.chunk.lower(state, params, config, 1, 1).compile().as_text()
        bodies = dict(re.findall(r"(?ms)^(?:ENTRY )?%([\w.\-]+) [^\n]*\{\n(.*?)^\}", text))

        def within(name, bodies=bodies):
            called = set(re.findall(r"%([\w.\-]+)", bodies[name])) & bodies.keys()
            return bodies[name] + "".join(map(within, called))

        def loops_of(trips, text=text):
            return [within(name) for name in re.findall(rf'body=%([\w.\-]+).*known_trip_count":."n":"{trips}"', text)]

        collective = r" (?:all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter)[\w-]*\("
        rollout = max(loops_of(config.rollout_length), key=len)
        assert len(rollout) > len(text) / 5 and not re.search(collective, rollout)
        assert len(re.findall(collective, max(loops_of(config.epochs), key=lambda body: "all-reduce" in body))) == 1


def plain_train_takes_the_cores_that_divide_the_batch_and_keeps_them(monkeypatch):
    def used(config, **options):
        def stop(devices):
            sys.exit(len(devices))

        arguments = dict.fromkeys(("network", "params", "out", "resume", "init_from", "callback", "devices")) | options
        with pytest.raises(SystemExit) as stopped:
            run_training(Probe(), TINY_TRAINING | config, **arguments, starting=stop)
        return stopped.value.code

    assert [used({"num_envs": count}) for count in (8, 6, 10, 7)] == [4, 3, 2, 1]
    assert used({"minibatches": 16}) == 2  # each takes one of every four episodes
    assert used({}, devices=2, out=OUT / "two") == used({}, out=OUT / "two", resume=True) == 2


def a_checkpoint_moves_between_device_counts(monkeypatch):
    def stop_at(update):
        return lambda row: row["update"] == update and sys.exit()

    env = Plain(3)
    for devices, update in [(4, 5), (1, 10)]:
        with pytest.raises(SystemExit):
            train(env, TINY_TRAINING, out=OUT / "moved", resume=update > 5, devices=devices, callback=stop_at(update))
    moved = train(env, TINY_TRAINING, out=OUT / "moved", resume=True, devices=2)
    np.testing.assert_allclose(flat(moved.policy.weights), flat(train(env, TINY_TRAINING).policy.weights), atol=1e-4)
    with pytest.raises(ValueError, match="num_envs must be a multiple of 3, not 8"):
        train(Probe(), TINY_TRAINING, devices=3)
    env = Probe(rule="match")
    ours, theirs = (jaxcluster.evaluate(env, env.baselines["random"], 50, devices=n).returns for n in (3, 1))
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
    assert ours.std() > 0


def members_are_sharded(monkeypatch):
    seen, chunk = set(), Program.chunk

    def watched(self, state, *arguments):
        seen.add(tuple(shard.data.shape for shard in state.update.addressable_shards))
        return chunk(self, state, *arguments)

    monkeypatch.setattr(Program, "chunk", watched)
    results = [sweep(TINY_SWEEP | {"seeds": 7}, OUT / str(devices), devices=devices) for devices in ("all", 1)]
    assert seen == {((2,),) * 4, ((7,),)}
    ours, theirs = ([flat(load_policy(one.path / row["run"]).weights) for row in one.members] for one in results)
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def self_play_is_that_of_one_device(monkeypatch):
    settings = SELF_PLAY | {"steps": 256 * 8}
    one, four = (train(Doors(), settings, out=OUT / str(devices), devices=devices) for devices in (1, 4))
    np.testing.assert_allclose(flat(one.policy.weights), flat(four.policy.weights), atol=1e-4)
    assert one.history[-1]["adversary_return"] == pytest.approx(four.history[-1]["adversary_return"])


if __name__ == "__main__":
    OUT = Path(sys.argv[2])
    globals()[sys.argv[1]](pytest.MonkeyPatch())
