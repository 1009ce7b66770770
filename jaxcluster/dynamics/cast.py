"""The kinds of action and of worker, numbered alike in every trust environment."""

import jax
from flax import struct

ALLOCATE, PREEMPT, REQUEST_INFO, VERIFY, TICK = range(5)
RELIABLE, OVERREPORTER, SLOW, ADVERSARIAL, DEGRADING = range(5)

GPU_MEMORY = 80  # GB


class Masks(struct.PyTreeNode):
    """Which actions (type, job, gpu, worker) are legal. A field that a type does not use is free."""

    type: jax.Array  # bool[5], the type has some legal action
    job: jax.Array  # bool[4, J], a row for each type but tick
    gpu: jax.Array  # bool[G], for allocate
    worker: jax.Array  # bool[W], for allocate
