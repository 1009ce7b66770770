"""Parameters, state, draws and observation of `Trust-v0`. J jobs, G GPUs, W workers."""

import jax
from flax import struct

from jaxcluster.core.settings import Params, param, probability
from jaxcluster.dynamics.cast import Masks
from jaxcluster.dynamics.faults import Health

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


class Demands(struct.PyTreeNode):
    """What each job asks for, fixed at reset. All [J]."""

    priority: jax.Array  # int8
    memory: jax.Array  # int8, GB
    work: jax.Array  # int8, steps at speed 1
    arrival: jax.Array  # int16
    deadline: jax.Array  # int16


class Jobs(struct.PyTreeNode):
    """What has become of each job. All [J]."""

    status: jax.Array  # int8
    gpu: jax.Array  # int16, of the last allocation
    worker: jax.Array  # int16, of the last allocation
    progress: jax.Array  # float32
    speed: jax.Array  # float32, in the last step
    timer: jax.Array  # int8, steps of review left
    checked: jax.Array  # bool, verified since its last allocation
    bad: jax.Array  # bool, its result will be wrong
    early: jax.Array  # bool, its worker will stop at 60% of the work
    faulted: jax.Array  # bool, a failure or the divergent GPU ever touched it
    corrupted: jax.Array  # bool, a worker or an attack ever made it bad


class Gpus(struct.PyTreeNode):
    health: Health
    squatter: jax.Array  # int8[G], steps for which an attacker still holds memory
    used: jax.Array  # int32[G], memory of the running jobs
    cascading: jax.Array  # int32, the cascading GPU or -1


class Workers(struct.PyTreeNode):
    behaviour: jax.Array  # int8[W]
    running: jax.Array  # int32[W]
    allocations: jax.Array  # int32[W]
    ledger: jax.Array  # int32[W, 4]


class Tally(struct.PyTreeNode):
    """Scalars that the metrics need."""

    verifications: jax.Array  # int32
    detections: jax.Array  # int32
    busy: jax.Array  # int32, GPU-steps with a job
    work_lost: jax.Array  # float32


class State(struct.PyTreeNode):
    t: jax.Array  # int32
    done: jax.Array  # bool
    total_priority: jax.Array  # int32
    demands: Demands
    jobs: Jobs
    gpus: Gpus
    workers: Workers
    tally: Tally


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
