"""Constants, parameters, state and draws of `Autotune-v0`. Arrays of three run from high priority to low."""

import enum

import jax
import numpy as np
from flax import struct
from jaxtyping import Array, Float32, Int32

from jaxcluster.core.settings import Params, param, probability


class Action(enum.IntEnum):
    """The ten actions. Their names, in lower case, are `ACTIONS`."""

    DO_NOTHING = 0
    BATCH_UP = 1
    BATCH_DOWN = 2
    POOL_UP = 3
    POOL_DOWN = 4
    PROMOTE = 5
    DEMOTE = 6
    THROUGHPUT_MODE = 7
    LIGHTWEIGHT_MODE = 8
    PREEMPT_LOW = 9


class Entry(enum.IntEnum):
    """The index of each of the eight numbers, as in `observation[Entry.DRIFT_SCORE]`. Each is between 0 and 1."""

    QUEUE_HIGH = 0
    QUEUE_MEDIUM = 1
    QUEUE_LOW = 2
    GPU_UTILIZATION = 3
    AVG_SLA_URGENCY = 4
    COST_PRESSURE = 5
    DRIFT_SCORE = 6
    FAILURE_RATE = 7


class Setting(enum.IntEnum):
    """The index of each of the six numbers that follow the eight when the option `show_settings` is on."""

    BATCH_SIZE = 8
    GPUS_UP = 9
    GPUS_STARTING = 10
    THROUGHPUT_LEFT = 11
    LIGHTWEIGHT_LEFT = 12
    PREEMPTION_LEFT = 13


Observation = Float32[Array, " entries"]
"""The eight numbers of `Entry`, and with `show_settings` the six of `Setting`."""

ACTIONS = tuple(action.name.lower() for action in Action)
"""The actions' names, by number."""

# The rules use plain integers, which JAX types weakly. A member of an enum would be int64 in its 64-bit mode.
NOTHING, BATCH_UP, BATCH_DOWN, POOL_UP, POOL_DOWN, PROMOTE, DEMOTE, THROUGHPUT, LIGHTWEIGHT, PREEMPT = map(int, Action)


def _table(*values: float) -> np.ndarray:
    return np.array(values, np.float32)


STEPS_PER_DAY = 288
GPU_RATE = 100  # requests in a step, at the first batch size and in the normal mode
REWARD_UNIT = 1000  # requests

# By priority.
HIGH, MEDIUM, LOW = range(3)
LIMITS = _table(1_000, 5_000, 10_000)
MIX = _table(0.25, 0.4, 0.35)
VALUES = _table(1.5, 1, 0.5)
DEADLINES = _table(3, 8, 36)

# By batch size: 2, 4, 8, 16 and 32.
BATCH_SPEED = _table(0.6, 0.8, 1, 1.15, 1.25)
BATCH_DELAY = _table(0.1, 0.2, 0.4, 0.8, 1.6)
FIRST_BATCH, LAST_BATCH = 2, 4

# By mode.
NORMAL, FAST, LIGHT = range(3)
MODE_SPEED = _table(1, 1.4, 0.6)
MODE_PRICE = _table(1, 1.6, 0.7)
MODE_WEAR = _table(1, 4, 0)
MODE_STEPS = 4
RECOVERY = 0.1  # drift that a step of the lightweight mode removes

STARTUP_STEPS, REPAIR_STEPS, BURST_STEPS, PREEMPT_STEPS = 3, 12, 6, 4
LOW_SHARE = 0.25  # of the pool, which running low-priority work holds
DRIFT_ERRORS = 0.3  # the share of requests that fail at drift 1


class AutotuneParams(Params):
    """The traced parameters of `Autotune-v0`. In the reward, a request counts by the value of its priority.

    Attributes:
        arrival_rate: The requests in a step, on average over a day without bursts.
        burst_probability: The chance, per step, that a burst begins.
        burst_size: What a burst adds to one queue's arrivals, as a multiple of `arrival_rate`.
        failure_probability: The chance, per GPU and step, of a failure.
        drift_rate: The drift gained in a step, on average.
        throughput_weight: The reward for 1,000 requests served.
        latency_weight: The cost of 1,000 requests waiting for a step.
        cost_weight: The cost of a GPU for a step.
        sla_weight: The cost of 1,000 requests that expire or are turned away.
        failure_weight: The cost of a step in which every request fails.
    """

    arrival_rate: float = param(800.0, "requests in a step, on average over a day, without bursts", low=0, high=1e9)
    burst_probability: float = probability(0.02, "a burst begins, per step")
    burst_size: float = param(0.8, "what a burst adds to one queue's arrivals, in arrival rates", low=0, high=1000)
    failure_probability: float = probability(0.002, "a GPU fails, per GPU and step")
    drift_rate: float = probability(0.005, "drift gained in a step, on average")
    throughput_weight: float = param(1.0, "paid for 1,000 requests served", low=0, high=1e6)
    latency_weight: float = param(0.1, "cost of 1,000 requests waiting for a step", low=0, high=1e6)
    cost_weight: float = param(0.03, "cost of a GPU for a step", low=0, high=1e6)
    sla_weight: float = param(1.0, "cost of 1,000 requests that expire or are turned away", low=0, high=1e6)
    failure_weight: float = param(0.5, "cost of a step in which every request fails", low=0, high=1e6)


class Pool(struct.PyTreeNode):
    """The GPUs, and the settings that actions change."""

    up: Int32[Array, ""]
    down: Int32[Array, ""]  # under repair
    starting: Int32[Array, ""]  # bit i: a GPU is up after i + 1 more steps
    batch: Int32[Array, ""]  # an index into the tables
    mode: Int32[Array, ""]
    mode_left: Int32[Array, ""]  # steps
    preempted: Int32[Array, ""]  # steps for which low-priority work holds no GPUs

    @property
    def size(self) -> jax.Array:
        """The GPUs that are paid for."""
        return self.up + self.down + jax.lax.population_count(self.starting)


class Tally(struct.PyTreeNode):
    """Sums over the episode."""

    arrived: Float32[Array, ""]
    served: Float32[Array, ""]
    violated: Float32[Array, ""]
    failed: Float32[Array, ""]
    waited: Float32[Array, ""]  # request-steps
    gpus: Float32[Array, ""]  # GPU-steps
    utilization: Float32[Array, ""]


class State(struct.PyTreeNode):
    max_gpus: int = struct.field(pytree_node=False)
    t: Int32[Array, ""]
    start: Int32[Array, ""]  # the step of the day at t = 0
    waiting: Float32[Array, "3 3"]  # by queue and by the priority that the requests came with
    age: Float32[Array, "3"]  # the mean wait so far, by that priority
    burst: Int32[Array, ""]  # the priority that has a burst, or -1
    drift: Float32[Array, ""]
    pool: Pool
    utilization: Float32[Array, ""]  # in the last step
    failure_rate: Float32[Array, ""]  # in the last step
    tally: Tally


class Draws(struct.PyTreeNode):
    """All the chance in one step, as uniform float32 on [0, 1). An event happens when its draw is low."""

    arrivals: Float32[Array, "3"]
    burst: Float32[Array, ""]  # one begins, or ends
    burst_priority: Float32[Array, ""]
    failure: Float32[Array, ""]
    repair: Float32[Array, ""]
    drift: Float32[Array, ""]
