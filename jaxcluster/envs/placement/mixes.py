"""A `Workload` from a list of pods, or drawn at random."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.keys import Stream, between
from jaxcluster.dynamics.arrays import take
from jaxcluster.envs.placement.types import ANY_MODEL, SHARE_STEP, WHOLE, Cluster, Mix, MixParams, Pod, Workload
from jaxcluster.workloads.placement.lists import PodList

_TYPICAL_PERCENT = 95
_GENERATED_PODS = 8000  # what the counts of a generated mix add up to, roughly

# The distinct pods of a generated mix: their class, their GPUs, and the least and the most cores for each GPU.
_CPU_ONLY, _SHARING, _SINGLE, _MULTI = range(4)
_CLASS, _GPUS, _FEWEST_CORES, _MOST_CORES = np.array(
    [(_CPU_ONLY, 0, 6, 30)] * 6
    + [(_SHARING, 1, 3, 9)] * 20
    + [(_SINGLE, 1, 4, 18)] * 16
    + [(_MULTI, gpus, 6, 12) for gpus in (2, 2, 4, 4, 8, 8)],
    np.int32,
).T
GENERATED_KINDS = len(_CLASS)


def of_list(listed: PodList) -> Workload:
    """It runs on the host, once."""
    rows = np.stack([listed.cpu, listed.memory, listed.gpus, listed.share, listed.models], axis=1)
    distinct, counts = np.unique(rows, axis=0, return_counts=True)
    _, example, shape = np.unique(distinct[:, [0, 2, 3]], axis=0, return_index=True, return_inverse=True)
    pods = Pod(*np.column_stack([distinct, shape]).T.astype(np.int32))

    requests = np.stack([listed.cpu, listed.share, listed.gpus, listed.spec], axis=1)
    _, first, sizes = np.unique(requests, axis=0, return_index=True, return_counts=True)
    order = np.argsort(sizes, kind="stable")[::-1]  # of equally common requests, the larger comes first
    common = order[100 * (np.cumsum(sizes[order]) - sizes[order]) < _TYPICAL_PERCENT * len(rows)]
    typical = Pod(*np.column_stack([rows[first[common]], np.zeros_like(common)]).T.astype(np.int32))

    shapes = jax.tree.map(lambda field: field[example], pods)
    with jax.ensure_compile_time_eval():
        return jax.device_get(_workload(pods, counts.astype(np.int32), shapes, typical, sizes[common].astype(np.int32)))


@jax.jit
def _workload(pods: Pod, counts: jax.Array, shapes: Pod, typical: Pod, weights: jax.Array) -> Workload:
    number = counts.astype(jnp.float32)
    sharing = jnp.where(pods.shares, number, 0)
    larger = pods.share > SHARE_STEP * jnp.arange(WHOLE // SHARE_STEP + 1, dtype=jnp.int32)[:, None]
    larger_shares = 1 - jnp.where(larger, 0, sharing).sum(1) / jnp.maximum(sharing.sum(), 1)
    gpus = jnp.maximum((number * pods.demand).sum() / WHOLE, 1e-3)
    cpu, memory = (jnp.where(pods.gpus > 0, number * need, 0).sum() / gpus for need in (pods.cpu, pods.memory))
    mix = Mix(shapes, typical, weights, larger_shares, cpu, memory)
    return Workload(pods, jnp.cumsum(counts, dtype=jnp.int32), mix)


def generated(key: jax.Array, params: MixParams) -> Workload:
    """One episode's mix. As in Alibaba's list, a few requests are very common and many are rare."""
    stream = Stream(key)
    stray = jnp.exp2(params.variety * (2 * stream.uniform(5) - 1))
    size, cores, per_core, popularity, fussy = stream.uniform(5, GENERATED_KINDS)

    share = jnp.where(_CLASS == _SHARING, 10 * between(5, 85, jnp.sqrt(size)), WHOLE * np.minimum(_GPUS, 1))
    scale = params.cpu_scale * jnp.sqrt(stray[4]) * np.maximum(_GPUS, 1)
    cpu = (_FEWEST_CORES + (_MOST_CORES - _FEWEST_CORES) * cores) * scale
    constrained = (fussy < params.constrained_share * stray[3]) & (_GPUS > 0)
    pods = Pod(
        cpu=100 * (10 * cpu).astype(jnp.int32),
        memory=(1024 * cpu * (1.5 + 4 * per_core)).astype(jnp.int32),
        gpus=jnp.asarray(_GPUS),
        share=share,
        models=jnp.where(constrained, _some_models(stream, params.cluster), ANY_MODEL),
        shape=jnp.arange(GENERATED_KINDS, dtype=jnp.int32),
    )

    cpu_only = jnp.minimum(params.cpu_only_share * stray[0], 0.5)
    sharing, multi = (
        jnp.minimum(part, 1) for part in (params.sharing_share * stray[1], params.multi_gpu_share * stray[2])
    )
    of_gpu_pods = jnp.stack([sharing, (1 - sharing) * (1 - multi), (1 - sharing) * multi])
    by_class = jnp.concatenate([cpu_only[None], (1 - cpu_only) * of_gpu_pods])
    weight = jnp.exp(4 * popularity)
    within = weight / jnp.where(_CLASS[:, None] == _CLASS, weight, 0).sum(1)
    counts = jnp.round(_GENERATED_PODS * by_class[_CLASS] * within).astype(jnp.int32)

    rank = counts * GENERATED_KINDS + pods.shape
    commoner = jnp.where(rank > rank[:, None], counts, 0).sum(1, dtype=jnp.int32)
    typical = 100 * commoner < _TYPICAL_PERCENT * counts.sum(dtype=jnp.int32)
    return _workload(pods, counts, pods, pods, jnp.where(typical, counts, 0))


def _some_models(stream: Stream, cluster: Cluster) -> jax.Array:
    """For each pod, the models of one or two nodes taken at random."""
    node, other = stream.integers(0, len(cluster.kind) - 1, 2, GENERATED_KINDS)
    other = jnp.where(stream.uniform(GENERATED_KINDS) < 0.5, node, other)
    first, second = (1 << take(cluster.kinds.model, take(cluster.kind, index)) for index in (node, other))
    return first | second
