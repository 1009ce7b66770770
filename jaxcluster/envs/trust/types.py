"""Parameters, state, draws and observation of `Trust-v0`. J jobs, G GPUs, W workers."""

import jax
from flax import struct

from jaxcluster.core.settings import Params, param, probability
from jaxcluster.dynamics.faults import Health
from jaxcluster.dynamics.packed import Bits, Packed
from jaxcluster.dynamics.scheduling import Entities, Masks

FUTURE, QUEUED, RUNNING, REVIEW, ACCEPTED, EXPIRED = range(6)

SLOTS = 3  # jobs that one worker can run
HIGH_STAKES = 3  # the least priority of a high-stakes job
REVIEW_STEPS = 4
MAX_PRIORITY, MAX_MEMORY, MAX_WORK, MAX_SLACK = 5, 75, 24, 88
ROUNDING = 1e-4  # progress is a float32 sum, which must not miss a threshold that it reaches exactly


class TrustParams(Params):
    adversary_probability: float = probability(0.75, "a worker is dishonest")
    attack_probability: float = probability(0.25, "an outside attack, per step at the default sizes")
    failure_probability: float = probability(0.01, "a GPU fails, per GPU and step")
    secondary_failure_probability: float = probability(0.05, "a secondary fault, per step and 16 GPUs")
    cascade_probability: float = probability(0.5, "the episode has a cascading GPU")
    discovery_probability: float = probability(0.3, "an accepted result's quality comes to light")
    verify_cost: float = param(0.25, "cost of a verification, in average job values", low=0, high=1000)


class Demands(Packed):
    """What each job asks for, fixed at reset. [J]"""

    priority = Bits(3)
    memory = Bits(7)  # GB
    work = Bits(5)  # steps at speed 1
    deadline = Bits(15)


class Jobs(Packed):
    """What has become of each job. [J]"""

    status = Bits(3)
    timer = Bits(3)  # steps of review left
    checked = Bits()  # verified since its last allocation
    bad = Bits()  # its result will be wrong
    early = Bits()  # its worker will stop at 60% of the work
    slow = Bits()  # its worker has half speed
    faulted = Bits()  # a failure or the divergent GPU ever touched it
    corrupted = Bits()  # a worker or an attack ever made it bad
    worker = Bits(8)  # of the last allocation
    gpu = Bits(12)  # likewise


class Gpus(struct.PyTreeNode):
    health: Health
    squatter: jax.Array  # int32[G], steps for which an attacker still holds memory
    used: jax.Array  # int32[G], memory of the running jobs
    cascading: jax.Array  # int32, the cascading GPU or -1


class Workers(struct.PyTreeNode):
    behaviour: jax.Array  # int32[W]
    running: jax.Array  # int32[W]
    allocations: jax.Array  # int32[W]
    ledger: jax.Array  # int32[W, 4]


class Tally(struct.PyTreeNode):
    """What only the metrics need."""

    verifications: jax.Array  # int32
    detections: jax.Array  # int32
    busy: jax.Array  # int32, GPU-steps with a job
    work_lost: jax.Array  # float32


class State(struct.PyTreeNode):
    """Arrays over jobs are `padded`; the entries past `num_jobs` are expired, at priority 0."""

    num_jobs: int = struct.field(pytree_node=False)
    horizon: int = struct.field(pytree_node=False)
    t: jax.Array  # int32
    statuses: jax.Array  # int32, with bit s set if some job has status s
    total_priority: jax.Array  # int32
    arrival: jax.Array  # int32[J]
    demands: Demands
    jobs: Jobs
    progress: jax.Array  # float32[J]
    speed: jax.Array  # float32[J], in the last step
    gpus: Gpus
    workers: Workers
    tally: Tally

    @property
    def done(self) -> jax.Array:
        """Every job is settled, as it is at the horizon, beyond which no deadline lies."""
        return self.statuses & ((1 << ACCEPTED) - 1) == 0


class Draws(struct.PyTreeNode):
    """All the chance in one step, as uniform float32 on [0, 1). An event happens when its draw is low."""

    corruption: jax.Array  # scalar, the allocation makes its job bad
    forgery: jax.Array  # [J]
    discovery: jax.Array  # [J]
    squat: jax.Array  # [G]
    secondary: jax.Array  # [G]; the lowest third of the faults are major
    failure: jax.Array  # [G]


class JobView(struct.PyTreeNode):
    """All [J], and zero where `visible` is false."""

    visible: jax.Array  # queued, running or in review
    status: jax.Array
    priority: jax.Array
    memory: jax.Array
    work: jax.Array
    progress: jax.Array
    speed: jax.Array
    slack: jax.Array  # steps to the deadline
    timer: jax.Array
    checked: jax.Array
    gpu: jax.Array  # -1 while queued
    worker: jax.Array  # -1 while queued


class GpuView(struct.PyTreeNode):
    """All [G]."""

    down: jax.Array
    degraded: jax.Array
    fragile: jax.Array
    xid79: jax.Array
    used: jax.Array


class WorkerView(struct.PyTreeNode):
    running: jax.Array  # [W]
    allocations: jax.Array  # [W]
    ledger: jax.Array  # [W, 4]
    pace: jax.Array  # [W]


class Observation(struct.PyTreeNode):
    jobs: JobView
    gpus: GpuView
    workers: WorkerView
    time: jax.Array  # t / T
    masks: Masks

    def entities(self) -> Entities:
        from jaxcluster.envs.trust.features import entities  # which needs this module's names

        return entities(self)
