"""What the trust environments have in common: kinds of action and of worker, masks, and features for a network."""

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float32, Int32

from jaxcluster.core.errors import look_up
from jaxcluster.core.flat_action import Block, NumberedActions
from jaxcluster.core.spaces import MultiDiscrete


class Action(enum.IntEnum):
    """The type of an action, which is the first of its integers."""

    ALLOCATE = 0
    PREEMPT = 1
    REQUEST_INFO = 2
    VERIFY = 3
    TICK = 4


# As plain integers, which take the dtype of whatever array they meet.
ALLOCATE, PREEMPT, REQUEST_INFO, VERIFY, TICK = map(int, Action)
RELIABLE, OVERREPORTER, SLOW, ADVERSARIAL, DEGRADING = range(5)

GPU_MEMORY = 80  # GB


class Masks(struct.PyTreeNode):
    """Which actions (type, job, gpu, worker) are legal. A field that a type does not use is free.

    Attributes:
        type: Whether each `Action` has some legal form.
        allocate: The jobs that may be allocated. `preempt`, `request_info` and `verify` are the same for their types.
        gpu: The GPUs that an allocation may name.
        worker: The workers that an allocation may name.
    """

    type: Bool[Array, "5"]
    allocate: Bool[Array, " jobs"]
    preempt: Bool[Array, " jobs"]
    request_info: Bool[Array, " jobs"]
    verify: Bool[Array, " jobs"]
    gpu: Bool[Array, " gpus"]
    worker: Bool[Array, " workers"]

    @property
    def job(self) -> Bool[Array, "4 jobs"]:
        """The four job masks, by type."""
        return jnp.stack([self.allocate, self.preempt, self.request_info, self.verify], axis=-2)


class ActionLayout(NamedTuple):
    """How an environment writes the choices of type, job, GPU and worker as its integers."""

    unused: int = 0  # stands for a part that the type does not use
    reports_name_a_worker: bool = False  # so `REQUEST_INFO` and `VERIFY` use that part too
    flags: int = 0  # further integers at the end. Agents leave them at 0, and a flat `VERIFY` may set them

    def uses(self, kind: Array) -> tuple[Array, Array, Array]:
        """Whether an action of this type names a job, a GPU and a worker."""
        allocates, reports = kind == ALLOCATE, (kind == REQUEST_INFO) | (kind == VERIFY)
        return kind != TICK, allocates, allocates | reports & self.reports_name_a_worker

    def action(self, kind: Array, job: Array, gpu: Array, worker: Array) -> Array:
        parts = zip(self.uses(kind), (job, gpu, worker), strict=True)
        arguments = [jnp.where(used, part, self.unused) for used, part in parts]
        return jnp.stack([kind, *arguments, *[jnp.zeros_like(kind)] * self.flags])

    def numbered(self, own: MultiDiscrete) -> NumberedActions:
        """The flat action, in which only the parts that a type uses vary."""
        (job, gpu, worker), unused = (range(high + 1) for high in own.high[1:4]), [self.unused]
        reporter = worker if self.reports_name_a_worker else unused
        plain, flagged = [[0]] * self.flags, [[0, 1]] * self.flags
        blocks: list[Block] = [
            [[ALLOCATE], job, gpu, worker, *plain],
            [[PREEMPT], job, unused, unused, *plain],
            [[REQUEST_INFO], job, unused, reporter, *plain],
            [[VERIFY], job, unused, reporter, *flagged],
            [[TICK], unused, unused, unused, *plain],
        ]

        def legal(observation: Any) -> list[Any]:
            def along(axis: int, mask: Array) -> Array:
                return mask.reshape(-1, *[1] * (len(own.nvec) - 1 - axis))

            masks = observation.masks
            allocate = along(1, masks.allocate) & along(2, masks.gpu) & along(3, masks.worker)
            return [allocate, *(along(1, mask) for mask in (masks.preempt, masks.request_info, masks.verify)), True]

        return NumberedActions(own, blocks, legal)


class FeatureNames(NamedTuple):
    """The name of each feature in the tables of `Entities`, in order."""

    jobs: Sequence[str] = ()
    gpus: Sequence[str] = ()
    workers: Sequence[str] = ()
    cluster: Sequence[str] = ()


class Entities(struct.PyTreeNode):
    """An observation as float32 features, each near the unit range at any cluster size.

    Attributes:
        jobs: A row for each feature, and a column for each job. `gpus` and `workers` are laid out alike.
        shown: The jobs that still matter.
        cluster: Features of the whole cluster.
        masks: The legal actions.
        owner: Each job's worker or -1, for a network that is to link the two; None unless it is asked for.
        names: The names of the features.
    """

    jobs: Float32[Array, "job_features jobs"]
    shown: Bool[Array, " jobs"]
    gpus: Float32[Array, "gpu_features gpus"]
    workers: Float32[Array, "worker_features workers"]
    cluster: Float32[Array, " cluster_features"]
    masks: Masks
    owner: Int32[Array, " jobs"] | None = None
    layout: ActionLayout = struct.field(pytree_node=False, default=ActionLayout())
    names: FeatureNames = struct.field(pytree_node=False, default=FeatureNames())

    def feature(self, table: str, name: str) -> Array:
        """One feature by its name, such as `feature("jobs", "priority")`.

        Args:
            table: "jobs", "gpus", "workers" or "cluster".
            name: One of `names` for that table.

        Returns:
            Its value for each entity of the table, or a scalar for the cluster.
        """
        places = {one: place for place, one in enumerate(look_up("table", table, self.names._asdict()))}
        return getattr(self, table)[look_up(f"feature of {table}", name, places)]


@runtime_checkable
class HasEntities(Protocol):
    """An observation that the networks of the trust environments can read."""

    def entities(self) -> Entities: ...


def rows(*features: ArrayLike) -> Array:
    return jnp.stack([jnp.asarray(feature, jnp.float32) for feature in features])
