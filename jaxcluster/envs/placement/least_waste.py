"""A rule that looks at CPU and memory as well as at GPUs, and places each pod where the least GPU is lost."""

import jax
import jax.numpy as jnp

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.core.policy import Policy
from jaxcluster.core.settings import Params, param
from jaxcluster.dynamics.arrays import masked_argmax, take
from jaxcluster.envs.placement import nodes
from jaxcluster.envs.placement.types import SHARE_STEP, WHOLE, Mix, Nodes, Observation, Pod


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
    cpu_weight: float = param(0.3, "what a GPU that lacks its CPU counts for", low=0, high=2)
    cpu_margin: float = param(1.0, "a GPU needs this many times the mean CPU", low=0.25, high=3)
    memory_weight: float = param(0.1, "what a GPU that lacks its memory counts for", low=0, high=2)
    memory_margin: float = param(1.0, "a GPU needs this many times the mean memory", low=0.25, high=3)
    spread: float = param(0.3, "how far the needs of coming pods stray from the mean", low=0, high=4)
    idle_bonus: float = param(0.05, "favours keeping idle GPUs together", low=0, high=2)

    def act(self, key: jax.Array, memory: tuple[()], observation: Observation) -> tuple[tuple[()], jax.Array]:
        pod = observation.pod
        gpu, free = nodes.tightest_gpu(pod, observation.nodes)
        node = masked_argmax(-added_waste(self, observation.mix, observation.nodes, pod, free), observation.node_mask)
        return memory, jnp.stack([node, jnp.where(pod.shares, take(gpu, node), 0)])


def waste(rule: LeastWaste, mix: Mix, cluster: Nodes) -> jax.Array:
    """The GPUs that each node is expected to leave unallocated."""
    rests = _rests(_wasted_rests(rule, mix), cluster)
    return _waste(rule, mix, cluster.cpu, cluster.memory, cluster.free, rests, nodes.idle_gpus(cluster))


def added_waste(rule: LeastWaste, mix: Mix, cluster: Nodes, pod: Pod, free: jax.Array) -> jax.Array:
    """How far each node's `waste` grows with the pod. If it shares, it goes on a GPU that has `free`."""
    table = _wasted_rests(rule, mix)
    change = jnp.where(pod.shares, _rest(table, free - pod.share) - _rest(table, free), 0)
    rests, change, opened = fusion_barrier((_rests(table, cluster), change, jnp.where(free == WHOLE, pod.gpus, 0)))
    now = (cluster.cpu, cluster.memory, cluster.free, rests, nodes.idle_gpus(cluster))
    taken = (pod.cpu, pod.memory, pod.demand, -change, opened)
    return _waste(rule, mix, *(have - less for have, less in zip(now, taken, strict=True))) - _waste(rule, mix, *now)


def _wasted_rests(rule: LeastWaste, mix: Mix) -> jax.Array:
    """The waste on a GPU, by what is free of it in steps of `SHARE_STEP`."""
    free = jnp.linspace(0, 1, len(mix.larger_shares), dtype=jnp.float32)
    return fusion_barrier(jnp.where(free < 1, free * mix.larger_shares**rule.tries, 0))


def _rest(table: jax.Array, free: jax.Array) -> jax.Array:
    return take(table, jax.lax.div(free.astype(jnp.int32), jnp.int32(SHARE_STEP)))


def _rests(table: jax.Array, cluster: Nodes) -> jax.Array:
    return sum(jnp.unstack(_rest(table, cluster.gpus)), jnp.float32(0))


def _waste(
    rule: LeastWaste, mix: Mix, cpu: jax.Array, memory: jax.Array, free: jax.Array, rests: jax.Array, idle: jax.Array
) -> jax.Array:
    useful = jnp.maximum(free.astype(jnp.float32) / WHOLE - rests, 0)

    def short_of(have: jax.Array, per_gpu: jax.Array, margin: float) -> jax.Array:
        """The GPUs that lack a resource, smoothed near 0, where it is down to luck."""
        gap = margin * useful - have.astype(jnp.float32) / jnp.maximum(per_gpu, 1)
        return (gap + jnp.sqrt(gap * gap + rule.spread * useful)) / 2

    lack_cpu = short_of(cpu, mix.cpu_per_gpu, rule.cpu_margin)
    lack_memory = short_of(memory, mix.memory_per_gpu, rule.memory_margin)
    together = (idle.astype(jnp.float32) / 8) ** 2
    return rests + rule.cpu_weight * lack_cpu + rule.memory_weight * lack_memory - rule.idle_bonus * together
