"""The agents that ship still fit their environments, and stand to the best baselines as the README says."""

from pathlib import Path

import jax
import pytest

import jaxcluster
from jaxcluster import spaces
from jaxcluster.agents import load_policy
from jaxcluster.core.lineup import lineup
from jaxcluster.wrappers import AutoReset, EightNumbers, Wrapper
from tests.probes import Probe, Wide

README = (Path(__file__).parents[2] / "README.md").read_text()

# Options, episodes, the best baseline, the measure, and the least gain over the baseline as a share of its score.
CASES = {
    "Trust-v0": ({}, 256, "detective", "return", 0.05),
    "Trust-v1": ({"adversary": "pretrained"}, 256, "trust", "return", 0.1),
    "SentinelTask3-v0": ({}, 16, "trust", "return", 0.5),
    "Fleet-v0": ({"num_jobs": 24, "num_slots": 12, "gpus": "2,2,2"}, 32, "shortest_remaining", "average_jct", 0.02),
    "Queue-v0": ({"num_jobs": 192, "busy_start": True, "cooldown_jobs": 64}, 64, "reserve", "wait", 0.1),
    "Dag-v0": ({"num_jobs": 6, "num_executors": 10}, 32, "least_work", "average_jct", 0.03),
    "Placement-v0": ({}, 16, "fgd", "return", 0.003),
    "Autotune-v0": ({}, 64, "threshold", "return", 0.07),
}


@pytest.mark.parametrize("id", CASES)
def test_it_beats_the_best_baseline(id):
    options, episodes, baseline, measure, least = CASES[id]
    assert any(line.startswith(f"| [`{id}`]") and f"`{baseline}`" in line for line in README.splitlines())
    env = jaxcluster.make(id, **options)
    policies = {"ours": load_policy("pretrained"), "theirs": env.baselines[baseline]}
    policies = policies if policies["theirs"].privileged else lineup(policies)
    ours, theirs = (jaxcluster.evaluate(env, policy, episodes, 7).columns() for policy in policies.values())
    gain = (ours[measure] - theirs[measure]) * (1 if measure == "return" else -1)
    assert gain.mean() > least * theirs[measure].mean()
    assert not any(ours.get("unfinished_jobs", []))


def test_every_id_has_one():
    for env in map(jaxcluster.make, jaxcluster.env_ids()):
        played = jax.eval_shape(
            lambda key, env=env: jaxcluster.rollout(env, load_policy("pretrained"), key), jax.random.key(0)
        )
        assert played.reward.shape == (env.max_steps,)


def test_the_commands_know_it_by_name(command):
    assert "did you mean 'pretrained'" in command("evaluate --policy pretraned", code=2)[1]
    assert "built-in environments" in command(f"evaluate {Probe.__module__}:Probe --policy pretrained", code=2)[1]


class TenActions(Wrapper):
    action_space = spaces.Discrete(10)


def test_only_the_encoders_eight_numbers_get_autotunes_agent(command):
    pretrained, encoded = load_policy("pretrained"), EightNumbers(jaxcluster.make("Trust-v0"))
    with pytest.raises(ValueError, match="are not those of Autotune-v0"):
        jaxcluster.evaluate(TenActions(Wide(size=8)), pretrained, 2)
    assert "not those of Autotune-v0" in command("evaluate tests.probes:Wide --size 8 --policy pretrained", 2)[1]
    with pytest.raises(ValueError, match=r"actions of Autotune-v0, Discrete.0..9, .*, and this environment takes"):
        jaxcluster.evaluate(encoded, pretrained, 2)
    for env in (TenActions(encoded), AutoReset(Wrapper(jaxcluster.make("Autotune-v0")))):
        pretrained._require_suited(env)
