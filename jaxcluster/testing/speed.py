"""Timing compiled code. docs/performance.md gives the method."""

import dataclasses
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core import machine
from jaxcluster.core.environment import Environment
from jaxcluster.core.evaluation import tile_of
from jaxcluster.core.policy import Policy
from jaxcluster.core.trajectory import Player, advance, begin
from jaxcluster.core.trees import box, total_bytes, unbox
from jaxcluster.wrappers import AutoReset

BATCH_SIZES = (64, 256, 1024, 4096, 65536)
_STEPS_PER_CALL = 250_000  # about; enough to hide the cost of the call
_LEAST_STEPS = 32
_USUAL = ("trust", "easy", "shortest_remaining", "fair", "threshold", "diagnose", "fgd")


@dataclasses.dataclass(frozen=True)
class Workload:
    """`call` does some steps, waits for them, and says how many they were."""

    call: Callable[[], int]
    compile_seconds: float = 0.0
    memory_bytes: int = 0
    costs: Mapping[str, float] = dataclasses.field(default_factory=dict)  # of a step, by XLA, if there is one tile

    def time_once(self) -> tuple[float, float]:
        """Steps per second of wall time, and per second of CPU time over all threads."""
        wall, cpu = time.perf_counter(), time.process_time()
        steps = self.call()
        return steps / (time.perf_counter() - wall), steps / max(time.process_time() - cpu, 1e-9)

    def figures(self, seconds: float) -> dict[str, float]:
        """Medians over the calls that fit in `seconds`, after one to warm up."""
        self.call()
        deadline, rates = time.perf_counter() + seconds, [self.time_once()]
        while time.perf_counter() < deadline:
            rates.append(self.time_once())
        wall, cpu = map(statistics.median, zip(*rates, strict=True))
        costs = {"compile_seconds": self.compile_seconds, "memory_bytes": self.memory_bytes}
        return {"steps_per_second": wall, "steps_per_cpu_second": cpu, **costs}


def usual_policy(env: Environment) -> str:
    """The name of a typical baseline, which needs no solver."""
    return next((name for name in _USUAL if name in env.baselines), "random")


def require_room(env: Environment, policy: Policy, params: Any, batch: int, share: int = 1) -> None:
    """The batch must fit in one of `share` equal parts of the device's memory."""
    each = total_bytes(jax.eval_shape(lambda: begin(env, policy, jax.random.key(0), params)))
    machine.require_memory(2 * share * batch * each, f"a batch of {batch:,} episodes", "choose a smaller batch")


def stepping(env: Environment, policy: Policy, params: Any, batch: int, steps: int = 0) -> Workload:
    """`batch` episodes under auto-reset, each step with its action chosen and its whole observation stored.

    On a CPU, a batch larger than a tile is held whole, and advanced a tile at a time, as `evaluate` does.
    `steps` is for each episode in each call; by default it follows from the batch.
    """
    env, tiles = AutoReset(env), -(-batch // tile_of(env)) if jax.default_backend() == "cpu" else 1
    width, steps = -(-batch // tiles), steps or max(_LEAST_STEPS, _STEPS_PER_CALL // batch)

    def without_info(player: Player) -> Player:
        return player.replace(timestep=player.timestep.replace(info={}))

    def start(keys: jax.Array, policy: Any, params: Any) -> Player:
        return jax.lax.map(jax.vmap(lambda key: without_info(begin(env, unbox(policy), key, params))), keys)

    def play(players: Player, first: jax.Array, keys: jax.Array, policy: Any, params: Any) -> Player:
        def step(index: jax.Array, key: jax.Array, player: Player) -> Player:
            return without_info(advance(env, unbox(policy), key, first + index, player, params)[0])

        def play_tile(tile: tuple[jax.Array, Player]) -> Player:
            step_all = jax.vmap(step, in_axes=(None, 0, 0))
            return jax.lax.fori_loop(jnp.int32(0), steps, lambda index, now: step_all(index, tile[0], now), tile[1])

        return jax.lax.map(play_tile, (keys, players))

    fixed = jax.device_put((jax.random.split(jax.random.key(0), (tiles, width)), box(policy), params))
    players, played = jax.jit(start)(*fixed), 0
    started = time.perf_counter()
    compiled = jax.jit(play, donate_argnums=0).lower(players, np.int32(0), *fixed).compile()

    def call() -> int:
        nonlocal players, played
        players = jax.block_until_ready(compiled(players, np.int32(played % 2**29), *fixed))
        played += steps
        return tiles * width * steps

    seconds, analysis = time.perf_counter() - started, compiled.cost_analysis() if tiles == 1 else None
    costs = {name: analysis.get(name, 0) / width for name in ("flops", "bytes accessed")} if analysis else {}
    return Workload(call, seconds, machine.compiled_bytes(compiled), costs)
