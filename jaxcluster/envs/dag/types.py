"""Parameters, state and observation of `Dag-v0`. The state's times are whole milliseconds.

An active job lives in a slot. A stage's *cell* is its slot times the stages of the largest job, plus its own index.
"""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from jaxcluster.core.settings import Params, carried, param, probability
from jaxcluster.dynamics.outages import NEVER, Modelled
from jaxcluster.dynamics.packed import Bits, Packed

MOST_EXECUTORS = MOST_SLOTS = 1024
HORIZON = 2**30  # 12 days. An episode that gets there is truncated
REWARD_UNIT = 100_000  # job-milliseconds

POOLED, RUNNING, WAITING, MOVING, DOWN = range(5)  # a WAITING executor is on offer, or about to be dispatched
NO_JOB, NO_STAGE = 2047, 255
NO_SOURCE, POOL = -1, -2  # any other source of a commitment is a cell
DONE = 256  # a stage's `phase`, plus the time at which it was done


class Tables(struct.PyTreeNode):
    """The kinds of job, as [kinds, stages] unless noted."""

    tasks: Any
    parents: Any  # [kinds, stages, words], a bit for each
    children: Any  # bool[kinds, stages, stages]
    phase: Any  # at the job's arrival
    mean: Any  # seconds of a task
    longest: Any  # milliseconds that a task can take
    path: Any  # seconds of work on the longest way from the stage to the job's end
    work: Any  # [kinds], seconds
    lists: Any  # [kinds x stages x levels x 3, 2]: a list's start in `durations`, and twice its length, plus 1 if cold
    durations: Any


class DagParams(Params):
    tables: Tables = carried()
    moving_delay: float = param(2.0, "seconds that an executor needs to move to another job", low=0, high=3600)
    warmup_delay: float = param(1.0, "seconds added to its first task, unless measured", low=0, high=3600)
    random_durations: bool = param(True, "false takes the middle entry of each list of durations")
    fault_multiplier: float = param(0.0, "the rate of executor faults; 1 is once in 9 hours each", low=0, high=1000)
    straggler_probability: float = probability(0.0, "an executor is slow for the whole episode")
    straggler_slowdown: float = param(3.0, "its tasks take this many times as long", low=1, high=100)


class DrawnParams(DagParams):
    """Of episodes that draw their jobs."""


class StreamParams(DrawnParams):
    arrival_gap: float = param(25.0, "mean seconds between arrivals, which are Poisson", low=0, high=86400)


class SequenceParams(DagParams):
    arrival: Any = carried()


class Post(Packed):
    """What an executor is doing. A MOVING one has its destination here; a POOLED one with NO_JOB is free for any."""

    job = Bits(11)
    stage = Bits(8)
    status = Bits(3)
    slow = Bits()


class Commitment(Packed):
    """`count` executors are to go to a stage, or with NO_JOB to idle."""

    job = Bits(11)
    stage = Bits(8)
    foreign = Bits()  # from outside that job
    count = Bits(11)


class Tasks(Packed):
    """A stage's counts."""

    unstarted = Bits(19)
    inbound = Bits(11)  # executors that are committed or moving to it
    picked = Bits()

    @property
    def demand(self) -> jax.Array:
        return self.unstarted - self.inbound


class Executors(struct.PyTreeNode):
    """[executors], padded with DOWN ones. Each has at most one event."""

    post: Post
    end: Any  # the event's time; NEVER for none, and -1 while WAITING
    order: Any  # the event's rank by age, times MOST_EXECUTORS, plus the executor's index


class Queues(struct.PyTreeNode):
    """[executors]. A source's commitments are all made in one round, so its first row is the head of its queue."""

    source: Any
    entry: Commitment


class Offer(struct.PyTreeNode):
    count: Any
    source: Any
    job: Any


class Rules(struct.PyTreeNode):
    """What holds for a whole episode."""

    seed: Any  # uint32[2], of the durations
    random_durations: Any
    moving_delay: Any
    warmup_delay: Any
    straggler_slowdown: Any


class Cluster(struct.PyTreeNode):
    """All that an executor's event reads or changes."""

    rules: Rules
    kind: Any  # [slots]
    number: Any  # [slots], the job's place in the order of arrival, or -1
    tasks: Tasks  # [cells]
    seniority: Any  # [slots], the jobs' ranks by age
    phase: Any  # [slots, stages]: minus the unfinished parents; once ready, its turn; then from DONE on
    executors: Executors
    queues: Queues
    offer: Offer
    now: Any
    until: Any  # the next arrival or outage, before which the executors' events are handled
    next_arrival: Any
    task_ends: Any
    draws: Any
    backups: Any

    @property
    def width(self) -> int:
        return self.phase.shape[1]

    @property
    def precedence(self) -> jax.Array:
        """[cells], rising with the age of the job and then with the stage. The low bits are the slot and the stage."""
        slots, stages = (jnp.arange(size, dtype=jnp.int32) for size in self.phase.shape)
        return ((self.seniority << 18 | slots << 8)[:, None] | stages).ravel()


class Jobs(struct.PyTreeNode):
    """[jobs], in order of arrival."""

    kind: Any
    arrival: Any
    completion: Any  # NEVER until then
    allowance: Any  # seconds, within which it counts as prompt


class State(struct.PyTreeNode):
    cluster: Cluster
    jobs: Jobs
    outages: Modelled
    admitted: Any
    t: Any
    decisions: Any
    faults: Any
    lost_tasks: Any
    delayed_jobs: Any
    decision: Any
    terminated: Any
    stall: Any  # float32, once stalled or cut off, the milliseconds until the unfinished jobs count as done

    @property
    def unfinished(self) -> jax.Array:
        return self.jobs.completion == NEVER


class SeenJobs(struct.PyTreeNode):
    """[slots]. Times are in seconds."""

    active: Any
    number: Any
    age: Any
    work: Any
    attached: Any
    holding: Any
    is_source: Any


class SeenStages(struct.PyTreeNode):
    """[slots, stages]"""

    unstarted: Any
    running: Any
    demand: Any
    duration: Any
    path: Any
    turn: Any
    schedulable: Any
    parents: Any  # [slots, stages, words]


class Observation(struct.PyTreeNode):
    jobs: SeenJobs
    stages: SeenStages
    offered: Any
    up: Any
    time: Any
    waiting: Any
    upcoming: Any
    executors: int = struct.field(pytree_node=False)

    @property
    def edges(self) -> jax.Array:
        """bool[slots, child, parent]"""
        words, width = self.stages.parents, self.stages.parents.shape[-2]
        bits = words[..., None] >> jnp.arange(min(width, 32), dtype=jnp.int32) & 1
        return bits.reshape(*words.shape[:-1], -1)[..., :width] != 0

    @property
    def idle(self) -> jax.Array:
        """The action that idles all executors on offer."""
        return jnp.stack([jnp.int32(-1), jnp.int32(0), jnp.maximum(self.offered, 1)])

    @property
    def base(self) -> jax.Array:
        """[slots]: the executors that a job has if it gets none of those on offer."""
        return self.jobs.holding - jnp.where(self.jobs.is_source, self.offered, 0)
