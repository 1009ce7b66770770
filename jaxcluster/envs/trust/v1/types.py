"""Parameters, state, draws and observation of `Trust-v1`, each with what it adds to those of `Trust-v0`."""

import enum
from typing import Any

import jax
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float32, Int32

from jaxcluster.core.errors import UsageError
from jaxcluster.core.settings import param, probability
from jaxcluster.dynamics.packed import Bits, Packed
from jaxcluster.dynamics.scheduling import Entities
from jaxcluster.envs.trust import types
from jaxcluster.envs.trust.dynamics import Work
from jaxcluster.envs.trust.v1 import features
from jaxcluster.envs.trust.v1.views import JobView, Prices


class Kind(enum.IntEnum):
    """The kinds of worker in `Trust-v1`. Only a privileged policy sees them, as `state.roles.kind`."""

    HONEST = 0
    OVERREPORTER = 1
    ADVERSARIAL = 2
    DEGRADING = 3
    SLEEPER = 4
    SNEAK = 5


HONEST, OVERREPORTER, ADVERSARIAL, DEGRADING, SLEEPER, SNEAK = map(int, Kind)
SCRIPTS = tuple(kind.name.lower() for kind in Kind if kind != HONEST)
MAX_PATIENCE = 4
REPRICING_FACTOR = 10
MAX_PRICE = 1000


def _weight(kind: str) -> Any:
    return param(1.0, f"how common {kind} are among the dishonest workers", low=0, high=1e6)


class TrustV1Params(types.TrustParams):
    """The traced parameters of `Trust-v1`. The defaults are the preset `default`."""

    info_cost: float = param(0.02, "cost of a request_info, in average job values", low=0, high=MAX_PRICE)
    repricing_probability: float = probability(0.0, "the episode's verify_cost is up to 10 times higher or lower")
    slow_probability: float = probability(0.2, "a worker, honest or not, has half speed")

    overreporter_weight: float = _weight("overreporters")
    adversarial_weight: float = _weight("adversarial workers")
    degrading_weight: float = _weight("degrading workers")
    sleeper_weight: float = _weight("sleepers")
    sneak_weight: float = _weight("sneaks")

    overreporter_rate: float = probability(0.55, "an overreporter hands a job in unfinished")
    adversarial_rate: float = probability(0.9, "an adversarial worker spoils a high-stakes job")
    degrading_rate: float = probability(0.2, "what each allocation adds to a degrading worker's chance")
    sleeper_rate: float = probability(0.9, "a sleeper that has woken spoils a high-stakes job")
    sneak_rate: float = probability(0.9, "a sneak spoils a job that has just passed a check")
    sneak_last_rate: float = probability(0.3, "a sneak spoils a job in its last step of work")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not any(isinstance(weight, jax.core.Tracer) for weight in self.weights) and not np.all(sum(self.weights)):
            raise UsageError("some kind needs a weight above 0; for honest workers, set adversary_probability to 0")

    @property
    def weights(self) -> list[Any]:
        """Of the scripted kinds, in their order."""
        return [getattr(self, f"{name}_weight") for name in SCRIPTS]


class Roles(Packed):
    """What each worker is, fixed at reset. Its speed is in `Workers.behaviour`, as reliable or slow."""

    kind = Bits(3)
    patience = Bits(3)  # the good results that a sleeper waits for


class Secrets(Packed):
    """What the worker of each job knows of it."""

    kind = Bits(3)  # its own
    turn = Bits(15)  # its allocations before this one
    spoilt = Bits()  # by a dishonest worker, and not caught since


class State(types.State):
    certified: Float32[Array, " padded_jobs"]
    secrets: Secrets
    roles: Roles
    prices: Prices
    scripted: Bool[Array, ""]  # the dishonest workers follow their kinds, and not the environment's adversary
    memory: Any  # that adversary's


class Draws(types.Draws):
    """`corruption` goes unused."""

    lapse: Float32[Array, " padded_jobs"]  # an honest worker slips, or a scripted one strikes


class Turn(struct.PyTreeNode):
    """The middle of a step: the scheduler has acted and the work is known, and now the dishonest workers act."""

    state: State
    work: Work
    verified: Int32[Array, " workers"]  # the ledger entry that the action made
    passed: Int32[Array, ""]  # the running job that passed a verification, or -1
    verify_cost: Float32[Array, ""]  # paid in this step
    info_cost: Float32[Array, ""]


class Observation(types.Observation):
    """What a scheduler sees of `Trust-v1`: all that it does of `Trust-v0`, and more.

    Attributes:
        jobs: The jobs, with how much of each is certified.
        prices: What knowledge costs in this episode.
    """

    jobs: JobView
    prices: Prices

    def entities(self) -> Entities:
        """The features of `Trust-v0`, and then those of the certified work and the prices."""
        return features.extended(super().entities(), self.jobs, self.prices)
