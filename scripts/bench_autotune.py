#!/usr/bin/env python3
"""On `Autotune-v0`: our PPO beside rejax's, the agent beside the baselines, and the `VectorEnv` beside a plain loop."""

import argparse
import importlib
import statistics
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
from jaxcluster.agents.trials import add_flags, gain, trained_agents
from jaxcluster.core import machine
from jaxcluster.core.errors import UsageError
from jaxcluster.core.keys import fold_in
from jaxcluster.core.trees import named_arrays
from jaxcluster.testing.speed import Workload

ID = "Autotune-v0"
UPDATES = 32  # in one turn of a trainer
STEPS = 288  # in one turn of a loop: a day, so that every turn has a reset
EPISODES = 4096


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
    try:
        rejax = importlib.import_module("rejax")
    except ImportError as error:
        raise UsageError("this part needs rejax: run `pip install rejax`") from error
    ppo = rejax.PPO.create(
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


def compare_ppo(arguments: argparse.Namespace) -> None:
    """The same two-layer networks and settings, held constant because rejax has no schedules. They take turns."""
    env, seeds = jaxcluster.make(ID, show_settings=arguments.show_settings), arguments.seeds
    config = TrainConfig().replace(**{**env.training_defaults, "steps": arguments.steps, "final_fraction": 1})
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
            returns[name].append(jaxcluster.evaluate(env, trainer.policy(), EPISODES, arguments.seed).returns.mean())
    print("| PPO | steps/s | per CPU-second | ours over it | compiling, s | mean return | by seed |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for name, trainer in trainers.items():
        timings = _timings(rates[name], rates["ours"], trainer.compile_seconds)
        print(f"| {name} | {timings} | {np.mean(returns[name]):.1f} | {', '.join(f'{x:.1f}' for x in returns[name])} |")


def _timings(rates: list[tuple[float, float]], ours: list[tuple[float, float]], compile_seconds: float) -> str:
    wall, cpu = np.median(rates, 0)
    ratio = statistics.median(own[1] / rate[1] for own, rate in zip(ours, rates, strict=True))
    return f"{wall:,.0f} | {cpu:,.0f} | {ratio:.2f} | {compile_seconds:.1f}"


def compare_agents(arguments: argparse.Namespace) -> None:
    env = jaxcluster.make(ID)
    policies = {**env.baselines, **trained_agents(env, arguments)}
    print(f"| policy | {' | '.join(env.presets)} | default, against `threshold` |\n|---|--:|--:|--:|--:|")
    best = jaxcluster.evaluate(env, policies["threshold"], EPISODES, arguments.seed).returns
    for name, policy in policies.items():
        returns = {
            preset: jaxcluster.evaluate(env, policy, EPISODES, arguments.seed, params).returns
            for preset, params in env.presets.items()
        }
        means = " | ".join(f"{own.mean():.1f}" for own in returns.values())
        print(f"| {name} | {means} | {gain(returns['default'], best)} |", flush=True)


def plain_loop(env: jaxcluster.Environment, actions: np.ndarray) -> Callable[[], int]:
    """Python calls one jitted, vmapped step with auto-reset. Everything stays on the device, and it waits once."""
    env, keys = jaxcluster.wrappers.AutoReset(env), jax.random.split(jax.random.key(0), actions.shape[1])
    params, rows = jax.device_put((env.default_params, list(actions)))
    carry = keys, jax.jit(jax.vmap(env.reset, (0, None)))(keys, params)[0]

    def step(carry: Any, action: jax.Array, params: Any) -> Any:
        state, timestep = env.step(fold_in(carry[0], 1), carry[1], action, params)
        return (fold_in(carry[0], 0), state), timestep

    step_all = jax.jit(jax.vmap(step, (0, 0, None)))

    def call() -> int:
        nonlocal carry
        for row in rows:
            carry, timestep = step_all(carry, row, params)
        jax.block_until_ready(timestep)
        return actions.shape[0] * actions.shape[1]

    return call


def vector_loop(env: jaxcluster.Environment, actions: np.ndarray) -> Callable[[], int]:
    vector = jaxcluster.wrappers.GymnasiumVectorEnv(env, actions.shape[1], flat_action=False)
    vector.reset(seed=0)

    def call() -> int:
        for row in actions:
            vector.step(row)
        return actions.shape[0] * actions.shape[1]

    return call


def compare_vector(arguments: argparse.Namespace) -> None:
    env = jaxcluster.make(arguments.id)
    if not isinstance(space := env.action_space, jaxcluster.spaces.Box):
        raise UsageError(f"this part needs an action that is one array, which {arguments.id} lacks")
    shape = STEPS, arguments.num_envs, *space.shape
    actions = np.random.default_rng(0).integers(space.low, space.high + 1, shape).astype(space.dtype)
    loops, first = {}, {}
    for name, build in {"jitted Python loop": plain_loop, "`VectorEnv`": vector_loop}.items():
        started, loops[name] = time.perf_counter(), Workload(build(env, actions))
        loops[name].call()
        first[name] = time.perf_counter() - started
    turns = [{name: loop.time_once() for name, loop in loops.items()} for _ in range(arguments.turns)]
    print("| loop | steps/s | per CPU-second | `VectorEnv` over it | compiling, s |\n|---|--:|--:|--:|--:|")
    for name in loops:
        rates, ours = ([turn[which] for turn in turns] for which in (name, "`VectorEnv`"))
        print(f"| {name} | {_timings(rates, ours, first[name] - STEPS * arguments.num_envs / rates[0][0])} |")


def _count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(dest="part", required=True)
    ppo, agent, vector = map(parts.add_parser, ["ppo", "agent", "vector"])
    ppo.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="of training")
    ppo.add_argument("--steps", type=_count, default=5_000_000, help="for each seed")
    ppo.add_argument("--seed", type=int, default=31337, help="of evaluation")
    ppo.add_argument("--show-settings", action="store_true", help="both see the settings too")
    add_flags(agent)
    vector.add_argument("--id", default=ID)
    vector.add_argument("--num-envs", type=_count, default=1024)
    vector.add_argument("--turns", type=_count, default=15)
    arguments = parser.parse_args(words)
    if arguments.part != "agent":  # whose target is in wall time, on all cores
        machine.step_on_one_thread()
    try:
        {"ppo": compare_ppo, "agent": compare_agents, "vector": compare_vector}[arguments.part](arguments)
    except UsageError as error:
        parser.error(str(error))
    print(machine.describe())


if __name__ == "__main__":
    main()
