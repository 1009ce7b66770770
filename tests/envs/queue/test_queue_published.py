"""RLScheduler's table for lublin_256.swf, and the same policies when they rank afresh."""

import json

import jax.numpy as jnp
import pytest

import jaxcluster

pytestmark = pytest.mark.reference


class Windows(jaxcluster.wrappers.Wrapper):
    def __init__(self, env, starts):
        super().__init__(env)
        self.starts = starts

    def evaluation_params(self, params, episode):
        """With no faults, restart_cost is free to say whose turn it is."""
        return params.replace(first_job=jnp.array(self.starts)[episode % 10], restart_cost=episode // 10)


class OneOf(jaxcluster.Policy):
    """The baseline of the episode's turn, so that a row of the table is one compilation."""

    privileged = True

    def __init__(self, policies):
        self.policies = policies

    def act(self, key, memory, state):
        picks = [policy.act(key, (), state)[1] for policy in self.policies]
        turn = state.checkpoints.restart_cost
        return memory, picks[0].replace(row=jnp.stack([pick.row for pick in picks])[turn])


@pytest.mark.parametrize("discipline", ["commit", "rerank"])
def test_bounded_slowdown(discipline, reference_data):
    folder = reference_data / "data/traces/swf"
    table = json.loads((folder / "bounded_slowdown.json").read_text())
    env = jaxcluster.make("Queue-v0", trace=folder / table["file"], num_jobs=1024, discipline=discipline)
    policy = OneOf([env.baselines[name.lower()] for name in table[discipline]])
    result = jaxcluster.evaluate(Windows(env, table["window_starts"]), policy, episodes=30)
    ours = result.metrics["bounded_slowdown"].astype(float).reshape(3, 10)
    for (name, expected), windows in zip(table[discipline].items(), ours, strict=True):
        assert round(windows.mean(), 2) == expected["mean"], name
        assert windows == pytest.approx(expected["per_window"], rel=1e-5), name
    assert -result.returns == pytest.approx(ours.ravel(), rel=1e-4)
