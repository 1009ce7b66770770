"""Tiny environments whose values are known, and other things that a user might bring."""

import dataclasses
import json
import os
import signal

import flax.linen as nn
import jax
import jax.numpy as jnp

import jaxcluster
from jaxcluster import spaces
from jaxcluster.agents import ClusterDistribution

TINY_TRAINING = {"steps": 640, "num_envs": 8, "rollout_length": 4, "minibatches": 2, "width": 2}
TINY_SWEEP = {"env": "tests.probes:Probe", "rule": "match", "max_steps": 2, **TINY_TRAINING, "score": {"episodes": 64}}


class ProbeParams(jaxcluster.Params):
    scale: float = jaxcluster.param(1.0, "multiplies the reward")


@dataclasses.dataclass(frozen=True)
class Probe(jaxcluster.Environment):
    """Shows a coin, tossed at reset, and whether the first step is over. `rule` says what is paid."""

    rule: str = "constant"
    max_steps: int = 1
    cut: bool = False  # the end is a time limit
    elapsed: float = 1.0

    observation_space = spaces.Box(0, 1, (2,))
    action_space = spaces.Discrete(2)
    default_params = ProbeParams()

    def _observe(self, state):
        started = (state["t"] > 0) & (not self.cut)
        return jnp.array([state["coin"], started], jnp.float32)

    def reset(self, key, params):
        state = {"t": jnp.int32(0), "coin": jax.random.bernoulli(key, jnp.float32(0.5))}
        return state, jaxcluster.TimeStep(self._observe(state))

    def step(self, key, state, action, params):
        live = state["t"] < self.max_steps
        state = {**state, "t": state["t"] + live}
        over = state["t"] == self.max_steps
        paid = {
            "constant": True,
            "coin": state["coin"],
            "last": over,
            "action": action == 1,
            "match": action == state["coin"],
        }
        reward = jnp.where(live & paid[self.rule], params.scale, 0)
        ends = {"terminated": over & (not self.cut), "truncated": over & self.cut}
        return state, jaxcluster.TimeStep(self._observe(state), reward, elapsed=jnp.float32(self.elapsed), **ends)


@dataclasses.dataclass(frozen=True)
class Wide(Probe):
    """Its observation, and so the first layer of its network, grows with `size`."""

    size: int = 2

    @property
    def observation_space(self):
        return spaces.Box(0, 1, (self.size,))

    def _observe(self, state):
        return jnp.resize(super()._observe(state), self.size)


@dataclasses.dataclass(frozen=True)
class Scaled(Probe):
    presets = {name: ProbeParams(scale=scale) for name, scale in [("calm", 0.5), ("default", 1), ("harsh", 3)]}


@dataclasses.dataclass(frozen=True)
class Recall(Probe):
    """Shows the coin at first, and pays for naming it in the last step."""

    rule: str = "match"
    max_steps: int = 3

    def _observe(self, state):
        return jnp.array([state["coin"] & (state["t"] == 0), state["t"] > 0], jnp.float32)

    def step(self, key, state, action, params):
        state, timestep = super().step(key, state, action, params)
        return state, timestep.replace(reward=timestep.reward * timestep.done)


class Plain(jaxcluster.wrappers.Wrapper):
    """Not a dataclass, has an option with no default, and keeps a random key in its state."""

    def __init__(self, length):
        super().__init__(Probe("constant", max_steps=length))

    def reset(self, key, params):
        state, timestep = self.env.reset(key, params)
        return state | {"key": jax.random.clone(key)}, timestep


def small():
    return jaxcluster.make("Trust-v0", num_gpus=2)


class Idle(jaxcluster.Policy):
    def act(self, key, memory, observation):
        return memory, jnp.array([4, 0, 0, 0], jnp.int32)


class LinearNetwork(nn.Module):
    @nn.compact
    def __call__(self, observation):
        seen = observation.entities()
        gpus, workers = nn.Dense(1)(seen.gpus.T)[:, 0], nn.Dense(1)(seen.workers.T)[:, 0]
        tick, value = nn.Dense(2)(seen.cluster)
        return ClusterDistribution(seen, nn.Dense(4)(seen.jobs.T).T, tick, lambda kind, job: (gpus, workers)), value


def doubled(timestep):
    return 2 * timestep.reward + 1


def keep_row(row):
    """A logger, for other processes too."""
    with open(os.environ["ROWS_FILE"], "a") as file:
        file.write(json.dumps(row | {"pid": os.getpid()}) + "\n")


def preempt_once(row):
    """Sends this process what Slurm sends a job that it preempts."""
    first = not os.path.exists(os.environ["ROWS_FILE"])
    keep_row(row)
    if first:
        os.kill(os.getpid(), signal.SIGUSR2)


def broken_logger(row):
    raise RuntimeError("the logger is broken")
