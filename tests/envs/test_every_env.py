import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcluster
from jaxcluster.core.lineup import lineup
from jaxcluster.testing import check_env

every_id = pytest.mark.parametrize("id", jaxcluster.env_ids())
SHORTER = {"Fleet-v0": {"gpus": "2,2,2", "num_jobs": 12, "num_slots": 5, "max_steps": 128}}
SHORTER["Queue-v0"] = {"gpus": 16, "num_jobs": 24, "window": 4}
SHORTER["Dag-v0"] = {"num_executors": 5, "num_jobs": 3, "initial_jobs": 1, "num_slots": 2}
SHORTER["Autotune-v0"] = {"max_steps": 100, "show_settings": True}
SHORTER["Health-v0"] = {"num_nodes": 12, "gangs": "4,3,2", "max_steps": 200}
SHORTER["Placement-v0"] = {"num_nodes": 5}
HEURISTIC = {"Fleet-v0": "fifo_aware", "Queue-v0": "easy", "Dag-v0": "fair", "Autotune-v0": "threshold"}
HEURISTIC["Health-v0"] = "diagnose"
HEURISTIC["Placement-v0"] = "fgd"
DRAWN = {"Fleet-v0": lambda state: state.seed, "Queue-v0": lambda state: state.jobs.duration}
DRAWN["Dag-v0"] = lambda state: state.cluster.rules.seed
DRAWN["Placement-v0"] = lambda state: state.arrivals.seed
DRAWN["Health-v0"] = lambda state: state.stealth[0]
DRAWN["Autotune-v0"] = lambda state: state.start


@every_id
def test_contract(id):
    check_env(jaxcluster.make(id, **SHORTER.get(id, {})))


@every_id
@pytest.mark.optimized  # unoptimised, two copies of a step can round a tie differently
def test_auto_reset_gives_new_episodes_and_keeps_the_last_observation(id):
    bare = jaxcluster.make(id, **SHORTER.get(id, {}))
    env, params = jaxcluster.wrappers.AutoReset(bare), bare.default_params

    def step(state, key):
        action = env.action_space.sample(jax.random.fold_in(key, 1))
        after, timestep = env.step(key, state, action, params)
        jobs = DRAWN[id](after) if id in DRAWN else after.demands.word
        return after, (timestep, bare.step(key, state, action, params)[1], after.t, jobs)

    keys = jax.random.split(jax.random.key(0), 3 * env.max_steps)
    ours, theirs, t, demands = jax.jit(lambda: jax.lax.scan(step, env.reset(keys[0], params)[0], keys)[1])()
    same = ours.info["final_observation"], ours.reward, ours.terminated
    jax.tree.map(np.testing.assert_array_equal, same, (theirs.observation, theirs.reward, theirs.terminated))
    np.testing.assert_array_equal(t == 0, ours.done)
    assert len(np.unique(demands, axis=0)) == ours.done.sum() + 1 >= 4


def golden_figures(id):
    """Counts and sums over a few episodes. They rest on our own hash alone, so no JAX version moves them."""
    env = jaxcluster.make(id)
    keys = jnp.array([[0, seed] for seed in range(4)], jnp.uint32)
    figures = {}
    names = "random", HEURISTIC.get(id, "trust")
    play = jax.jit(jax.vmap(lambda policy, key: jaxcluster.rollout(env, policy, key), (None, 0)))
    for name, policy in lineup({name: env.baselines[name] for name in names}).items():
        played = jax.device_get(play(policy, keys))
        weights = np.arange(1, env.max_steps + 1)[:, None]
        effects = [played.info[name] + 1 for name in ("ran_on", "started") if name in played.info]
        actions = np.reshape([*effects, played.action][0], (len(keys), env.max_steps, -1))
        figures[name] = {
            "lengths": ((played.terminated | played.truncated).argmax(1) + 1).tolist(),
            "actions": (actions * weights).sum((1, 2)).tolist(),
            "returns": [round(value, 5) for value in played.reward.sum(1).tolist()],
        }
    return figures


@every_id
def test_dynamics_have_not_changed(id):
    """If this fails, the change needs a new id, and this one keeps its rules."""
    expected, ours = json.loads(Path(__file__).with_name("golden.json").read_text())[id], golden_figures(id)
    for name, figures in expected.items():
        for figure, values in figures.items():
            assert ours[name][figure] == pytest.approx(values, rel=1e-4 * (figure == "returns"), abs=2e-3), (
                name,
                figure,
            )
