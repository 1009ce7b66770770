"""Gymnasium's `VectorEnv` beside a plain Python loop over a jitted step."""

import argparse
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jaxcluster
from jaxcluster.core import machine
from jaxcluster.core.errors import UsageError
from jaxcluster.core.keys import fold_in
from jaxcluster.testing.speed import Workload
from scripts.benchmarks.shared import options
from scripts.benchmarks.shared.tables import Table, median, print_machine
from scripts.benchmarks.shared.turns import take_turns

STEPS = 288  # in one turn of a loop: a day of `Autotune-v0`, so that every turn has a reset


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


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--id", default="Autotune-v0")
    parser.add_argument("--num-envs", type=options.count, default=1024)
    options.add_turns(parser, 15)


def run(arguments: argparse.Namespace) -> None:
    machine.step_on_one_thread()
    env = jaxcluster.make(arguments.id)
    if not isinstance(space := env.action_space, jaxcluster.spaces.Box):
        raise UsageError(f"this needs an action that is one array, which {arguments.id} lacks")
    shape = STEPS, arguments.num_envs, *space.shape
    actions = np.random.default_rng(0).integers(space.low, space.high + 1, shape).astype(space.dtype)
    loops, first = {}, {}
    for name, build in {"jitted Python loop": plain_loop, "`VectorEnv`": vector_loop}.items():
        started, loops[name] = time.perf_counter(), Workload(build(env, actions))
        loops[name].call()
        first[name] = time.perf_counter() - started
    timings = take_turns(*(loop.time_once for loop in loops.values()), turns=arguments.turns, warm_up=False)
    rates = dict(zip(loops, timings, strict=True))
    print_machine()
    table = Table("loop", "steps/s", "per CPU-second", "`VectorEnv` over it", "compiling, s")
    for name, (wall, cpu) in rates.items():
        compiling = first[name] - STEPS * arguments.num_envs / wall[0]
        table.row(name, median(wall), median(cpu), median(rates["`VectorEnv`"][1] / cpu, ".2f"), f"{compiling:.1f}")
