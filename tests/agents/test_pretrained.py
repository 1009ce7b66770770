"""The agents that ship still fit their environments, and still beat what they were shown to beat."""

import jax
import pytest

import jaxcluster
from jaxcluster.agents import load_policy
from jaxcluster.core.lineup import lineup
from tests.probes import Probe

# Options, episodes and a baseline.
CASES = {
    "Trust-v0": ({}, 256, "detective"),
    "SentinelTask3-v0": ({}, 16, "trust"),
    "Fleet-v0": ({"num_jobs": 24, "num_slots": 12, "gpus": "2,2,2"}, 8, "fifo_aware"),
    "Queue-v0": ({"num_jobs": 64, "gpus": 32}, 32, "fcfs"),
    "Dag-v0": ({"num_jobs": 6, "num_executors": 10}, 8, "fair"),
    "Autotune-v0": ({}, 64, "static"),
}


@pytest.mark.parametrize("id", CASES)
def test_it_beats_a_baseline(id):
    options, episodes, baseline = CASES[id]
    env = jaxcluster.make(id, **options)
    policies = {"ours": load_policy("pretrained"), "theirs": env.baselines[baseline]}
    policies = policies if policies["theirs"].privileged else lineup(policies)
    ours, theirs = (jaxcluster.evaluate(env, policy, episodes, 7).returns.mean() for policy in policies.values())
    assert ours > theirs


def test_every_id_has_one():
    for env in map(jaxcluster.make, jaxcluster.env_ids()):
        played = jax.eval_shape(
            lambda key, env=env: jaxcluster.rollout(env, load_policy("pretrained"), key), jax.random.key(0)
        )
        assert played.reward.shape == (env.max_steps,)


def test_the_commands_know_it_by_name(command):
    assert "did you mean 'pretrained'" in command("evaluate --policy pretraned", code=2)[1]
    assert "built-in environments" in command(f"evaluate {Probe.__module__}:Probe --policy pretrained", code=2)[1]
