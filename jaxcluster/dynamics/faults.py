"""Machines that fail, are repaired, and relapse."""

import dataclasses

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

from jaxcluster.dynamics.arrays import count_down


class Health(struct.PyTreeNode):
    """Steps that each machine will remain in each condition, int8[machines]."""

    down: jax.Array
    fragile: jax.Array  # just repaired, and likelier to fail
    degraded: jax.Array  # working, but slowly

    @classmethod
    def perfect(cls, machines: int) -> "Health":
        return cls(*(jnp.zeros(machines, jnp.int8) for _ in range(3)))


@dataclasses.dataclass(frozen=True)
class FaultModel:
    """How long each condition lasts, in steps (127 at most)."""

    repair_steps: int
    fragile_steps: int
    degraded_steps: int
    relapse_factor: float

    def recover(self, health: Health) -> Health:
        """One step of healing. A machine that comes back up is fragile."""
        fragile = jnp.where(health.down == 1, self.fragile_steps, count_down(health.fragile))
        return Health(count_down(health.down), fragile, count_down(health.degraded))

    def strike(
        self, health: Health, draw: jax.Array, probability: ArrayLike, major: ArrayLike, minor: ArrayLike
    ) -> tuple[Health, jax.Array]:
        """One step of faults, and which machines failed in it.

        A machine that is up fails on a `major` fault, or when its uniform `draw` is below its chance.
        A `minor` fault degrades it.
        """
        chance = jnp.where(health.fragile > 0, self.relapse_factor * probability, probability)
        failed = (health.down == 0) & ((draw < chance) | major)
        down = jnp.where(failed, self.repair_steps, health.down)
        return Health(down, health.fragile, jnp.where(minor, self.degraded_steps, health.degraded)), failed
