"""Machines that fail, are repaired, and relapse."""

import dataclasses

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxcluster.dynamics.arrays import count_down
from jaxcluster.dynamics.packed import Bits, Packed


class Health(Packed):
    """Steps that each machine will remain in each condition."""

    down = Bits(10)
    fragile = Bits(10)  # just repaired, and likelier to fail
    degraded = Bits(10)  # working, but slowly


@dataclasses.dataclass(frozen=True)
class FaultModel:
    """How long each condition lasts, in steps (1,023 at most)."""

    repair_steps: int
    fragile_steps: int
    degraded_steps: int
    relapse_factor: float

    def recover(self, health: Health) -> Health:
        """One step of healing. A machine that comes back up is fragile."""
        fragile = jnp.where(health.down == 1, self.fragile_steps, count_down(health.fragile))
        return health.replace(down=count_down(health.down), fragile=fragile, degraded=count_down(health.degraded))

    def strike(
        self, health: Health, draw: jax.Array, probability: ArrayLike, major: ArrayLike, minor: ArrayLike
    ) -> Health:
        """One step of faults.

        A machine that is up fails on a `major` fault, or when its uniform `draw` is below its chance.
        A `minor` fault degrades it.
        """
        chance = jnp.where(health.fragile > 0, self.relapse_factor * probability, probability)
        failed = (health.down == 0) & ((draw < chance) | major)
        down = jnp.where(failed, self.repair_steps, health.down)
        degraded = jnp.where(minor, self.degraded_steps, health.degraded)
        return health.replace(down=down, degraded=degraded)
