"""Sizes, parameters, state, observation and action of `Queue-v0`.

Times are whole seconds and sizes are thousandths of a GPU, both in int32, so the simulation has no rounding.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from jaxcluster.core.settings import Params, carried, param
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


class Jobs(struct.PyTreeNode):
    """A job in each row, in order of arrival."""

    number: Any
    submit: Any
    duration: Any
    estimate: Any  # what a scheduler is told of the duration
    size: Any
    user: Any


class QueueParams(Params):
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


class GeneratedParams(Generated, ModelledFaults): ...


class TraceParams(Traced, ModelledFaults): ...


class GeneratedLogParams(Generated, LoggedFaults): ...


class TraceLogParams(Traced, LoggedFaults): ...


class Setbacks(struct.PyTreeNode):
    """For each job, the runs that a fault ended."""

    count: Any
    first_start: Any
    held: Any  # seconds
    saved: Any  # seconds of work that checkpoints kept


class Checkpoints(struct.PyTreeNode):
    """The parameters of the same names, which hold for a whole episode."""

    interval: Any
    cost: Any
    restart_cost: Any


class Running(struct.PyTreeNode):
    """[runners]. A free slot has size 0, and ends NEVER."""

    row: Any
    size: Any
    end: Any
    due: Any  # the end by its estimate
    freed: Any  # the size of all jobs that are due no later, itself included


class State(struct.PyTreeNode):
    layout: Layout = struct.field(pytree_node=False)
    jobs: Jobs
    started: Any  # [rows], when a job's latest run began; -1 until then, and again after a fault
    setbacks: Setbacks
    running: Running
    checkpoints: Checkpoints
    outages: Modelled | Logged | None
    window: Any  # [window], the rows that the observation shows, or -1

    t: Any
    now: Any
    origin: Any  # float32, the trace's own time at which our clock shows 0
    arrived: Any  # rows
    next_submit: Any
    next_end: Any
    smallest: Any  # size of a waiting job, or NEVER
    unfinished: Any
    busy: Any  # jobs that run
    total: Any
    up: Any
    free: Any
    chosen: Any  # under `commit`, the row that blocks the others, or -1
    decision: Any
    faults: Any

    @property
    def rows(self) -> jax.Array:
        return jnp.arange(len(self.started), dtype=jnp.int32)

    @property
    def waiting(self) -> jax.Array:
        return (self.rows < self.arrived) & (self.started < 0)

    @property
    def terminated(self) -> jax.Array:
        return self.unfinished == 0

    @property
    def out_of_time(self) -> jax.Array:
        return self.now >= HORIZON


class Pick(struct.PyTreeNode):
    """The action of a policy that sees the whole queue: a row of `state.jobs`, or -1 to wait."""

    row: Any


class Window(struct.PyTreeNode):
    """[window]. Sizes are in GPUs and times in seconds."""

    present: Any
    size: Any
    estimate: Any
    age: Any
    ready_in: Any
    spare: Any


class Cluster(struct.PyTreeNode):
    total: Any
    up: Any
    free: Any
    running: Any
    next_due: Any
    committed: Any
    ready_in: Any  # [shares]: as in `Window`, for a job of each of the SHARES of the cluster
    spare: Any


class Backlog(struct.PyTreeNode):
    jobs: Any
    size: Any
    work: Any
    urgency: Any


class Observation(struct.PyTreeNode):
    jobs: Window
    cluster: Cluster
    queue: Backlog
    time: Any
    upcoming: Any
    action_mask: Any  # [window + 1]; the last action waits
