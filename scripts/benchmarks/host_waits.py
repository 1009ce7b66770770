"""Counts how often an average step would make an accelerator wait for the host. It needs only a CPU.

A GPU hands the host the predicate of every `cond`, and of every turn of a loop whose length depends on the data.
This plays the branches that an accelerator takes, with auto-reset, and counts those predicates. A loop goes on while
any episode needs it, so the count grows with the batch.
"""

import argparse
import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import jax

import jaxcluster
from jaxcluster.core.errors import look_up
from jaxcluster.core.fusion import as_on_accelerator
from scripts.benchmarks.shared import options
from scripts.benchmarks.shared.tables import Table


@contextlib.contextmanager
def reporting_predicates(report: Callable[[], None]) -> Iterator[None]:
    """What is traced within calls `report` whenever it evaluates a predicate. Earlier traces are forgotten."""
    while_loop, fori_loop, switch, cond = jax.lax.while_loop, jax.lax.fori_loop, jax.lax.switch, jax.lax.cond

    def reported(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            jax.debug.callback(report)
            return function(*arguments, **options)

        return call

    def counted_loop(first: Any, end: Any, body: Callable[..., Any], start: Any) -> Any:
        if not any(isinstance(bound, jax.core.Tracer) for bound in (first, end)):
            return fori_loop(first, end, body, start)
        return reported(fori_loop)(first, end, reported(body), start)

    def open_loop(unfinished: Callable[..., Any], body: Callable[..., Any], start: Any) -> Any:
        return reported(while_loop)(unfinished, reported(body), start)

    loops: dict[str, Any] = {"while_loop": open_loop, "fori_loop": counted_loop}
    with mock.patch.multiple(jax.lax, cond=reported(cond), switch=reported(switch), **loops):
        jax.clear_caches()
        try:
            yield
        finally:
            jax.clear_caches()


def waits_per_step(id: str, baseline: str, episodes: int, steps: int) -> float:
    bare = jaxcluster.make(id)
    env, policy, params = jaxcluster.wrappers.AutoReset(bare), bare.baselines[baseline], bare.default_params

    def view(state: Any, observation: Any) -> Any:
        return env.unwrap_state(state) if policy.privileged else observation

    def begin(key: jax.Array) -> Any:
        state, timestep = env.reset(key, params)
        return state, timestep.observation, policy.init(view(state, timestep.observation))

    def step(player: Any, keys: jax.Array, params: Any) -> Any:
        state, observation, memory = player
        memory, action = policy.act(keys[0], memory, view(state, observation))
        state, timestep = env.step(keys[1], state, action, params)
        return state, timestep.observation, memory

    waits: list[int] = []
    players = jax.jit(jax.vmap(begin))(jax.random.split(jax.random.key(0), episodes))
    with as_on_accelerator(True), reporting_predicates(lambda: waits.append(1)):
        step_all = jax.jit(jax.vmap(step, (0, 0, None)))
        for key in jax.random.split(jax.random.key(1), steps):
            players = step_all(players, jax.random.split(key, (episodes, 2)), params)
        jax.effects_barrier()
    return len(waits) / steps


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", nargs="+", choices=jaxcluster.env_ids(), metavar="ID")
    parser.add_argument("--baseline", default="random")
    parser.add_argument("--episodes", type=options.count, default=256, help="in the batch")
    parser.add_argument("--steps", type=options.count, default=500, help="to average over")


def run(arguments: argparse.Namespace) -> None:
    for id in arguments.ids:
        look_up(f"baseline of {id}", arguments.baseline, jaxcluster.make(id).baselines)
    table = Table("id", f"host waits a step, in a batch of {arguments.episodes:,}")
    for id in arguments.ids:
        table.row(f"`{id}`", f"{waits_per_step(id, arguments.baseline, arguments.episodes, arguments.steps):.1f}")
