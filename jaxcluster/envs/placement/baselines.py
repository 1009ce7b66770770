"""The published baselines of `Placement-v0`. Each gives every node a whole score, and the first of the best wins."""

import abc

import jax
import jax.numpy as jnp

from jaxcluster.core.keys import Stream, between
from jaxcluster.core.policy import Policy
from jaxcluster.dynamics.arrays import count, masked_argmin, running_count, take
from jaxcluster.envs.placement import nodes
from jaxcluster.envs.placement.fgd import Fgd
from jaxcluster.envs.placement.least_waste import LeastWaste
from jaxcluster.envs.placement.types import WHOLE, Nodes, Observation, Pod

# The scores are scaled by the largest node of Alibaba's cluster, whatever the cluster at hand.
_CPU, _GPU = 128_000, 8_000


class _Scoring(Policy[Observation, jax.Array]):
    """On the chosen node, a sharing pod takes the fullest GPU that has room."""

    @abc.abstractmethod
    def _scores(self, pod: Pod, cluster: Nodes, free: jax.Array) -> jax.Array: ...

    def act(self, key: jax.Array, memory: tuple[()], observation: Observation) -> tuple[tuple[()], jax.Array]:
        pod, cluster = observation.pod, observation.nodes
        scores = self._scores(pod, cluster, cluster.free.astype(jnp.int32))
        node = jnp.maximum(masked_argmin(-scores, observation.node_mask), 0)
        gpu, _ = nodes.tightest_gpu(pod, nodes.at(cluster, node))
        return memory, jnp.stack([node, jnp.where(pod.shares, gpu, 0)])


@jax.tree_util.register_static
class DotProduct(_Scoring):
    """Takes the node whose free CPU and GPU have the least dot product with the pod's request."""

    def _scores(self, pod: Pod, cluster: Nodes, free: jax.Array) -> jax.Array:
        cpu, asked_cpu, gpu, asked_gpu = (part.astype(jnp.float32) for part in (cluster.cpu, pod.cpu, free, pod.demand))
        overlap = (cpu / _CPU) * (asked_cpu / _CPU) + (gpu / _GPU) * (asked_gpu / _GPU)
        return jnp.floor(100 * (1 - overlap / 2)).astype(jnp.int32)


@jax.tree_util.register_static
class BestFit(_Scoring):
    """Takes the node with the least CPU and GPU left over."""

    def _scores(self, pod: Pod, cluster: Nodes, free: jax.Array) -> jax.Array:
        left = cluster.cpu - pod.cpu + _CPU // _GPU * (free - pod.demand)
        return (2 * _CPU - left) // (2 * _CPU // 100)


@jax.tree_util.register_static
class Clustering(_Scoring):
    """Keeps pods that ask for the same number of GPUs together, on full nodes first."""

    def _scores(self, pod: Pod, cluster: Nodes, free: jax.Array) -> jax.Array:
        own, hosted = nodes.class_bit(pod), cluster.classes
        bonus = jnp.where(hosted == own, 75, jnp.where(hosted & own != 0, 50, jnp.where(hosted == 0, 25, 0)))
        return jnp.where(pod.gpus > 0, 25 * (_GPU - free) // _GPU + bonus, 0)


@jax.tree_util.register_static
class Packing(_Scoring):
    """Prefers a GPU in use, then an idle GPU of a node in use, and last the smallest idle node."""

    def _scores(self, pod: Pod, cluster: Nodes, free: jax.Array) -> jax.Array:
        size, (_, tightest) = cluster.size.astype(jnp.int32), nodes.tightest_gpu(pod, cluster)
        in_use = jnp.where(tightest < WHOLE, 100 - tightest // 100, 50 - pod.gpus)
        return jnp.where(pod.gpus > 0, jnp.where(free == WHOLE * size, 33 - size, in_use), 0)


@jax.tree_util.register_static
class RandomFit(Policy[Observation, jax.Array]):
    """Takes any node that fits with equal chance, and then any of its GPUs that has room."""

    def act(self, key: jax.Array, memory: tuple[()], observation: Observation) -> tuple[tuple[()], jax.Array]:
        for_node, for_gpu = Stream(key).uniform(2)
        node = _any_of(observation.node_mask, for_node)
        gpu = _any_of(take(observation.gpu_mask.T, node), for_gpu)
        return memory, jnp.stack([node, jnp.where(observation.pod.shares, gpu, 0)])


def _any_of(mask: jax.Array, uniform: jax.Array) -> jax.Array:
    """The index of a true entry, each as likely as another; 0 if there is none."""
    so_far = running_count(mask)
    return jnp.where(so_far[-1] > 0, count(so_far <= between(0, so_far[-1] - 1, uniform)), 0)


def by_name() -> dict[str, Policy]:
    return {
        "random": RandomFit(),
        "dot_product": DotProduct(),
        "clustering": Clustering(),
        "packing": Packing(),
        "best_fit": BestFit(),
        "fgd": Fgd(),
        "least_waste": LeastWaste(),
    }
