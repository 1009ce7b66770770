"""An environment of your own, with its own baseline, curriculum dial, network and picture.

Run this file, or from its folder use the environment in any command:

    jaxcluster train own_environment:Balance --out runs/balance
    jaxcluster evaluate own_environment:Balance --policy shortest --policy runs/balance
    jaxcluster tune own_environment:Balance --policy shortest
    jaxcluster render own_environment:Balance --policy shortest --policy runs/balance --out balance.png
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct

import jaxcluster
from jaxcluster import TimeStep, spaces
from jaxcluster.agents import Categorical, Distribution, TrainConfig
from jaxcluster.viz import Picture, Step


class BalanceParams(jaxcluster.Params):
    stall_probability: float = jaxcluster.param(0.2, "a server does nothing, per step", low=0, high=1)


class Observation(struct.PyTreeNode):
    queues: Any  # int32[servers], the requests at each
    speeds: Any  # float32[servers], the chance that each finishes a request in a step without a stall


class State(struct.PyTreeNode):
    step: jax.Array
    servers: Observation


class Shortest(jaxcluster.Policy[Observation, jax.Array], jaxcluster.Params):
    """Joins the shortest queue."""

    speed_weight: float = jaxcluster.param(0.0, "requests that a unit of speed makes up for", low=0)

    def act(self, key: jax.Array, memory: Any, observation: Observation) -> tuple[Any, jax.Array]:
        return memory, jnp.argmin(observation.queues - self.speed_weight * observation.speeds).astype(jnp.int32)


@dataclasses.dataclass(frozen=True)
class Balance(jaxcluster.Environment[State, Observation, jax.Array, BalanceParams]):
    """Each step sends one request to one server, and costs the number of requests in the system."""

    num_servers: int = jaxcluster.option(4, "servers, each with a speed of its own", high=64)
    max_steps: int = jaxcluster.option(20, "requests in an episode", high=10_000)

    default_params = BalanceParams()
    presets: ClassVar = {
        "calm": BalanceParams(stall_probability=0),
        "default": default_params,
        "harsh": BalanceParams(stall_probability=0.5),
    }
    dials = (jaxcluster.Dial("stalls", ("stall_probability",)),)
    training_defaults: ClassVar = {"steps": 200_000, "num_envs": 64, "width": 8, "learning_rate": 0.02}

    @property
    def observation_space(self) -> spaces.Space:
        queues = spaces.Box(0, self.max_steps, [self.num_servers], jnp.int32)
        return spaces.Tree(Observation(queues, speeds=spaces.Box(0, 1, [self.num_servers])))

    @property
    def action_space(self) -> spaces.Space:
        return spaces.Discrete(self.num_servers)

    @property
    def baselines(self) -> Mapping[str, jaxcluster.Policy]:
        return {**super().baselines, "shortest": Shortest()}

    def reset(self, key: jax.Array, params: BalanceParams) -> tuple[State, TimeStep]:
        speeds = jax.random.uniform(key, [self.num_servers], jnp.float32)
        servers = Observation(jnp.zeros(self.num_servers, jnp.int32), speeds)
        return State(jnp.int32(0), servers), TimeStep(servers)

    def step(self, key: jax.Array, state: State, action: jax.Array, params: BalanceParams) -> tuple[State, TimeStep]:
        live = state.step < self.max_steps  # a finished episode stays as it is, with reward 0
        arrived = jnp.arange(self.num_servers) == jnp.clip(action, 0, self.num_servers - 1)
        finished = jax.random.bernoulli(key, state.servers.speeds * (1 - params.stall_probability))
        queues = jnp.where(live, jnp.maximum(state.servers.queues + arrived - finished, 0), state.servers.queues)
        state = State(state.step + live, state.servers.replace(queues=queues))
        reward = jnp.where(live, -queues.sum(dtype=jnp.float32), 0)
        return state, TimeStep(state.servers, reward, truncated=state.step == self.max_steps)

    def metrics(self, state: State) -> dict[str, jax.Array]:
        return {"backlog": state.servers.queues.sum(dtype=jnp.int32)}


class EachServer(nn.Module):
    """Scores every server with the same weights, so that an agent runs with any number of them."""

    width: int

    @nn.compact
    def __call__(self, observation: Observation) -> tuple[Distribution, jax.Array]:
        features = jnp.stack([jnp.log1p(observation.queues), observation.speeds], axis=-1)
        hidden = nn.tanh(nn.Dense(self.width)(features))
        return Categorical(nn.Dense(1)(hidden)[:, 0]), nn.Dense(1)(hidden.mean(0))[0]


def network(env: Balance, config: TrainConfig) -> nn.Module:
    return EachServer(config.width)


class Queues(Picture):
    headline: ClassVar[Mapping[str, str]] = {"backlog": "{} requests left"}

    @staticmethod
    def watch(step: Step) -> dict[str, jax.Array]:
        return {"queues": step.after.servers.queues}

    def draw(self, panel: Any) -> dict[str, Any]:
        axes = panel.subplots()
        lines = axes.plot(self.episode.frames["queues"], drawstyle="steps-post")
        axes.set(xlabel="step", ylabel="requests")
        speeds = self.episode.last.servers.speeds
        return {f"server {index}, speed {speeds[index]:.2f}": line for index, line in enumerate(lines)}


jaxcluster.register("Balance-v0", Balance, network=network, picture=Queues)

if __name__ == "__main__":
    env = jaxcluster.make("Balance-v0")
    jaxcluster.testing.check_env(env)
    tuned = jaxcluster.tune(env, "shortest").policy
    agent = jaxcluster.agents.train(env).policy
    print(jaxcluster.compare(env, {"shortest": "shortest", "tuned": tuned, "agent": agent}))
    jaxcluster.render(env, {"shortest": "shortest", "agent": agent}, out="balance.png", overwrite=True)
