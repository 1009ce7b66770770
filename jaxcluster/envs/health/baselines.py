"""The scripted operators. Each but `Random` first sends a node that has just failed a test for repair."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxcluster.core.fusion import fusion_barrier
from jaxcluster.core.keys import Stream
from jaxcluster.core.policy import Policy
from jaxcluster.core.settings import Params, param, probability
from jaxcluster.dynamics.arrays import count, reduce_sum
from jaxcluster.envs.health import beliefs, defects, gangs
from jaxcluster.envs.health.beliefs import Beliefs
from jaxcluster.envs.health.types import LONG_AGO, Defect, HealthParams, Observation, Order, State

_MOST_SIDELINED = 8  # one node in so many, and at least `_FEW`
_FEW = 16
_TINY = 1e-9


def _orders(seen: Observation, **nodes: ArrayLike) -> jax.Array:
    """For each node, the highest of the orders that it is named for."""
    orders = jnp.zeros_like(seen.nodes.away)
    for order in Order:
        orders = jnp.where(nodes.get(order.name.lower(), False), int(order), orders)
    return jnp.where(seen.nodes.test_failed, int(Order.REPAIR), orders)


def spares(seen: Observation) -> jax.Array:
    """The nodes that are not away, less those that the gangs need."""
    return count(seen.nodes.away == 0) - reduce_sum(seen.gangs.size)


def in_full_gang(seen: Observation) -> jax.Array:
    """Where taking a node out costs a restart."""
    return gangs.of_own(seen.gangs.full, seen.nodes.gang, False)


def sidelining(orders: jax.Array, risk: jax.Array, room: ArrayLike) -> jax.Array:
    """`orders`, with the riskiest serving nodes sidelined until `room` nodes do not serve. One with no risk stays."""
    scores = fusion_barrier(jnp.where(orders == Order.SERVE, risk, 0))
    scores, chosen = jax.lax.top_k(scores, min(len(risk), max(_FEW, len(risk) // _MOST_SIDELINED)))
    within = (scores > 0) & (jnp.arange(len(chosen), dtype=jnp.int32) < room - count(orders != Order.SERVE))
    return orders.at[chosen].max(within * jnp.int32(Order.SIDELINE), mode="promise_in_bounds", unique_indices=True)


def _with_sidelined(seen: Observation, orders: jax.Array, risk: jax.Array, reserve: ArrayLike) -> jax.Array:
    here = seen.nodes.away == 0
    return sidelining(jnp.where(here, orders, 0), jnp.where(here, risk, 0), spares(seen) - reserve)


class Random(Policy, Params):
    """Gives a few nodes a random order."""

    order_probability: float = probability(0.002, "a node gets any order but to serve")

    def act(self, key: jax.Array, memory: Any, seen: Observation) -> tuple[Any, jax.Array]:
        stream, nodes = Stream(key), len(seen.nodes.away)
        chosen = stream.uniform(nodes) < self.order_probability
        return memory, jnp.where(chosen, stream.integers(1, len(Order) - 1, nodes), 0)


class Reactive(Policy, Params):
    """Every node serves, so only named faults are repaired."""

    def act(self, key: jax.Array, memory: Any, seen: Observation) -> tuple[Any, jax.Array]:
        return memory, _orders(seen)


class Periodic(Policy, Params):
    """Gives every node a long test at fixed times."""

    interval: int = param(168, "hours between two rounds of tests", low=1, high=10**6)
    first_hour: int = param(0, "of the first round", low=0, high=10**6)

    def act(self, key: jax.Array, memory: Any, seen: Observation) -> tuple[Any, jax.Array]:
        since = seen.hour - self.first_hour
        return memory, _orders(seen, long_test=(since >= 0) & (since % self.interval == 0))


class Diagnose(Policy, Params):
    """Tests the nodes of a gang that is slow or raises an alarm, and repairs a filler that raises one."""

    slow_below: float = probability(0.65, "a gang of this speed is slow")
    quick_hours: int = param(24, "the least time from any test to a quick one", low=0, high=LONG_AGO)
    long_hours: int = param(72, "the least time between two long tests", low=0, high=LONG_AGO)

    def act(self, key: jax.Array, memory: Any, seen: Observation) -> tuple[Any, jax.Array]:
        nodes = seen.nodes
        in_gang = nodes.last_gang >= 0
        slow = in_gang & (nodes.speed < self.slow_below)
        quick = slow & (nodes.hours_since_test >= self.quick_hours)
        long = ~quick & (slow | (in_gang & nodes.alarm)) & (nodes.hours_since_long_test >= self.long_hours)
        return memory, _orders(seen, quick_test=quick, long_test=long, repair=nodes.alarm & ~in_gang)


class Strikes(Diagnose):
    """`Diagnose`, which also keeps a fading count of each node's blame, and sidelines or repairs the most blamed.

    A job's trouble is divided among its nodes.
    """

    long_hours: int = param(141, "the least time between two long tests", low=0, high=LONG_AGO)
    window_hours: float = param(500.0, "in which blame fades to a third", low=1, high=10_000)
    crash_blame: float = param(0.0, "for a crash, where an alarm has 1", low=0, high=2)
    slow_blame: float = param(0.063, "for each hour in a slow gang", low=0, high=2)
    sideline_above: float = param(0.0148, "the blame at which a node is taken out of a gang", low=0, high=2)
    loyalty: float = param(1.0, "how much more blame it takes to replace a sidelined node", low=1, high=20)
    repair_above: float = param(1.1, "the blame at which it is repaired", low=0, high=20)
    reserve: int = param(0, "spares that are not used for sidelining", low=0, high=64)

    def init(self, seen: Observation) -> jax.Array:
        return jnp.zeros_like(seen.nodes.speed)

    def act(self, key: jax.Array, memory: jax.Array, seen: Observation) -> tuple[jax.Array, jax.Array]:
        nodes = seen.nodes
        slow = (nodes.last_gang >= 0) & (nodes.speed < self.slow_below)
        trouble = nodes.alarm + self.crash_blame * nodes.crashed + self.slow_blame * slow
        blame = memory * (1 - 1 / self.window_hours) + trouble / jnp.maximum(nodes.job_size, 1)
        blame = jnp.where(nodes.away == Order.REPAIR, 0, blame)
        orders = jnp.where(blame > self.repair_above, int(Order.REPAIR), super().act(key, (), seen)[1])
        risk = jnp.where(in_full_gang(seen), jnp.where(blame > self.sideline_above, blame / self.loyalty, 0), blame)
        return blame, _with_sidelined(seen, orders, risk, self.reserve)


class Bayes(Policy, Params):
    """Keeps a posterior over each node's defect. It tests where a test can see much harm, sidelines the riskiest
    nodes on the spares, and repairs those that are likely to be bad. It ignores lemons.

    A node's harm is the node-hours that it is expected to cost a typical gang in an hour.
    """

    quick_above: float = param(0.1, "the harm that a quick test must be able to see", low=0, high=20)
    long_above: float = param(0.05, "the same of a long test", low=0, high=20)
    spare_discount: float = probability(0.5, "those two count for this much where a node is in no gang")
    sideline_above: float = param(0.1, "the harm at which a node is taken out of a gang", low=0, high=20)
    loyalty: float = param(1.3, "how much more harm it takes to replace a sidelined node", low=1, high=20)
    repair_above: float = probability(0.45, "the chance of a defect at which a node is repaired")
    reserve: int = param(0, "spares that are not used for sidelining", low=0, high=64)

    def init(self, seen: Observation) -> Beliefs:
        return Beliefs.first(seen)

    def act(self, key: jax.Array, memory: Beliefs, seen: Observation) -> tuple[Beliefs, jax.Array]:
        memory = fusion_barrier(memory.after(seen))
        return memory, self.choose(memory, seen)

    def choose(self, believed: Beliefs, seen: Observation) -> jax.Array:
        orders, harm = self._tests_and_repairs(believed, seen, 1 - beliefs.LEMON, 1)
        risk = jnp.where(in_full_gang(seen), jnp.where(harm > self.sideline_above, harm / self.loyalty, 0), harm)
        return _with_sidelined(seen, orders, risk, self.reserve)

    def _tests_and_repairs(
        self, believed: Beliefs, seen: Observation, heeded: np.ndarray, price: ArrayLike
    ) -> tuple[jax.Array, jax.Array]:
        """Those orders, and each node's harm, by the classes that are `heeded`."""
        harm, quick, long = (
            gangs.typical(seen.gangs.size) * beliefs.expected(believed.chances, heeded * beliefs.HARM * part)
            for part in (1, beliefs.QUICK * beliefs.SLOW, beliefs.LONG)
        )
        price = price * jnp.where(seen.nodes.gang < 0, self.spare_discount, 1)
        quickly = quick > price * self.quick_above
        orders = _orders(
            seen,
            quick_test=quickly,
            long_test=jnp.where(quickly, long - quick, long) > price * self.long_above,
            repair=beliefs.expected(believed.chances, heeded) > self.repair_above,
        )
        return fusion_barrier((orders, harm))


class Split(Bayes):
    """`Bayes`, which also splits suspects up. They go into the small gangs, where they cost less and are sooner
    found, and that frees the spares for the next suspects. It heeds lemons, and tests little until it sees trouble.
    """

    loyalty: float = param(1.6, "how much more harm it takes to replace a sidelined node", low=1, high=20)
    repair_above: float = probability(0.55, "the chance of a defect at which a node is repaired")
    small_below: float = param(0.4, "a gang of this share of the typical size takes suspects", low=0, high=2)
    least_gain: float = param(0.04, "the harm that must leave a gang, for each of its nodes", low=0, high=1)
    patience: float = param(20.0, "times as much harm is needed for a test until there is trouble", low=1, high=100)

    def choose(self, believed: Beliefs, seen: Observation) -> jax.Array:
        price = jnp.where(believed.trouble > 0, 1, self.patience)
        orders, harm = self._tests_and_repairs(believed, seen, np.ones_like(beliefs.LEMON), price)
        gang, size, full = (
            seen.nodes.gang,
            seen.gangs.size / jnp.maximum(gangs.typical(seen.gangs.size), 1),
            in_full_gang(seen),
        )
        vacant = jnp.where(seen.gangs.full, 0, size).max()
        at_stake = harm * gangs.of_own(size, gang)
        # While only small gangs have room, the soundest free nodes are held back.
        risk = jnp.where(
            (vacant > 0) & (vacant < self.small_below),
            jnp.where(gang < 0, 1 / (harm + _TINY), 0),
            jnp.where(full, jnp.where(harm > self.sideline_above, at_stake / self.loyalty, 0), harm),
        )
        wanted = fusion_barrier(_with_sidelined(seen, orders, risk, self.reserve))
        gain = gangs.total(jnp.where(wanted != Order.SERVE, at_stake, 0), gang, len(size))
        worth_a_restart = gangs.of_own(gain >= self.least_gain * seen.gangs.size, gang, False)
        return jnp.where(full & ~worth_a_restart, orders, wanted)


class Oracle(Policy, Params):
    """Repairs exactly the defective nodes."""

    least_harm: float = probability(0.0, "the share of a gang's work that a defect must cost to be repaired")

    privileged = True

    def act(self, key: jax.Array, memory: Any, state: State) -> tuple[Any, jax.Array]:
        defect = state.nodes.defect
        bad = (defect != Defect.NONE) & (defects.harm(defect, state.strength, HealthParams()) >= self.least_harm)
        return memory, jnp.where(bad | state.last.failed, int(Order.REPAIR), jnp.zeros_like(defect))
