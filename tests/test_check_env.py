"""`check_env` must fail for each fault that it claims to find."""

import jax
import jax.numpy as jnp
import pytest

from jaxcluster import spaces
from jaxcluster.testing import check_env
from jaxcluster.wrappers import AutoReset, CustomReward, EpisodeStatistics
from tests.probes import Probe, ProbeParams, doubled


def broken(change=lambda key, before, state, timestep: (state, timestep), **attributes):
    def step(self, key, state, action, params):
        return change(key, state, *Probe.step(self, key, state, action, params))

    return type("Broken", (Probe,), {"step": step, **attributes})("match", max_steps=3, cut=True)


class Unused(ProbeParams):
    forgotten: float = 0.5


def twice(key, before, state, timestep):
    return state, timestep.replace(
        reward=timestep.reward * jax.random.uniform(key, (), "f") * jax.random.uniform(key, (), "f")
    )


def impure(key, before, state, timestep):
    return state, timestep.replace(elapsed=jnp.float32(isinstance(key, jax.core.Tracer)))


FAULTS = {
    "after reset but": broken(lambda k, b, s, t: (s, t.replace(reward=jnp.asarray(0.0)))),
    "missing after reset": broken(lambda k, b, s, t: (s, t.replace(info={"extra": t.reward}))),
    "with x64 on": broken(lambda k, b, s, t: (s, t.replace(reward=t.reward.astype(float)))),
    "used twice": broken(twice),
    "not always finite": broken(lambda k, b, s, t: (s, t.replace(reward=t.reward * jnp.inf))),
    "outside observation_space": broken(observation_space=spaces.Box(0, 0.5, (2,))),
    "longer than max_steps": broken(lambda k, b, s, t: (s, t.replace(truncated=jnp.bool_(False)))),
    "truncates is False": broken(truncates=False),
    "flags are cleared": broken(lambda k, b, s, t: (s, t.replace(truncated=s["t"] == 2))),
    "reward is not 0": broken(lambda k, b, s, t: (s, t.replace(reward=t.reward + 1))),
    "observation changes": broken(lambda k, b, s, t: ({**s, "coin": ~s["coin"]}, t)),
    "without jit": broken(impure),
    "restart does not agree": broken(restart=lambda self, key, state, timestep, params: (state, timestep)),
    "forgotten changes nothing": broken(default_params=Unused()),
    "no baseline named": broken(baselines={}),
}


@pytest.mark.parametrize("message", FAULTS)
def test_each_fault_is_named(message):
    with pytest.raises(AssertionError, match=message):
        check_env(FAULTS[message])


def test_a_sound_environment_passes_bare_and_wrapped():
    check_env(broken())
    check_env(AutoReset(EpisodeStatistics(CustomReward(broken(), doubled))))
