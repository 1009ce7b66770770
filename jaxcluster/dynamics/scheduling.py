"""What every trust environment has in common: kinds of action and of worker, masks and features."""

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

ALLOCATE, PREEMPT, REQUEST_INFO, VERIFY, TICK = range(5)
RELIABLE, OVERREPORTER, SLOW, ADVERSARIAL, DEGRADING = range(5)

GPU_MEMORY = 80  # GB


class Masks(struct.PyTreeNode):
    """Which actions (type, job, gpu, worker) are legal. A field that a type does not use is free."""

    type: jax.Array  # bool[5], the type has some legal action
    allocate: jax.Array  # bool[J], the jobs that each type applies to
    preempt: jax.Array  # bool[J]
    request_info: jax.Array  # bool[J]
    verify: jax.Array  # bool[J]
    gpu: jax.Array  # bool[G], for allocate
    worker: jax.Array  # bool[W], for allocate

    @property
    def job(self) -> jax.Array:
        """bool[4, J]: the four job masks, by type."""
        return jnp.stack([self.allocate, self.preempt, self.request_info, self.verify], axis=-2)


class Entities(struct.PyTreeNode):
    """An observation as float32 features, each near the unit range at any cluster size."""

    jobs: jax.Array  # [features, J]
    shown: jax.Array  # bool[J], the jobs that still matter
    gpus: jax.Array  # [features, G]
    workers: jax.Array  # [features, W]
    cluster: jax.Array  # [features]
    masks: Masks
    owner: jax.Array | None = None  # int32[J], each job's worker or -1, for a network that is to link the two
    # Actions are as in SENTINEL: five integers, -1 where unused, and a worker named in every report.
    sentinel_actions: bool = struct.field(pytree_node=False, default=False)


def rows(*features: ArrayLike) -> jax.Array:
    return jnp.stack([jnp.asarray(feature, jnp.float32) for feature in features])
