"""Run by test_devices.py, in a process of its own: the number of devices is fixed when JAX starts."""

import math
import re
import sys
from pathlib import Path

import jax
import numpy as np
import optax
import pytest

import jaxcluster
from jaxcluster.agents import EntityNetwork, TrainConfig, load_policy, ppo, sweep, train
from jaxcluster.agents.devices import Placement
from jaxcluster.agents.learner import Learner
from jaxcluster.agents.sweeps.program import Program
from tests.probes import TINY_SWEEP, TINY_TRAINING, Plain, Probe


def flat(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def the_gradient_is_that_of_one_device(monkeypatch):
    """Adam would hide a wrong scale, so the optimizer here only adds the gradients up."""
    summing = optax.GradientTransformation(
        optax.tree.zeros_like,
        lambda gradient, total: (optax.tree.zeros_like(gradient), optax.tree.add(total, gradient)),
    )
    monkeypatch.setattr(ppo, "optimizer", lambda config: summing)
    env = jaxcluster.make("Trust-v0", num_jobs=4, num_gpus=3, num_workers=2, max_steps=9)
    config, learner = TrainConfig(num_envs=64, rollout_length=12, minibatches=8), Learner(env, EntityNetwork(4))
    state, gradients = jax.jit(learner.init)(0, env.default_params, config), []
    for count in (1, 4):
        placed = Placement(count, config)
        arguments = jax.device_put(state, placed.state), env.default_params, config, 1, 1
        compiled = jax.jit(learner.chunk, out_shardings=(placed.state, placed.whole)).lower(*arguments).compile()
        after, report = compiled(*arguments)
        gradients.append(flat(after.optimizer))
        assert report.totals.finished >= 64
    np.testing.assert_allclose(*gradients, atol=1e-5 * abs(gradients[0]).max())
    assert after.episodes.decision.addressable_shards[0].data.shape == (16,)
    text = compiled.as_text()
    moved = re.findall(r"= \(?\w+\[([\d,]*)\]\S* (?:.* )?(?:all-gather|all-to-all|collective-permute)\(", text)
    assert "all-reduce" in text and all(math.prod(map(int, shape.split(","))) <= 4 * 64 * 12 for shape in moved), moved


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


if __name__ == "__main__":
    OUT = Path(sys.argv[2])
    globals()[sys.argv[1]](pytest.MonkeyPatch())
