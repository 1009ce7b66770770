"""The rules of `Autotune-v0`, as a deterministic function of a state, an action and the step's draws."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxcluster.core.fusion import with_fusion_barrier
from jaxcluster.dynamics.arrays import count_down, one_hot, take
from jaxcluster.envs.autotune import types
from jaxcluster.envs.autotune.types import HIGH, LIMITS, LOW, MEDIUM, VALUES, AutotuneParams, Draws, Pool, State, Tally

# Submissions by hour relative to their mean, and the variance of their counts over the mean, on Helios's Venus.
_NIGHT = [0.90, 0.66, 0.60, 0.38, 0.27, 0.21, 0.19, 0.22, 0.37, 0.80, 1.29, 1.47]
_DAY = [1.16, 1.30, 1.56, 1.66, 1.73, 1.73, 1.28, 1.31, 1.34, 1.36, 1.15, 1.04]
_HOURS = np.arange(types.STEPS_PER_DAY) * 24 / types.STEPS_PER_DAY
DAILY_CYCLE = np.interp(_HOURS, np.arange(24), _NIGHT + _DAY, period=24).astype(np.float32)
DISPERSION = 14
_JUST_STARTED = 1 << types.STARTUP_STEPS - 1  # the bit of `Pool.starting` for a GPU that has just been added

TERMS = ("throughput", "latency", "cost", "sla_violations", "failures")


def share(part: jax.Array | np.ndarray, whole: jax.Array | np.ndarray) -> jax.Array:
    """part / whole within [0, 1], and 0 of nothing."""
    return jnp.clip(part / jnp.maximum(whole, 1e-6), 0, 1)


def sum3(values: jax.Array) -> jax.Array:
    """The sum over the first axis. Written out, it joins the loop around it, which a reduction would not."""
    return values[0] + values[1] + values[2]


def transition(
    state: State, action: jax.Array, draws: Draws, params: AutotuneParams
) -> tuple[State, jax.Array, dict[str, jax.Array]]:
    """One control interval: the next state, the reward, and the reward's terms."""
    pool, broke = _wear(adjusted(state.pool, action, state.max_gpus), draws, params)
    burst = _next_burst(state.burst, draws, params)
    arrived = _arrivals(state.start + state.t, burst, draws, params)
    waiting = _enqueue(_move(state.waiting, action), arrived)

    per_gpu = types.GPU_RATE * take(types.BATCH_SPEED, pool.batch) * take(types.MODE_SPEED, pool.mode)
    capacity = per_gpu * pool.up.astype(jnp.float32)
    taken = _service(sum3(waiting.T), capacity, pool.preempted > 0)
    tried, waiting, age, violated = _serve_and_expire(state, waiting, taken)

    # A GPU that breaks loses its share of the step's requests, and a preemption half of the low-priority ones.
    sound = (1 - types.DRIFT_ERRORS * state.drift**2) * (1 - broke / jnp.maximum(pool.up + broke, 1))
    evicted = one_hot(LOW, 3) & (action == types.PREEMPT) & (state.pool.preempted == 0)
    served = tried * sound * jnp.where(evicted, np.float32(0.5), np.float32(1))
    failed, waited = sum3(tried - served), sum3(waiting) + tried * take(types.BATCH_DELAY, pool.batch)
    failure_rate, utilization = share(failed, sum3(tried)), jnp.where(pool.up > 0, share(sum3(tried), capacity), 1)

    size = pool.size.astype(jnp.float32)
    terms = {
        "throughput": params.throughput_weight * sum3(VALUES * served) / types.REWARD_UNIT,
        "latency": params.latency_weight * sum3(VALUES * waited) / types.REWARD_UNIT,
        "cost": params.cost_weight * size * take(types.MODE_PRICE, pool.mode),
        "sla_violations": params.sla_weight * sum3(VALUES * violated) / types.REWARD_UNIT,
        "failures": params.failure_weight * failure_rate,
    }
    reward = terms["throughput"] - terms["latency"] - terms["cost"] - terms["sla_violations"] - terms["failures"]
    sums = Tally(sum3(arrived), sum3(served), sum3(violated), failed, sum3(waited), size, utilization)
    growth = 2 * draws.drift * params.drift_rate * take(types.MODE_WEAR, pool.mode)
    state = state.replace(
        t=state.t + 1,
        waiting=waiting,
        age=age,
        burst=burst,
        drift=jnp.clip(state.drift + jnp.where(pool.mode == types.LIGHT, -types.RECOVERY, growth), 0, 1),
        pool=aged(pool),
        utilization=utilization,
        failure_rate=failure_rate,
        tally=jax.tree.map(jnp.add, state.tally, sums),
    )
    return state, reward, terms


def _highest_bit(word: jax.Array) -> jax.Array:
    """`word` with only its highest set bit; 1 for 0."""
    return 1 << jnp.maximum(31 - jax.lax.clz(word), 0)


def adjusted(pool: Pool, action: jax.Array, max_gpus: int) -> Pool:
    """The action's effect on the settings. Shrinking gives up a starting GPU first, and then a broken one."""
    grows = (action == types.POOL_UP) & (pool.size < max_gpus)
    shrinks = (action == types.POOL_DOWN) & (pool.size > 1)
    cancels = shrinks & (pool.starting > 0)
    retires = shrinks & ~cancels & (pool.down > 0)
    newest = _highest_bit(pool.starting)
    switches = (action == types.THROUGHPUT) | (action == types.LIGHTWEIGHT)
    return Pool(
        up=pool.up - (shrinks & ~cancels & ~retires),
        down=pool.down - retires,
        starting=pool.starting - cancels * newest + grows * jnp.int32(_JUST_STARTED),
        batch=jnp.clip(pool.batch + (action == types.BATCH_UP) - (action == types.BATCH_DOWN), 0, types.LAST_BATCH),
        mode=jnp.where(switches, action - types.THROUGHPUT + types.FAST, pool.mode),
        mode_left=jnp.where(switches, types.MODE_STEPS, pool.mode_left),
        preempted=jnp.where(action == types.PREEMPT, types.PREEMPT_STEPS, pool.preempted),
    )


@with_fusion_barrier
def _wear(pool: Pool, draws: Draws, params: AutotuneParams) -> tuple[Pool, jax.Array]:
    """At most one failure and one repair. Also gives the number of failures."""
    broke = (draws.failure < params.failure_probability * pool.up).astype(jnp.int32)
    mended = draws.repair * types.REPAIR_STEPS < pool.down
    return pool.replace(up=pool.up - broke + mended, down=pool.down + broke - mended), broke


def aged(pool: Pool) -> Pool:
    """A step later: each starting GPU is a bit nearer to serving, and the timers have run down."""
    return pool.replace(
        up=pool.up + (pool.starting & 1),
        starting=pool.starting >> 1,
        mode=jnp.where(pool.mode_left > 1, pool.mode, types.NORMAL),
        mode_left=count_down(pool.mode_left),
        preempted=count_down(pool.preempted),
    )


def _next_burst(burst: jax.Array, draws: Draws, params: AutotuneParams) -> jax.Array:
    begun = jnp.where(draws.burst < params.burst_probability, (3 * draws.burst_priority).astype(jnp.int32), -1)
    return jnp.where(burst < 0, begun, jnp.where(draws.burst * types.BURST_STEPS < 1, -1, burst))


@with_fusion_barrier
def _arrivals(clock: jax.Array, burst: jax.Array, draws: Draws, params: AutotuneParams) -> jax.Array:
    """Uniform around their mean, with `DISPERSION` times its variance unless that would reach below 0."""
    usual = types.MIX * take(DAILY_CYCLE, clock % types.STEPS_PER_DAY)
    mean = params.arrival_rate * (usual + jnp.where(one_hot(burst, 3), params.burst_size, 0))
    return mean + jnp.minimum(jnp.sqrt(3 * DISPERSION * mean), mean) * (2 * draws.arrivals - 1)


def _move(waiting: jax.Array, action: jax.Array) -> jax.Array:
    """Half of each queue goes to the next one up or down, as far as that has room."""
    lengths = sum3(waiting.T)
    room = LIMITS - lengths
    up = jnp.where(action == types.PROMOTE, jnp.minimum(share(room[:2], lengths[1:]), 0.5), 0)
    down = jnp.where(action == types.DEMOTE, jnp.minimum(share(room[1:], lengths[:2]), 0.5), 0)
    sinking = waiting[:2] * down[:, None] - waiting[1:] * up[:, None]  # across the two borders
    return waiting + jnp.stack([-sinking[0], sinking[0] - sinking[1], sinking[1]])


@with_fusion_barrier
def _enqueue(waiting: jax.Array, arrived: jax.Array) -> jax.Array:
    """Requests join the queue of their own priority."""
    return waiting + arrived * np.eye(3, dtype=np.float32)


@with_fusion_barrier
def _service(lengths: jax.Array, capacity: jax.Array, preempted: jax.Array) -> jax.Array:
    """The share of each queue that is served: in order of priority, after what low-priority work holds."""
    held = jnp.where(preempted, 0, jnp.minimum(lengths[LOW], types.LOW_SHARE * capacity))
    ahead = jnp.stack([held, held + lengths[HIGH], jnp.minimum(lengths[HIGH] + lengths[MEDIUM], capacity - held)])
    return share(capacity - ahead, lengths)


@with_fusion_barrier
def _serve_and_expire(state: State, waiting: jax.Array, taken: jax.Array) -> tuple[jax.Array, ...]:
    """The requests that are tried, by priority, and then the results of `_expire`."""
    tried, waiting = sum3(waiting * taken[:, None]), waiting * (1 - taken[:, None])
    return tried, *_expire(waiting, sum3(state.waiting), tried, state.age)


def _expire(
    waiting: jax.Array, before: jax.Array, tried: jax.Array, age: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """What still waits, its mean age, and what is past its deadline or beyond its queue's limit.

    The oldest are served first, and the waits of one priority are taken to be spread evenly from 0 to twice their mean.
    """
    left, old = sum3(waiting), jnp.maximum(before - tried, 0)
    age = age * share(old, before) * share(old, left) + 1
    on_time = share(types.DEADLINES, 2 * age)
    waiting = waiting * on_time
    waiting = waiting * share(LIMITS, sum3(waiting.T))[:, None]
    return waiting, age * on_time, jnp.maximum(left - sum3(waiting), 0)
