"""What the history of the eight numbers tells about the load, the broken GPUs and the pace of trouble."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float32

from jaxcluster.dynamics.arrays import take
from jaxcluster.envs.autotune import features, types
from jaxcluster.envs.autotune.types import Entry

_GPUS = 16  # loads are counted in GPUs, as if the largest pool had this many
_RATES = np.array([1, 0.4, 0.12, 0.03], np.float32)  # at which the averages of arrivals forget
_PRIOR_STEPS = np.array([1, 12, 12], np.float32)  # what the usual pace of each trouble counts for
_LONGEST_MEMORY = types.STEPS_PER_DAY


class Forecast(struct.PyTreeNode):
    """Running estimates. Stored agents depend on how they are made, and on the order and scale of `inputs`."""

    settings: features.Notes  # as the last action left them
    awaited: Bool[Array, ""]  # that action's outcome has not been seen yet
    evicting: Bool[Array, ""]  # it began a preemption, so requests failed without any fault
    steps: Float32[Array, ""]
    pool: Float32[Array, ""]  # these three are as last seen
    backlog: Float32[Array, ""]
    drift: Float32[Array, ""]
    arrivals: Float32[Array, " rates"]
    broken: Float32[Array, ""]
    trouble: Float32[Array, "3"]  # drift, faults and surges in a step, each as a multiple of the default preset's

    @classmethod
    def first(cls, seen: jax.Array) -> "Forecast":
        no, zero, pool = jnp.bool_(False), jnp.float32(0), _pool(seen)
        arrivals, trouble = jnp.full(len(_RATES), pool), jnp.ones(3, jnp.float32)
        drift = seen[Entry.DRIFT_SCORE]
        return cls(features.first_notes(), no, no, zero, pool, _backlog(seen), drift, arrivals, zero, trouble)

    def acting(self, action: jax.Array) -> "Forecast":
        action = jnp.where((action == types.POOL_UP) & (self.pool >= _GPUS), types.NOTHING, action)
        retires = (action == types.POOL_DOWN) & (self.settings.starting == 0)
        return self.replace(
            settings=features.adjusted(self.settings, action),
            awaited=jnp.bool_(True),
            evicting=(action == types.PREEMPT) & (self.settings.preempted == 0),
            broken=jnp.maximum(self.broken - retires, 0),
        )

    def observing(self, seen: jax.Array) -> "Forecast":
        return jax.tree.map(lambda new, old: jnp.where(self.awaited, new, old), self._after(seen), self)

    def _after(self, seen: jax.Array) -> "Forecast":
        mode, drift, backlog = self.settings.mode, seen[Entry.DRIFT_SCORE], _backlog(seen)
        broke = (seen[Entry.FAILURE_RATE] > types.DRIFT_ERRORS * self.drift**2 + 0.03) & ~self.evicting
        now = self.replace(pool=_pool(seen), broken=self.broken * (1 - 1 / types.REPAIR_STEPS) + broke)
        arrived = jnp.maximum(seen[Entry.GPU_UTILIZATION] * now._capacity + backlog - self.backlog, 0)
        steps = jnp.minimum(self.steps + 1, _LONGEST_MEMORY)
        wear = jnp.maximum(drift - self.drift, 0) / jnp.maximum(take(types.MODE_WEAR, mode), 1) / 0.005
        surge = jnp.where(steps > 1, jnp.clip(arrived - self.arrivals[1] - 3, 0, 8) / 0.12, 1)
        trouble = jnp.stack([jnp.where(mode == types.LIGHT, self.trouble[0], wear), broke / 0.02, surge])
        return now.replace(
            settings=features.aged(self.settings),
            awaited=jnp.bool_(False),
            steps=steps,
            backlog=backlog,
            drift=drift,
            arrivals=self.arrivals + jnp.maximum(_RATES, 1 / steps) * (arrived - self.arrivals),
            trouble=self.trouble + (trouble - self.trouble) / (steps + _PRIOR_STEPS),
        )

    @property
    def _per_gpu(self) -> jax.Array:
        return take(types.BATCH_SPEED, self.settings.batch)

    @property
    def _capacity(self) -> jax.Array:
        serving = jnp.maximum(self.pool - jax.lax.population_count(self.settings.starting) - self.broken, 0)
        return serving * self._per_gpu * take(types.MODE_SPEED, self.settings.mode)

    def inputs(self, seen: jax.Array) -> jax.Array:
        """What a network reads, each near the unit range."""
        last, recent, usual, slow = self.arrivals
        supply = (self.pool - self.broken) * self._per_gpu  # once all have started, in the normal mode
        gaps = jnp.stack([last - recent, recent - usual, usual - slow, supply - recent, supply - usual])
        others = [(self._capacity - recent) / 3, usual / 4 - 2, self.broken, 2 / jnp.sqrt(self.steps + 1)]
        others += [jnp.sqrt(self.backlog), 10 * jnp.minimum(self.drift, 0.4) - 1]
        estimates = jnp.concatenate([gaps / 2, jnp.stack(others), 2 * jnp.sqrt(self.trouble) - 2])
        return jnp.concatenate([features.of(seen, self.settings), jnp.clip(estimates, -6, 6)])


def _pool(seen: jax.Array) -> jax.Array:
    return _GPUS * seen[Entry.COST_PRESSURE]


def _backlog(seen: jax.Array) -> jax.Array:
    """In GPU-steps."""
    high, medium, low = seen[:3] * (types.LIMITS / types.GPU_RATE)
    return high + medium + low
