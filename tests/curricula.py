"""A tiny environment with dials, and curricula that a user might bring."""

import dataclasses

import jax
import jax.numpy as jnp

import jaxcluster
from jaxcluster import Dial, Level, spaces


class StakesParams(jaxcluster.Params):
    prize: float = jaxcluster.param(1.0, "what the action 1 earns beyond the action 0")
    luck: float = jaxcluster.param(1.0, "the most that chance adds to a step's reward")
    steps: int = jaxcluster.param(3, "the length of an episode")
    loud: bool = jaxcluster.param(False, "changes nothing")


class Always(jaxcluster.Policy, jaxcluster.Params):
    action: int = jaxcluster.param(0)

    def act(self, key, memory, observation):
        return memory, jnp.asarray(self.action)


class Cheat(Always):
    privileged = True


@dataclasses.dataclass(frozen=True)
class Stakes(jaxcluster.Environment):
    """Each step pays some luck, and the prize for the action 1. So does the start, in the first step."""

    max_steps = 6
    truncates = False
    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)
    default_params = StakesParams()
    presets = {
        "calm": StakesParams(prize=0.0, luck=0.0, steps=1),
        "default": default_params,
        "harsh": StakesParams(prize=4.0, luck=2.0, steps=6, loud=True),
    }
    dials = (Dial("prize", "prize"), Dial("luck", ["luck", "steps", "loud"]))
    baselines = {"never": Always(action=0), "always": Always(action=1), "cheat": Cheat(action=1)}

    def reset(self, key, params):
        state = {"t": jnp.int32(0), "gift": params.luck * jax.random.uniform(key, dtype=jnp.float32)}
        return state, jaxcluster.TimeStep(jnp.ones(1, jnp.float32))

    def step(self, key, state, action, params):
        live = state["t"] < params.steps
        reward = state["gift"] + params.luck * jax.random.uniform(key, dtype=jnp.float32) + params.prize * action
        state = {"t": state["t"] + live, "gift": jnp.float32(0)}
        done = state["t"] >= params.steps
        return state, jaxcluster.TimeStep(jnp.ones(1, jnp.float32), jnp.where(live, reward, 0), done)

    def metrics(self, state):
        return {"last_step": state["t"]}


@dataclasses.dataclass(frozen=True)
class Ramp(jaxcluster.Curriculum):
    """Turns both dials up with the episodes that have finished."""

    episodes: int = 200

    def init(self, key, params):
        return {"seen": 0}

    def draw(self, key, state, params):
        return Level(dials=jnp.full(2, 2 * state["seen"] / self.episodes), seed=jax.random.bits(key, dtype=jnp.uint32))

    def update(self, key, state, outcomes, params):
        return {"seen": state["seen"] + outcomes.finished.sum(dtype=jnp.int32)}

    def report(self, state):
        return {"seen": state["seen"]}


def slow_ramp(env):
    return Ramp(episodes=10_000)
