"""Compiling for a GPU on a machine that has none, and counting what the program would launch.

This is XLA's own compiler, so the counts are those of a real run. They say nothing of its speed or its rounding.
"""

import dataclasses
import functools
import importlib.util
import os
import re
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax

from jaxcluster.core import machine
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError, look_up
from jaxcluster.core.policy import Policy
from jaxcluster.core.trees import box, unbox
from jaxcluster.wrappers import AutoReset

EPISODES = 16_384
_STEPS = 64  # of the loop that is compiled, so that what is done once hardly counts

# From NVIDIA's data sheet for the SXM5 card.
_H100 = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "cuda_compute_capability": "{major: 9}",
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 1024,
    "shared_memory_per_block_optin": 227 * 1024,
    "shared_memory_per_core": 228 * 1024,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "device_memory_size": 84_929_347_584,
    "memory_bandwidth": 3_352_320_000_000,
    "l2_cache_size": 50 * 2**20,
}
TARGETS = {"h100": ("NVIDIA H100 80GB HBM3", _H100)}

_LAUNCHED = {"fusion", "copy", "sort", "scatter", "dot", "custom-call", "fusion-start", "copy-start"}
_CALLING = {"while", "conditional", "call", "async-start"}


class Count(NamedTuple):
    kernels: float = 0
    host_waits: float = 0  # places: a `cond`, or a loop whose length is not known. Such a loop's body counts once


@dataclasses.dataclass(frozen=True)
class Census:
    total: Count
    loops: dict[str, Count]  # one turn of each loop that was made under a `jax.named_scope`, by that name
    compile_seconds: float  # of CPU time
    memory_bytes: int


@functools.cache
def device(target: str) -> Any:
    """A device that can be compiled for, and not run on. Ask for it before JAX starts a backend."""
    name, figures = look_up("target", target, TARGETS)
    if importlib.util.find_spec("jax_cuda13_plugin") is None:
        raise UsageError('compiling for a GPU needs the extra `compile`: pip install ".[compile]", or EXTRAS=compile')
    from jax.experimental import topologies

    os.environ.setdefault("JAX_SKIP_CUDA_CONSTRAINTS_CHECK", "1")  # no driver and no cuDNN are needed
    jax.devices()  # which loads the plugin
    described = " ".join(f"{field}: {value}" for field, value in figures.items())
    config = f'gpu_device_info {{{described}}} platform_name: "CUDA" device_description_str: "{name}" '
    config += "dnn_version_info {major: 9 minor: 7} runtime_version {major: 13}"
    return topologies.get_topology_desc(platform="cuda", target_config=config, topology="1x1x1").devices[0]


def _operations(body: str) -> Iterator[tuple[str, str]]:
    for line in body.splitlines():
        if found := re.search(r" ([a-z-]+)\((?:%|\)|/\*)", line):
            yield found[1], line


def count(program: str) -> tuple[Count, dict[str, Count]]:
    """Of a scheduled HLO module: the whole, and one turn of each named loop."""
    bodies = dict(re.findall(r"(?ms)^(?:ENTRY )?%([\w.-]+) [^\n]*\{\n(.*?)^\}", program))
    loops: dict[str, Count] = {}

    def within(name: str) -> Count:
        kernels = waits = 0.0
        for operation, line in _operations(bodies[name]):
            kernels += operation in _LAUNCHED
            if operation in _CALLING:
                mentioned = re.findall(r"%([\w.-]+)", re.sub(r"condition=%[\w.-]+", "", line))
                turn = Count(*map(sum, zip(Count(), *(within(one) for one in mentioned if one in bodies), strict=True)))
                trips = re.search(r'"known_trip_count":\{"n":"(\d+)"', line)
                waits += operation == "conditional" or (operation == "while" and trips is None)
                if scope := re.search(r'op_name="[^"]*?(\w+)/while"', line):
                    loops[scope[1]] = max(turn, loops.get(scope[1], turn))
                times = int(trips[1]) if trips else 1
                kernels, waits = kernels + times * turn.kernels, waits + times * turn.host_waits
        return Count(kernels, waits)

    (entry,) = re.findall(r"(?m)^ENTRY %([\w.-]+)", program)
    return within(entry), loops


def compiled_for(target: str, function: Callable[..., Any], *arguments: Any) -> jax.stages.Compiled:
    """Only the shapes of the `arguments` are used."""
    there = jax.sharding.SingleDeviceSharding(device(target))
    shapes = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=there),
        jax.eval_shape(lambda *same: same, *arguments),
    )
    return jax.jit(function).lower(*shapes).compile()


def take(target: str, function: Callable[..., Any], *arguments: Any) -> Census:
    device(target)
    started = time.process_time()
    compiled = compiled_for(target, function, *arguments)
    seconds = time.process_time() - started
    return Census(*count(compiled.as_text() or ""), seconds, machine.compiled_bytes(compiled))


def of_a_step(target: str, env: Environment, policy: Policy, params: Any, episodes: int = EPISODES) -> Census:
    """Under auto-reset, with the policy's choice and the whole observation. The random keys are given."""
    env = AutoReset(env)

    def shown(state: Any, observation: Any) -> Any:
        return env.unwrap_state(state) if policy.privileged else observation

    def start(key: jax.Array) -> Any:
        state, timestep = env.reset(key, params)
        return state, timestep.observation, policy.init(shown(state, timestep.observation))

    def play(episodes: Any, keys: jax.Array, policy: Any, params: Any) -> Any:
        def step(episode: Any, keys: jax.Array) -> tuple[Any, jax.Array]:
            memory, action = unbox(policy).act(keys[0], episode[2], shown(*episode[:2]))
            state, timestep = env.step(keys[1], episode[0], action, params)
            return (state, timestep.observation, memory), timestep.reward

        return jax.lax.scan(jax.vmap(step), episodes, keys)

    device(target)
    keys = jax.eval_shape(lambda: jax.random.split(jax.random.key(0), (_STEPS, episodes, 2)))
    whole = take(
        target, play, jax.eval_shape(lambda keys: jax.vmap(start)(keys[0, :, 0]), keys), keys, box(policy), params
    )
    return dataclasses.replace(whole, total=Count(*(number / _STEPS for number in whole.total)))
