"""Every family over batch sizes and at ten times its size, and its cost against the machine's limits."""

import argparse
import math
from statistics import harmonic_mean
from typing import Any

import jax
import jax.numpy as jnp

import jaxcluster
from jaxcluster.core import machine
from jaxcluster.core.evaluation import tile_of
from jaxcluster.testing import speed
from scripts.benchmarks.shared import options
from scripts.benchmarks.shared.tables import Table, print_machine
from scripts.benchmarks.shared.turns import in_turns

# The baseline that acts, about how many steps a turn has over all episodes, and what makes it ten times as large.
CASES: dict[str, tuple[str, int, dict[str, Any]]] = {
    "Trust-v0": ("trust", 200_000, {"num_jobs": 300, "num_gpus": 160, "num_workers": 50, "max_steps": 1200}),
    "SentinelTask3-v0": ("trust", 200_000, {}),
    "Fleet-v0": ("shortest_remaining", 60_000, {"gpus": "40,40,40", "num_jobs": 640, "num_slots": 320}),
    "Queue-v0": ("easy", 60_000, {"gpus": 640, "num_jobs": 2560}),
    "Dag-v0": ("fair", 12_000, {"num_executors": 500, "num_jobs": 200}),
    "Autotune-v0": ("threshold", 600_000, {}),
}
BUSIER = {"Fleet-v0": {"arrival_gap": 90}}  # so that the larger cluster is as full


def limits() -> dict[str, float]:
    """What XLA reaches here: operations a second in a matrix product, and bytes a second in two sizes of array."""

    def rate(function: Any, array: jax.Array, amount: int, repeats: int) -> float:
        run = jax.jit(lambda start: jax.lax.fori_loop(0, repeats, lambda _, now: function(now), start))
        work = speed.Workload(lambda: (jax.block_until_ready(run(array)), amount * repeats)[1])
        return float(in_turns({"": work}, 5)[""][0].max())

    def traffic(size: int) -> float:
        return rate(lambda x: x * 0.5 + 1, jnp.zeros(size // 4), 2 * size, 2**31 // size)

    product = rate(lambda x: x @ x, jnp.eye(1024), 2 * 1024**3, 8)
    return {"operations": product, "cache": traffic(2**19), "memory": traffic(2**28)}


def steps_a_turn(wanted: float, length: float, turns: int) -> int:
    """Near `wanted`, and such that the turns add up to whole episodes: a step's cost can change as one goes on."""
    return math.ceil(max(round(wanted * turns / length), 1) * length / turns)


def measure(id: str, batches: list[int], turns: int, most: dict[str, float]) -> tuple[list[str], list[str]]:
    """A row of each table."""
    (name, steps, larger), env = CASES[id], jaxcluster.make(id)

    def stepping(
        env: jaxcluster.Environment, sizes: dict[str, int], steps: int, **changes: Any
    ) -> dict[str, speed.Workload]:
        policy, params = env.baselines[name], env.default_params.replace(**changes)
        length = jaxcluster.evaluate(env, policy, episodes=8, seed=0, params=params).lengths.mean()
        return {
            which: speed.stepping(env, policy, params, size, steps_a_turn(steps / size, length, turns))
            for which, size in sizes.items()
        }

    tile = tile_of(env)
    workloads = stepping(env, {str(size): size for size in [*batches, tile]}, steps)
    if larger:  # an eighth of the episodes, so that the batch takes about as much memory
        large = jaxcluster.make(id, **larger)
        workloads |= stepping(large, {"large": max(tile // 8, 4)}, steps // 4, **BUSIER.get(id, {}))
    rates = {which: harmonic_mean(cpu) for which, (_, cpu) in in_turns(workloads, turns).items()}
    cpu, usual, largest = rates[str(tile)], workloads[str(tile)], workloads[str(max(batches))]
    curve = [f"{rates[str(batch)] / 1000:,.0f}" for batch in batches]
    growth = f"{cpu / rates['large']:.1f}" if larger else "fixed size"
    costs = f"{usual.compile_seconds:.0f}", f"{largest.memory_bytes / 1e6:,.0f}", growth
    operations, moved = usual.costs["flops"], usual.costs["bytes accessed"]
    shares = (cpu * operations / most["operations"], cpu * moved / most["cache"], cpu * moved / most["memory"])
    analysis = f"{operations:,.0f}", f"{moved:,.0f}", *(f"{share:.0%}" for share in shares)
    return [f"`{id}`", f"`{name}`", *curve, *costs], [f"`{id}`", *analysis]


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_subset(parser, "--ids", CASES)
    options.add_batch_sizes(parser, 16, 256, 4096)
    options.add_turns(parser, 3)


def run(arguments: argparse.Namespace) -> None:
    machine.step_on_one_thread()
    most, sizes, analyses = limits(), arguments.batch_sizes, []
    print_machine()
    costs = "compiling, s", f"MB at {max(sizes):,}", "cost at ten times the size"
    table = Table("id", "policy", *(f"batch {size:,}" for size in sizes), *costs, left=2)
    for id in arguments.ids:
        rates, analysis = measure(id, sizes, arguments.turns, most)
        table.row(*rates)
        analyses.append(analysis)
    product, cache, memory = (f"{most[name] / 1e9:,.0f}" for name in ("operations", "cache", "memory"))
    shares = f"of {product} G operations/s", f"of the cache's {cache} GB/s", f"of memory's {memory} GB/s"
    table = Table("id", "operations", "bytes", *shares)
    for analysis in analyses:
        table.row(*analysis)
