"""Everything hot lowers for a GPU and a TPU. That shows nothing about speed there."""

import jax
import numpy as np
import pytest

import jaxcluster
from jaxcluster.agents import EntityNetwork, TrainConfig, load_policy
from jaxcluster.agents.defaults import default_network
from jaxcluster.agents.learner import Learner

pytestmark = pytest.mark.platforms

every_id = pytest.mark.parametrize("id", jaxcluster.env_ids())


def lower(function, *arguments):
    """To one module, which has a branch for each platform wherever their lowerings differ."""
    text = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(*arguments).mlir_module()
    assert "stablehlo" in text
    for unwanted in (
        "f64>",
        "callback",
        "stablehlo.send",
        "stablehlo.recv",
        "infeed",
        "outfeed",
    ):
        assert unwanted not in text, unwanted


@every_id
def test_step(id):
    env = jaxcluster.wrappers.AutoReset(jaxcluster.make(id))
    params, keys = env.default_params, jax.random.split(jax.random.key(0), 8)
    states = jax.eval_shape(jax.vmap(env.reset, (0, None)), keys, params)[0]
    actions = jax.eval_shape(jax.vmap(env.action_space.sample), keys)
    lower(jax.vmap(env.step, (0, 0, 0, None)), keys, states, actions, params)


def test_a_solver_in_the_loop():
    env = jaxcluster.make("Fleet-v0")
    play = jax.vmap(
        lambda key, params: jaxcluster.rollout(env, env.baselines["max_min"], key, params).reward, (0, None)
    )
    lower(play, jax.random.split(jax.random.key(0), 8), env.default_params)


@every_id
@pytest.mark.parametrize("x64", [False, True])
def test_training_chunk(id, x64):
    """With x64 off JAX would hide a float64 by narrowing it, so the chunk must be free of them with x64 on too."""
    env, config, count = jaxcluster.make(id), TrainConfig(), np.int32(1)
    learner = Learner(env, default_network(env, config))
    with jax.enable_x64(x64):
        state = jax.eval_shape(learner.init, 0, env.default_params, config)
        if x64:
            after = jax.eval_shape(learner.chunk, state, env.default_params, config, count, count)
            assert all(leaf.dtype.itemsize <= 4 for leaf in jax.tree.leaves(after))
        else:
            lower(learner.chunk, state, env.default_params, config, count, count)


def test_an_agent_plays_with_whole_float32_products():
    env, agent = jaxcluster.make("Trust-v0"), load_policy("pretrained")
    text = jax.jit(lambda key: jaxcluster.rollout(env, agent, key, steps=1).action).lower(jax.random.key(0)).as_text()
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert products and all("HIGHEST" in line for line in products)


def test_a_chunk_moves_nothing_between_host_and_device():
    env, config = jaxcluster.make("SentinelTask1-v0"), TrainConfig(num_envs=4, rollout_length=32)
    learner = Learner(env, EntityNetwork(4))
    arguments = jax.device_put((jax.jit(learner.init)(0, env.default_params, config), env.default_params, config, 2, 2))
    chunk = jax.jit(learner.chunk).lower(*arguments).compile()
    with jax.transfer_guard("disallow"):
        state, report = jax.block_until_ready(chunk(*arguments))
    assert state.curriculum.episodes_seen == report.episodes >= 8
