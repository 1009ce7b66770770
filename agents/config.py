"""The settings of a training run."""

from collections.abc import Mapping
from typing import Any, Self

import jax

from jaxcluster.core import families
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError, look_up
from jaxcluster.core.frozen import normalize_fields
from jaxcluster.core.settings import Params, option, param, probability, refuse_unknown
from jaxcluster.core.trees import total_bytes

OF_THE_NETWORK = ("width", "remember", "recurrent")  # the settings that shape the built-in one
# What a stored run did about each setting that it lacks, where that is not today's default.
BEFORE_THEY_EXISTED = {"credit": "plain", "eval_presets": ""}
LISTS_OF_NAMES = ("eval_presets", "regret_baselines")  # text settings that may be given as lists
CURRICULA = ("adaptive", "fixed", "regret", "uniform")

_SETTINGS_OF = {"adaptive": "curriculum_", "regret": "regret_"}  # how their names begin
_MEMORIES = ("remember", "recurrent")
_IS_ACCELERATOR = {"cpu": False, "gpu": True, "cuda": True, "rocm": True, "tpu": True}
_WIDEST = 32  # times the episodes of a CPU
_LONGER = 8  # times its steps
_LEAST_UPDATES = 150
_ROLLOUT_BYTES = 4e9


class TrainConfig(Params):
    """The settings of a training run, each of which is also a flag of `jaxcluster train` and a key of a sweep file.

    `TrainConfig.suited_to(env)` gives those that `train` picks for an environment, and `replace` changes some. Counts
    and names are static. Rates and weights are traced, so one compiled program serves all their values.
    `jaxcluster train --help` describes each setting.
    """

    steps: int = option(10_000_000, "environment steps, rounded up to whole updates", high=10**15)
    seed: int = option(0, "random seed", low=0, high=2**32 - 1)
    num_envs: int = option(256, "episodes played side by side", high=2**24)
    rollout_length: int = option(32, "steps of each between two updates", high=2**16)
    epochs: int = option(1, "passes over each rollout", high=1000)
    minibatches: int = option(16, "gradient steps in a pass", high=2**16)
    width: int = option(24, "width of the built-in network", low=2, high=4096)
    remember: bool = option(False, "the network also reads the notes that its environment's family offers")
    recurrent: bool = option(False, "the built-in network learns a memory of its own")
    optimizer: str = option("adam", "Adam, or Muon for the matrices and Adam for the rest", choices=("adam", "muon"))
    credit: str = option(
        "both",
        "what the critic may use of the environment's hidden state",
        choices=("plain", "potential", "features", "both"),
    )
    eval_presets: str = option("default", "where the agent is scored on unseen episodes as it trains")
    curriculum: str = option("adaptive", f"how difficulty is chosen: {', '.join(CURRICULA)}, or your module:object")
    shared_episodes: int = option(1, "above 1, this many share their jobs and are each other's baseline", high=1024)
    growing_episodes: bool = option(False, "cut episodes at a random time, later as training goes on")
    self_play: bool = option(False, "an adversary learns beside the agent, in an environment that has a game")

    learning_rate: float = param(6e-3, "the step size at the first update", low=0)
    entropy_weight: float = param(0.03, "weight of the entropy bonus at the first update", low=0)
    final_fraction: float = probability(0.02, "what is left of those two at the last update")
    discount: float = probability(0.99, "discount per unit of elapsed time")
    gae_lambda: float = probability(0.93, "how far advantages look ahead")
    clip: float = param(0.2, "PPO's limit on the probability ratio", low=0)
    value_weight: float = param(0.5, "weight of the critic's loss", low=0)
    max_grad_norm: float = param(0.5, "limit on the gradient's global norm", low=1e-12)
    first_horizon: float = param(50.0, "mean elapsed time of a growing episode at the first update", low=1e-6)
    last_horizon: float = param(2000.0, "and at the last", low=1e-6)
    pool_share: float = probability(0.6, "in self-play, the share of episodes that meet learned adversaries, at most")

    curriculum_start: float = param(0.0, "where the dials start, from calm (0) to harsh (2)", low=0, high=2)
    curriculum_step: float = param(0.1, "how far a dial moves at a time", low=0, high=2)
    curriculum_window: int = param(64, "finished episodes behind each move", low=1)
    curriculum_spread: float = param(0.5, "an episode lies up to this far from each dial", low=0, high=2)
    curriculum_margin: float = param(0.0, "added to the success rates at which dials move", low=-1, high=1)

    regret_baselines: str = option("", "whom regret is measured against, if not all the cheap unprivileged baselines")
    regret_replay: float = probability(0.6, "an episode replays a level of the buffer")
    regret_measured: float = probability(0.35, "the share of replays that go by the baselines, and not by value errors")
    regret_temperature: float = param(1.0, "a lower one favours the levels of highest regret more", low=0.01)
    regret_staleness: float = probability(0.3, "the share of replays that go to levels not played for long")

    def __post_init__(self) -> None:
        normalize_fields(self, **{name: as_words(name, getattr(self, name)) for name in LISTS_OF_NAMES})
        super().__post_init__()
        if not names_code(self.curriculum):
            refuse_unknown("curriculum", [self.curriculum], CURRICULA)
        if self.remember and self.recurrent:
            raise UsageError("a recurrent agent learns its own memory, so remember and recurrent do not go together")
        if self.batch_size % self.minibatches:
            raise UsageError(
                f"minibatches ({self.minibatches}) must divide num_envs x rollout_length ({self.batch_size:,})"
            )
        if self.num_envs % self.shared_episodes:
            raise UsageError(f"shared_episodes ({self.shared_episodes}) must divide num_envs ({self.num_envs:,})")
        if max(self.updates, self.batch_size) >= 2**31:
            raise UsageError("the number of updates, and num_envs x rollout_length, must each be below 2**31")

    @classmethod
    def suited_to(cls, env: Environment, platform: str | None = None, **changes: Any) -> Self:
        """The settings that `train` picks. An accelerator gets a wider batch, with more steps and a higher rate.

        Args:
            env: The environment, whose `training_defaults` are applied.
            platform: "cpu", "gpu" or "tpu"; by default that of the device at hand.
            **changes: Settings that come first. With few `steps` the batch is widened less, and with `num_envs` all
                stays as on a CPU. A setting of one curriculum selects it, unless another is named.

        Returns:
            The settings.
        """
        defaults = dict(env.training_defaults)
        if not has_notes(env):
            defaults.pop("remember", None)
        config = cls().replace(**merged(defaults, with_curriculum(changes)))
        if not look_up("platform", platform or jax.default_backend(), _IS_ACCELERATOR) or "num_envs" in changes:
            return config
        steps = config.steps if "steps" in changes else _LONGER * config.steps
        each = max(total_bytes(jax.eval_shape(lambda: env.observation_space.sample(jax.random.key(0)))), 1)
        room = min(_WIDEST, min(steps / _LEAST_UPDATES, _ROLLOUT_BYTES / each) / config.batch_size)
        factor = 1 << max(int(room).bit_length() - 1, 0)
        config = config.replace(num_envs=factor * config.num_envs, steps=min(steps, factor * config.steps))
        if "learning_rate" in changes or factor == 1:
            return config
        return config.replace(learning_rate=float(f"{config.learning_rate * factor**0.1:.4g}"))

    @property
    def batch_size(self) -> int:
        return self.num_envs * self.rollout_length

    @property
    def updates(self) -> int:
        return -(-self.steps // self.batch_size)


def has_notes(env: Environment) -> bool:
    """Whether `remember` applies: its family has a memory, and no wrapper has changed what that is taken from."""
    return families.part(env, "memory") is not None


def merged(defaults: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`changes` on top of `defaults`. To ask for one kind of memory is to give up a default of the other."""
    without = {other: False for own, other in (_MEMORIES, _MEMORIES[::-1]) if changes.get(own)}
    return {**defaults, **without, **changes}


def curriculum_of(setting: str) -> str | None:
    """The one curriculum that reads a setting, if it is of that kind."""
    return next((name for name, prefix in _SETTINGS_OF.items() if setting.startswith(prefix)), None)


def with_curriculum(changes: Mapping[str, Any]) -> dict[str, Any]:
    """`changes`, which select a curriculum by any of its settings if they name none."""
    implied = sorted(filter(None, map(curriculum_of, changes)))
    return {"curriculum": implied[0], **changes} if implied else dict(changes)


def names_code(curriculum: Any) -> bool:
    """Whether this value of the setting `curriculum` is a module:object."""
    return isinstance(curriculum, str) and ":" in curriculum


def as_words(name: str, value: Any) -> str:
    """Names, given in a list or in one text, with single spaces between them."""
    parts = list(value) if isinstance(value, list | tuple) else [value]
    if not all(isinstance(part, str) for part in parts):
        raise UsageError(f"{name} must be names, not {value!r}")
    return " ".join(dict.fromkeys(" ".join(parts).replace(",", " ").split()))
