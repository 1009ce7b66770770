"""gymnax's CartPole and jumanji's JobShop beside our environments. It needs gymnax and jumanji.

All act at random, and reset themselves.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

import jaxcluster
from jaxcluster.core import machine
from jaxcluster.testing import speed
from scripts.benchmarks.shared import clients, options
from scripts.benchmarks.shared.tables import Table, median, print_machine
from scripts.benchmarks.shared.turns import in_turns

BATCH = 256


def stepping(reset: Callable[[Any], Any], step: Callable[[Any, Any], Any], steps: int) -> speed.Workload:
    """`reset` and `step` give the state together with the observation, so that the observation is stored."""

    def play(carry: Any, key: jax.Array) -> Any:
        keys = jax.random.split(key, (steps, BATCH))
        return jax.lax.scan(lambda now, keys: (jax.vmap(step)(keys, now), None), carry, keys)[0]

    key = jax.random.PRNGKey(0)
    carry, started = jax.jit(jax.vmap(reset))(jax.random.split(key, BATCH)), time.perf_counter()
    after = jax.eval_shape(play, carry, key)
    carry = jax.tree.map(lambda leaf, later: leaf.astype(later.dtype), carry, after)
    compiled = jax.jit(play).lower(carry, key).compile()

    def call() -> int:
        nonlocal carry, key
        key = jax.random.fold_in(key, 1)
        carry = jax.block_until_ready(compiled(carry, key))
        return steps * BATCH

    return speed.Workload(call, time.perf_counter() - started)


def cart_pole() -> speed.Workload:
    env, params = clients.library("gymnax").make("CartPole-v1")

    def step(key: jax.Array, carry: Any) -> Any:
        for_action, for_step = jax.random.split(key)
        return env.step(for_step, carry[1], env.action_space(params).sample(for_action), params)[:2]

    return stepping(lambda key: env.reset(key, params), step, 4000)


def job_shop() -> speed.Workload:
    jumanji, wrappers = map(clients.library, ("jumanji", "jumanji.wrappers"))
    env = wrappers.AutoResetWrapper(jumanji.make("JobShop-v0"))

    def step(key: jax.Array, carry: Any) -> Any:
        logits = jnp.where(carry[1].observation.action_mask, 0, -jnp.inf)
        return env.step(carry[0], jax.random.categorical(key, logits))

    return stepping(env.reset, step, 64)


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_turns(parser, 5)


def run(arguments: argparse.Namespace) -> None:
    machine.step_on_one_thread()
    workloads = {"gymnax's CartPole": cart_pole(), "jumanji's JobShop": job_shop()}
    for env in map(jaxcluster.make, ("Trust-v0", "Autotune-v0")):
        workloads[f"`{env.id}`"] = speed.stepping(env, env.baselines["random"], env.default_params, BATCH)
    rates = in_turns(workloads, arguments.turns)
    print_machine()
    table = Table("environment", "steps per CPU-second, over those of `Trust-v0`")
    for name, (_, cpu) in rates.items():
        if name != "`Trust-v0`":
            table.row(name, median(cpu / rates["`Trust-v0`"][1], ".2f"))
    print()
    for name, (_, cpu) in rates.items():  # outside the table, since the manual takes its rates from `scale`
        print(f"{name}: {median(cpu)} steps per CPU-second, compiled in {workloads[name].compile_seconds:.0f} s")
