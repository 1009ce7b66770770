"""Constants, parameters, state and draws of `Autotune-v0`. Arrays of three run from high priority to low."""

import jax
import numpy as np
from flax import struct

from jaxcluster.core.settings import Params, param, probability

ACTIONS = (
    "do_nothing",
    "batch_up",
    "batch_down",
    "pool_up",
    "pool_down",
    "promote",
    "demote",
    "throughput_mode",
    "lightweight_mode",
    "preempt_low",
)
NOTHING, BATCH_UP, BATCH_DOWN, POOL_UP, POOL_DOWN, PROMOTE, DEMOTE, THROUGHPUT, LIGHTWEIGHT, PREEMPT = range(10)


def _table(*values: float) -> np.ndarray:
    return np.array(values, np.float32)


STEPS_PER_DAY = 288
GPU_RATE = 100  # requests in a step, at the first batch size and in the normal mode
REWARD_UNIT = 1000  # requests

# By priority.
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
    """All int32."""

    up: jax.Array
    down: jax.Array  # under repair
    starting: jax.Array  # bit i: a GPU is up after i + 1 more steps
    batch: jax.Array  # an index into the tables
    mode: jax.Array
    mode_left: jax.Array  # steps
    preempted: jax.Array  # steps for which low-priority work holds no GPUs

    @property
    def size(self) -> jax.Array:
        """The GPUs that are paid for."""
        return self.up + self.down + jax.lax.population_count(self.starting)


class Tally(struct.PyTreeNode):
    """Sums over the episode, all float32."""

    arrived: jax.Array
    served: jax.Array
    violated: jax.Array
    failed: jax.Array
    waited: jax.Array  # request-steps
    gpus: jax.Array  # GPU-steps
    utilization: jax.Array


class State(struct.PyTreeNode):
    max_gpus: int = struct.field(pytree_node=False)
    t: jax.Array  # int32
    start: jax.Array  # int32, the step of the day at t = 0
    waiting: jax.Array  # float32[3, 3], by queue and by the priority that the requests came with
    age: jax.Array  # float32[3], the mean wait so far, by that priority
    burst: jax.Array  # int32, the priority that has a burst, or -1
    drift: jax.Array  # float32
    pool: Pool
    utilization: jax.Array  # float32, in the last step
    failure_rate: jax.Array  # likewise
    tally: Tally


class Draws(struct.PyTreeNode):
    """All the chance in one step, as uniform float32 on [0, 1). An event happens when its draw is low."""

    arrivals: jax.Array  # [3]
    burst: jax.Array  # one begins, or ends
    burst_priority: jax.Array
    failure: jax.Array
    repair: jax.Array
    drift: jax.Array
