"""Our PPO beside rejax's on `Autotune-v0`, in speed and in return. It needs rejax.

Both have the same two-layer networks and settings, held constant because rejax has no schedules. They take turns.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxcluster
from jaxcluster.agents import MlpNetwork, TrainConfig
from jaxcluster.agents.learner import Learner
from jaxcluster.agents.policy import Agent
from jaxcluster.core import machine
from jaxcluster.core.trees import named_arrays
from jaxcluster.testing.speed import Workload
from scripts.benchmarks.shared import clients, options
from scripts.benchmarks.shared.tables import Table, by_seed, median, print_machine

ID = "Autotune-v0"
RATES: dict[str, Any] = {"learning_rate": 4e-3, "entropy_weight": 0.04, "discount": 0.92, "gae_lambda": 0.98}
ALIKE: dict[str, Any] = {"width": 8, "curriculum": "fixed", "credit": "plain", "final_fraction": 1}  # as rejax has them
UPDATES = 32  # in one turn of a trainer


class Trainer:
    """A PPO that is compiled once for all seeds, and trains a turn at a time."""

    def __init__(self, states: Any, turn: Callable[[Any], Any], policy: Callable[[Any], jaxcluster.Policy]) -> None:
        self._states, self._policy, started = states, policy, time.perf_counter()
        self.begin(0)
        self._turn = jax.jit(turn).lower(self._state).compile()
        self.compile_seconds = time.perf_counter() - started

    def begin(self, index: int) -> None:
        self._state = jax.tree.map(lambda leaf: leaf[index], self._states)

    def time_turn(self, steps: int) -> tuple[float, float]:
        def call() -> int:
            self._state = jax.block_until_ready(self._turn(self._state))
            return steps

        return Workload(call).time_once()

    def policy(self) -> jaxcluster.Policy:
        return self._policy(self._state)


class Acting(jaxcluster.Policy):
    def __init__(self, choose: Callable[[Any, jax.Array], Any]) -> None:
        self._choose = choose

    def act(self, key: jax.Array, memory: Any, observation: Any) -> tuple[Any, Any]:
        return memory, self._choose(observation, key)


def our_trainer(env: jaxcluster.Environment, config: TrainConfig, seeds: list[int]) -> Trainer:
    network, params = MlpNetwork((env.action_space.n,), None, 4 * config.width), env.default_params  # type: ignore[attr-defined]
    learner = Learner(env, network)
    states = jax.jit(jax.vmap(lambda seed: learner.init(seed, params, config)))(np.uint32(seeds))  # type: ignore[arg-type]

    def turn(state: Any) -> Any:
        state, report = learner.chunk(state[0], params, config, UPDATES, config.updates)
        return state, sum(jax.tree.leaves((report.sums, report.losses)))  # so that none is skipped

    return Trainer(
        (states, np.zeros(len(seeds), np.float32)), turn, lambda s: Agent(named_arrays(s[0].weights), network)
    )


def rejax_trainer(env: jaxcluster.Environment, config: TrainConfig, seeds: list[int], scaled: bool) -> Trainer:
    ppo = clients.library("rejax").PPO.create(
        env=jaxcluster.wrappers.GymnaxEnv(env),
        agent_kwargs={"hidden_layer_sizes": [4 * config.width] * 2, "activation": "tanh"},
        num_envs=config.num_envs,
        num_steps=config.rollout_length,
        num_epochs=config.epochs,
        num_minibatches=config.minibatches,
        learning_rate=config.learning_rate,
        max_grad_norm=config.max_grad_norm,
        gamma=config.discount,
        gae_lambda=config.gae_lambda,
        clip_eps=config.clip,
        vf_coef=2 * config.value_weight,  # it halves the squared error
        ent_coef=config.entropy_weight,
        normalize_rewards=scaled,
    )
    states = jax.jit(jax.vmap(lambda seed: ppo.init_state(jax.random.PRNGKey(seed))))(jnp.array(seeds))

    def turn(state: Any) -> Any:
        return jax.lax.fori_loop(0, UPDATES, lambda _, now: ppo.train_iteration(now), state)

    after = jax.eval_shape(jax.vmap(turn), states)  # some of its statistics begin as integers
    states = jax.tree.map(lambda leaf, later: leaf.astype(later.dtype), states, after)
    return Trainer(states, turn, lambda state: Acting(ppo.make_act(state)))


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_training_seeds(parser)
    parser.add_argument("--steps", type=options.count, default=5_000_000, help="for each seed")
    parser.add_argument("--show-settings", action="store_true", help="both see the settings too")
    options.add_evaluation(parser, episodes=4096)


def run(arguments: argparse.Namespace) -> None:
    machine.step_on_one_thread()
    env, seeds = jaxcluster.make(ID, show_settings=arguments.show_settings), arguments.seeds
    config = TrainConfig(steps=arguments.steps, **RATES, **ALIKE)
    trainers = {
        "rejax": rejax_trainer(env, config, seeds, False),
        "rejax, `normalize_rewards`": rejax_trainer(env, config, seeds, True),
        "ours": our_trainer(env, config, seeds),
    }
    rates: dict[str, list[tuple[float, float]]] = {name: [] for name in trainers}
    returns: dict[str, list[float]] = {name: [] for name in trainers}
    for index in range(len(seeds)):
        for trainer in trainers.values():
            trainer.begin(index)
        for _ in range(0, config.updates, UPDATES):
            for name, trainer in trainers.items():
                rates[name].append(trainer.time_turn(UPDATES * config.batch_size))
        for name, trainer in trainers.items():
            played = jaxcluster.evaluate(env, trainer.policy(), arguments.episodes, arguments.seed)
            returns[name].append(played.returns.mean())
    print_machine()
    table = Table("PPO", "steps/s", "per CPU-second", "ours over it", "compiling, s", "return")
    for name, trainer in trainers.items():
        wall, cpu = np.transpose(rates[name])
        ratio = median(np.transpose(rates["ours"])[1] / cpu, ".2f")
        table.row(
            name, median(wall), median(cpu), ratio, f"{trainer.compile_seconds:.1f}", by_seed(returns[name], ".1f")
        )
