"""The settings of a training run."""

import math

from jaxcluster.core.errors import UsageError
from jaxcluster.core.settings import Params, option, param, probability

OF_THE_NETWORK = ("width", "remember")  # the settings that shape the built-in one


class TrainConfig(Params):
    """Counts are static. Rates and weights are traced, so one compiled program serves all their values."""

    steps: int = option(10_000_000, "environment steps, rounded up to whole updates", high=10**15)
    seed: int = option(0, "random seed", low=0, high=2**32 - 1)
    num_envs: int = option(256, "episodes played side by side", high=2**24)
    rollout_length: int = option(32, "steps of each between two updates", high=2**16)
    epochs: int = option(1, "passes over each rollout", high=1000)
    minibatches: int = option(16, "gradient steps in a pass", high=2**16)
    width: int = option(24, "width of the built-in network", low=2, high=4096)
    remember: bool = option(False, "the built-in network of Trust-v0 remembers when results came in")
    curriculum: str = option("adaptive", "how difficulty is chosen", choices=("adaptive", "fixed", "uniform"))
    shared_episodes: int = option(1, "above 1, this many share their jobs and are each other's baseline", high=1024)
    growing_episodes: bool = option(False, "cut episodes at a random time, later as training goes on")

    learning_rate: float = param(6e-3, "Adam's step size at the first update", low=0)
    entropy_weight: float = param(0.03, "weight of the entropy bonus at the first update", low=0)
    final_fraction: float = probability(0.02, "what is left of those two at the last update")
    discount: float = probability(0.99, "discount per unit of elapsed time")
    gae_lambda: float = probability(0.93, "how far advantages look ahead")
    clip: float = param(0.2, "PPO's limit on the probability ratio", low=0)
    value_weight: float = param(0.5, "weight of the critic's loss", low=0)
    max_grad_norm: float = param(0.5, "limit on the gradient's global norm", low=1e-12)
    first_horizon: float = param(50.0, "mean elapsed time of a growing episode at the first update", low=1e-6)
    last_horizon: float = param(2000.0, "and at the last", low=1e-6)

    curriculum_start: float = param(0.0, "where the dials start, from calm (0) to harsh (2)", low=0, high=2)
    curriculum_step: float = param(0.1, "how far a dial moves at a time", low=0, high=2)
    curriculum_window: int = param(64, "finished episodes behind each move", low=1)
    curriculum_spread: float = param(0.5, "an episode lies up to this far from each dial", low=0, high=2)
    curriculum_margin: float = param(0.0, "added to the success rates at which dials move", low=-1, high=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.batch_size % self.minibatches:
            raise UsageError(
                f"minibatches ({self.minibatches}) must divide num_envs x rollout_length ({self.batch_size:,})"
            )
        if self.num_envs % self.shared_episodes:
            raise UsageError(f"shared_episodes ({self.shared_episodes}) must divide num_envs ({self.num_envs:,})")
        if max(self.updates, self.batch_size) >= 2**31:
            raise UsageError("the number of updates, and num_envs x rollout_length, must each be below 2**31")

    @property
    def batch_size(self) -> int:
        return self.num_envs * self.rollout_length

    @property
    def blocks(self) -> int:
        """Into how many groups the episodes can be split, such that each gives every minibatch the same share."""
        return self.num_envs * math.gcd(self.minibatches, self.rollout_length) // self.minibatches

    @property
    def updates(self) -> int:
        return -(-self.steps // self.batch_size)
