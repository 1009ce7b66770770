"""A rule that looks at CPU and memory as well as at GPUs, and places each pod where the least GPU is lost."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.core.policy import Policy
from jaxcluster.core.settings import Params, param
from jaxcluster.dynamics.arrays import masked_argmin, reduce_min, take
from jaxcluster.envs.placement import nodes
from jaxcluster.envs.placement.types import SHARE_STEP, WHOLE, Mix, Nodes, Observation, Pod

GRAIN = 2.0**-16  # GPUs
NO_FIT = 2**30


class LeastWaste(Policy[Observation, jax.Array], Params):
    """Estimates the GPU that each node will never allocate, and takes the node where that grows least.

    Three things count as waste: the rest of a shared GPU that few pods fit in, GPUs without the CPU that pods bring
    with them, and GPUs without the memory. Within a node, a sharing pod takes the fullest GPU that has room.

    Attributes:
        tries: The rest of a shared GPU is wasted if this many sharing pods in a row are all too large for it.
        cpu_weight: What a GPU that lacks its CPU counts for.
        cpu_margin: A GPU is taken to need this many times the mean CPU of the mix.
        memory_weight: What a GPU that lacks its memory counts for.
        memory_margin: A GPU is taken to need this many times the mean memory of the mix.
        spread: How far the needs of coming pods stray from the mean. At 0, only a node that is short already counts.
        idle_bonus: Favours keeping idle GPUs together, for pods that need several.
    """

    tries: float = param(4.0, "sharing pods that must be too large for the rest of a GPU to be waste", low=0.5, high=32)
    cpu_weight: float = param(0.31, "what a GPU that lacks its CPU counts for", low=0, high=2)
    cpu_margin: float = param(0.38, "a GPU needs this many times the mean CPU", low=0.25, high=3)
    memory_weight: float = param(0.08, "what a GPU that lacks its memory counts for", low=0, high=2)
    memory_margin: float = param(1.2, "a GPU needs this many times the mean memory", low=0.25, high=3)
    spread: float = param(0.37, "how far the needs of coming pods stray from the mean", low=0, high=4)
    idle_bonus: float = param(0.002, "favours keeping idle GPUs together", low=0, high=2)

    def act(self, key: jax.Array, memory: tuple[()], observation: Observation) -> tuple[tuple[()], jax.Array]:
        pod = observation.pod
        gpu, free = nodes.tightest_gpu(pod, observation.nodes)
        order = ranks(self, observation, free)
        node = masked_argmin(0, order == reduce_min(order))
        return memory, jnp.stack([node, jnp.where(pod.shares, take(gpu, node), 0)])


def waste(rule: LeastWaste, mix: Mix, cluster: Nodes) -> jax.Array:
    """The GPUs that each node is expected to leave unallocated."""
    chances = _chances_of_waste(rule, mix)
    rests = sum(jnp.unstack(_wasted_rest(chances, cluster.gpus)))
    useful = sum(jnp.unstack(_useful(chances, cluster.gpus)))
    return rests + _other_waste(rule, mix, cluster.cpu, cluster.memory, useful, nodes.idle_gpus(cluster))


def ranks(rule: LeastWaste, seen: Observation, free: jax.Array) -> jax.Array:
    """`_added_waste` as a whole number of `GRAIN`, and `NO_FIT` where the pod does not fit."""
    added = _added_waste(rule, seen.mix, seen.nodes, seen.pod, free).clip(-1000, 1000)
    return fusion_barrier(jnp.where(seen.node_mask, jnp.round(added / GRAIN).astype(jnp.int32), NO_FIT))


def _added_waste(rule: LeastWaste, mix: Mix, cluster: Nodes, pod: Pod, free: jax.Array) -> jax.Array:
    """How far each node's `waste` grows with the pod. If it shares, it goes on a GPU that has `free`."""
    chances = _chances_of_waste(rule, mix)
    steps = SHARE_STEP * jnp.arange(len(chances), dtype=jnp.int32)
    by_step = fusion_barrier(_wasted_rest(chances, steps - pod.share) - _wasted_rest(chances, steps))
    useful = sum(jnp.unstack(_useful(chances, cluster.gpus)))
    free, useful = fusion_barrier((free, useful))
    rest = fusion_barrier(take(by_step, _step(free)))

    now = (cluster.cpu, cluster.memory, useful, nodes.idle_gpus(cluster))
    used_up = pod.gpus * (_useful(chances, free) - _useful(chances, free - pod.share))
    taken = (pod.cpu, pod.memory, used_up, jnp.where(free == WHOLE, pod.gpus, 0))
    after = _other_waste(rule, mix, *(have - less for have, less in zip(now, taken, strict=True)))
    return rest + after - _other_waste(rule, mix, *now)


def _chances_of_waste(rule: LeastWaste, mix: Mix) -> jax.Array:
    """That the rest of a GPU stays free, by its size in steps of `SHARE_STEP`."""
    return fusion_barrier((mix.larger_shares**rule.tries).at[-1].set(0))


def _step(free: jax.Array) -> jax.Array:
    return jax.lax.div(free.astype(jnp.int32), jnp.int32(SHARE_STEP))


def _wasted_rest(chances: jax.Array, free: jax.Array) -> jax.Array:
    return take(chances, _step(free)) * free.astype(jnp.float32) / WHOLE


def _useful(chances: jax.Array, free: jax.Array) -> jax.Array:
    """What will be allocated of a GPU. A straight line stands in for the chances, which are slow to look up."""
    slope = fusion_barrier(1 / jnp.clip(2 * chances.mean(), 0.01, 1))
    gpus = free.astype(jnp.float32) / WHOLE
    return gpus * jnp.minimum(slope * gpus, 1)


def _other_waste(
    rule: LeastWaste, mix: Mix, cpu: jax.Array, memory: jax.Array, useful: Any, idle: jax.Array
) -> jax.Array:
    useful = jnp.maximum(useful, 0)

    def short_of(have: jax.Array, per_gpu: jax.Array, margin: float) -> jax.Array:
        """The GPUs that lack a resource, smoothed near 0, where it is down to luck."""
        gap = margin * useful - have.astype(jnp.float32) * (1 / jnp.maximum(per_gpu, 1))
        return (gap + jnp.sqrt(gap * gap + rule.spread * useful)) / 2

    lack_cpu = short_of(cpu, mix.cpu_per_gpu, rule.cpu_margin)
    lack_memory = short_of(memory, mix.memory_per_gpu, rule.memory_margin)
    together = (idle.astype(jnp.float32) / 8) ** 2
    return rule.cpu_weight * lack_cpu + rule.memory_weight * lack_memory - rule.idle_bonus * together
