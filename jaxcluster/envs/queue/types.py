"""Sizes, parameters, state, observation and action of `Queue-v0`.

Times are whole seconds and sizes are thousandths of a GPU, both in int32, so the simulation has no rounding.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float32, Int32

from jaxcluster.core.settings import Params, carried, param
from jaxcluster.core.trees import named_leaves
from jaxcluster.dynamics.arrays import AnyArray
from jaxcluster.dynamics.outages import Log, Logged, Modelled

PARTS = 1000  # of a GPU
MOST_GPUS = 2_000_000
HORIZON = 2**30  # 34 years. An episode that gets there is truncated
LONGEST = 2**29  # of a job, and of a trace
SHARES = (1, 2, 4, 16, 64)  # the observation has a forecast for the cluster's size over each
SHORT = 10  # in a slowdown, a job counts as lasting at least this long


@dataclasses.dataclass(frozen=True)
class Layout:
    runners: int  # jobs that could ever run at once
    window: int
    users: int
    node_size: int
    commit: bool
    scored: tuple[int, int] | None = None  # the first row that counts and the one after the last, if not all do

    def if_scored(self, rows: jax.Array, values: jax.Array) -> jax.Array:
        """The `values` of these `rows`, with 0 for a job that does not count."""
        if self.scored is None:
            return values
        return jnp.where((rows >= self.scored[0]) & (rows < self.scored[1]), values, jnp.zeros_like(values))


class Jobs(struct.PyTreeNode):
    """A job in each row, in order of arrival."""

    number: Int32[AnyArray, " rows"]
    submit: Int32[AnyArray, " rows"]
    duration: Int32[AnyArray, " rows"]
    estimate: Int32[AnyArray, " rows"]  # what a scheduler is told of the duration
    size: Int32[AnyArray, " rows"]
    user: Int32[AnyArray, " rows"]

    def after(self, earlier: "Jobs") -> "Jobs":
        return jax.tree.map(jnp.append, earlier, self)


class Queued(struct.PyTreeNode):
    """A job in each place: first those that have started, which are never read, then those that wait, in any order.

    The later jobs are in the places of their own rows. So an arrival moves no job, and a start moves one.
    """

    row: Int32[AnyArray, " places"]
    submit: Int32[AnyArray, " places"]
    duration: Int32[AnyArray, " places"]
    estimate: Int32[AnyArray, " places"]
    size: Int32[AnyArray, " places"]

    @classmethod
    def of(cls, jobs: Jobs, rows: AnyArray) -> "Queued":
        return cls(rows, jobs.submit, jobs.duration, jobs.estimate, jobs.size)


class QueueParams(Params):
    """The traced parameters that every `Queue-v0` has. Its `default_params` are of one of four subclasses.

    Attributes:
        checkpoint_interval: The seconds of work between a job's checkpoints.
        checkpoint_cost: The seconds that a checkpoint adds to a job.
        restart_cost: The seconds that a job needs to start again after a fault.
    """

    checkpoint_interval: int = param(3600, "seconds of work between a job's checkpoints", low=1, high=LONGEST)
    checkpoint_cost: int = param(0, "seconds that a checkpoint adds to a job", low=0, high=86400)
    restart_cost: int = param(600, "seconds that a job needs to start again after a fault", low=0, high=86400)


class ModelledFaults(QueueParams):
    fault_multiplier: float = param(1.0, "the rate of node faults, over a real cluster's", low=0, high=1000)


class LoggedFaults(QueueParams):
    log: Log = carried()


class Generated(Params):
    load: float = param(0.8, "work that arrives, over what the cluster can do", low=0.01, high=100)


class Traced(Params):
    trace: Jobs = carried()
    load: float = param(1.0, "jobs arrive this many times as fast as in the trace", low=0.01, high=100)
    first_job: int = param(-1, "where in the trace the episode starts; -1 leaves that to the environment", low=-1)


class GeneratedParams(Generated, ModelledFaults):
    """`QueueParams` for generated jobs and modelled faults.

    Attributes:
        load: The work that arrives, as a share of what the cluster can do.
        fault_multiplier: The rate of node faults, as a multiple of a real cluster's.
    """


class TraceParams(Traced, ModelledFaults):
    """`QueueParams` for a trace and modelled faults.

    Attributes:
        trace: The trace's jobs.
        load: Jobs arrive this many times as fast as in the trace.
        first_job: Where in the trace the episode starts. -1 leaves that to the environment.
        fault_multiplier: The rate of node faults, as a multiple of a real cluster's.
    """


class GeneratedLogParams(Generated, LoggedFaults):
    """`QueueParams` for generated jobs and a fault log.

    Attributes:
        load: The work that arrives, as a share of what the cluster can do.
        log: The logged outages.
    """


class TraceLogParams(Traced, LoggedFaults):
    """`QueueParams` for a trace and a fault log.

    Attributes:
        trace: The trace's jobs.
        load: Jobs arrive this many times as fast as in the trace.
        first_job: Where in the trace the episode starts. -1 leaves that to the environment.
        log: The logged outages.
    """


AnyParams = GeneratedParams | TraceParams | GeneratedLogParams | TraceLogParams


class Setbacks(struct.PyTreeNode):
    """For each job, the runs that a fault ended."""

    count: Int32[Array, " rows"]
    first_start: Int32[Array, " rows"]
    held: Int32[Array, " rows"]  # seconds
    saved: Int32[Array, " rows"]  # seconds of work that checkpoints kept


class Checkpoints(struct.PyTreeNode):
    """The parameters of the same names, which hold for a whole episode."""

    interval: Int32[Array, ""]
    cost: Int32[Array, ""]
    restart_cost: Int32[Array, ""]


class Running(struct.PyTreeNode):
    """The jobs that hold GPUs. A free slot has size 0, and ends NEVER."""

    row: Int32[AnyArray, " runners"]
    size: Int32[AnyArray, " runners"]
    end: Int32[AnyArray, " runners"]
    due: Int32[AnyArray, " runners"]  # the end by its estimate
    freed: Int32[AnyArray, " runners"]  # the size of all jobs that are due no later, itself included


def _waitlist(jobs: Jobs, started: AnyArray) -> dict[str, Any]:
    order = np.argsort(started < 0, -1, stable=True).astype(np.int32)
    jobs = jax.tree.map(lambda column: np.take_along_axis(column, order, -1), jobs)
    return {"queued": Queued.of(jobs, order), "front": np.sum(started >= 0, -1, np.int32)}


class State(struct.PyTreeNode):
    layout: Layout = struct.field(pytree_node=False)
    jobs: Jobs
    started: Int32[AnyArray, " rows"]  # when a job's latest run began; -1 until then, and again after a fault
    setbacks: Setbacks
    queued: Queued
    running: Running
    checkpoints: Checkpoints
    outages: Modelled | Logged | None
    window: Int32[Array, " window"]  # the rows that the observation shows, or -1

    t: Int32[Array, ""]  # steps
    now: Int32[Array, ""]  # seconds
    origin: Float32[Array, ""]  # the trace's own time at which our clock shows 0
    arrived: Int32[Array, ""]  # the number of rows whose jobs have arrived
    front: Int32[Array, ""]  # the waiting jobs have the places of `queued` from here up to `arrived`
    next_submit: Int32[Array, ""]
    next_end: Int32[Array, ""]
    smallest: Int32[Array, ""]  # size of a waiting job, or NEVER
    unfinished: Int32[Array, ""]
    busy: Int32[Array, ""]  # jobs that run
    total: Int32[Array, ""]  # the size of the cluster
    up: Int32[Array, ""]  # of that, what works
    free: Int32[Array, ""]  # of that, what no job holds
    chosen: Int32[Array, ""]  # under `commit`, the row that blocks the others, or -1
    decision: Bool[Array, ""]  # the next action counts
    faults: Int32[Array, ""]
    used: Float32[Array, ""] | None = None  # seconds of the whole cluster up to the last arrival, if not all jobs count

    @property
    def rows(self) -> Int32[Array, " rows"]:
        return jnp.arange(len(self.started), dtype=jnp.int32)

    @property
    def waiting(self) -> Bool[Array, " rows"]:
        return (self.rows < self.arrived) & (self.started < 0)

    def with_waitlist(self) -> "State":
        """On the host, with `queued` and `front` worked out from the other fields. It takes a batch too."""
        return self.replace(**_waitlist(self.jobs, self.started))

    @staticmethod
    def _newer_fields(stored: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """`queued` and `front`, which the checkpoints of release 0.1 lack."""
        jobs = Jobs(*(stored[f"jobs.{field.name}"] for field in dataclasses.fields(Jobs)))
        return named_leaves(_waitlist(jobs, stored["started"]))

    @property
    def terminated(self) -> Bool[Array, ""]:
        return self.unfinished == 0

    @property
    def out_of_time(self) -> Bool[Array, ""]:
        return self.now >= HORIZON


class Pick(struct.PyTreeNode):
    """The action of a policy that sees the whole queue: a row of `state.jobs`, or -1 to wait."""

    row: Int32[Array, ""]


class Window(struct.PyTreeNode):
    """The waiting jobs that an observation shows. Forecasts follow the running jobs' estimates.

    Attributes:
        present: Whether the place has a job. If not, its other fields are 0.
        size: The GPUs that the job needs.
        estimate: Its expected run time, in seconds.
        age: The seconds since it arrived.
        ready_in: The seconds until it fits, if nothing else starts.
        spare: The GPUs that it will leave free then.
    """

    present: Bool[Array, " window"]
    size: Float32[Array, " window"]
    estimate: Int32[Array, " window"]
    age: Int32[Array, " window"]
    ready_in: Int32[Array, " window"]
    spare: Float32[Array, " window"]


class Cluster(struct.PyTreeNode):
    """The GPUs and the running jobs of an observation.

    Attributes:
        total: The number of GPUs.
        up: The GPUs that work.
        free: The working GPUs that no job holds.
        running: The number of running jobs.
        next_due: The seconds until the first of them is expected to end.
        committed: The GPU-seconds that they are still expected to need.
        ready_in: As in `Window`, for a job of all, 1/2, 1/4, 1/16 and 1/64 of the cluster.
        spare: Likewise.
    """

    total: Float32[Array, ""]
    up: Float32[Array, ""]
    free: Float32[Array, ""]
    running: Int32[Array, ""]
    next_due: Int32[Array, ""]
    committed: Float32[Array, ""]
    ready_in: Int32[Array, "5"]
    spare: Float32[Array, "5"]


class Backlog(struct.PyTreeNode):
    """Totals over all the waiting jobs, including those outside the window.

    Attributes:
        jobs: Their number.
        size: The GPUs that they need.
        work: The GPU-seconds that they are expected to need.
        urgency: The bounded slowdown that each second of waiting adds to them.
    """

    jobs: Int32[Array, ""]
    size: Float32[Array, ""]
    work: Float32[Array, ""]
    urgency: Float32[Array, ""]


class Observation(struct.PyTreeNode):
    """What a scheduler sees of `Queue-v0`. Its action is a place in the window, or the window's length to wait.

    Attributes:
        jobs: The window: the oldest job, then the shortest that fit, then the shortest that do not.
        cluster: The GPUs and the running jobs.
        queue: Totals over all the waiting jobs.
        time: The clock, in seconds.
        upcoming: The jobs that are yet to arrive.
        action_mask: The legal actions. The last one waits.
    """

    jobs: Window
    cluster: Cluster
    queue: Backlog
    time: Int32[Array, ""]
    upcoming: Int32[Array, ""]
    action_mask: Bool[Array, " window+1"]
