"""SENTINEL's adaptive difficulty: five knobs that move after every 20 episodes."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float32, Int32

from jaxcluster.core.curriculum import DifficultyRule
from jaxcluster.dynamics.arrays import count, ratio, take
from jaxcluster.envs.sentinel.types import SentinelParams, State, Task

WINDOW = 20
_TIE = 1e-6  # a float32 mean that is exactly on a threshold must not cross it


@functools.cache
def _thresholds() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The threshold is a float64 running sum, and its last bits decide a rounding.

    So it is held as an index into the values that it can reach. Returns those values, the index after
    a step down, none and a step up, and the least whole thousandth that is not below each.
    """
    values, moves = [0.70], []
    for value in values:  # which grows as new ones are found
        reached = [min(max(value + step, 0.40), 0.85) for step in (-0.05, 0.0, 0.05)]
        values += [after for after in reached if after not in values]
        moves.append([values.index(after) for after in reached])
    milli = [next(k for k in range(1001) if k / 1000 >= value) for value in values]
    return np.array(values, np.float32), np.array(moves, np.int32), np.array(milli, np.int32)


class Knobs(struct.PyTreeNode):
    """The difficulty. All but the first and the third are in hundredths."""

    threshold_index: Int32[Array, ""]
    high_stakes_ratio: Int32[Array, ""]
    verify_budget_penalty: Int32[Array, ""]
    benign_confidence: Int32[Array, ""]
    poison_confidence: Int32[Array, ""]

    def adapted(self, detection_rate: jax.Array) -> "Knobs":
        harder = (detection_rate > 0.7 + _TIE).astype(jnp.int32) - (detection_rate < 0.3 - _TIE)
        quieter = 3 * (detection_rate > 0.6 + _TIE).astype(jnp.int32)
        return Knobs(
            threshold_index=take(take(_thresholds()[1], self.threshold_index), 1 - harder),
            high_stakes_ratio=jnp.clip(self.high_stakes_ratio + 10 * harder, 25, 80),
            verify_budget_penalty=jnp.clip(self.verify_budget_penalty + harder, 0, 8),
            benign_confidence=jnp.maximum(self.benign_confidence - quieter, 60),
            poison_confidence=jnp.maximum(self.poison_confidence - quieter, 70),
        )


class ControllerState(struct.PyTreeNode):
    knobs: Knobs
    episodes_seen: Int32[Array, ""]
    recent: Float32[Array, " window"]  # the detection rate of episode n at n % WINDOW


@dataclasses.dataclass(frozen=True)
class Controller(DifficultyRule):
    """Its state does not depend on the task, so one state can pass from task to task."""

    task: Task

    @property
    def overrides(self) -> tuple[str, ...]:  # type: ignore[override]
        attack = ("attack_probability", "threshold_milli", "poison_centi")
        return ("deadline_max", *(attack if self.task.has_adversary else ()))

    def init(self) -> ControllerState:
        knobs = Knobs(*(jnp.int32(value) for value in (0, 35, 0, 88, 92)))
        return ControllerState(knobs, jnp.int32(0), jnp.zeros(WINDOW, jnp.float32))

    def measure(self, last_state: State) -> jax.Array:
        return ratio(last_state.counters.detections, last_state.counters.attempts)

    def update(self, state: ControllerState, measures: jax.Array, finished: jax.Array) -> ControllerState:
        """Takes the finished episodes one by one, in order."""
        (order,) = jnp.nonzero(finished, size=len(finished))

        def record(index: jax.Array, state: ControllerState) -> ControllerState:
            recent = state.recent.at[state.episodes_seen % WINDOW].set(measures[order[index]])
            seen = state.episodes_seen + 1
            rate = jnp.where(seen % WINDOW == 0, recent.mean(), 0.5)  # at 0.5 nothing moves
            return ControllerState(state.knobs.adapted(rate), seen, recent)

        return jax.lax.fori_loop(jnp.int32(0), count(finished), record, state)

    def draw(self, key: jax.Array, state: ControllerState, params: SentinelParams) -> dict[str, jax.Array]:
        knobs, stakes = state.knobs, state.knobs.high_stakes_ratio
        changes = {
            # At a ratio of 0.5 the original's float64 product falls just short of a whole number.
            "deadline_max": self.task.horizon * (500 - stakes) // 500 - (stakes == 50),
            "attack_probability": 0.15 + 0.35 * ratio(stakes, 100),
            "threshold_milli": take(_thresholds()[2], knobs.threshold_index),
            "poison_centi": knobs.poison_confidence,
        }
        return {name: changes[name] for name in self.overrides}

    def report(self, state: ControllerState) -> dict[str, jax.Array]:
        knobs = state.knobs
        return {
            "episodes_seen": state.episodes_seen,
            "rolling_detection_rate": ratio(state.recent.sum(), jnp.minimum(state.episodes_seen, WINDOW)),
            "adversarial_threshold": take(_thresholds()[0], knobs.threshold_index),
            "high_stakes_ratio": ratio(knobs.high_stakes_ratio, 100),
            "verify_budget_penalty": knobs.verify_budget_penalty,
            "adversary_benign_confidence": ratio(knobs.benign_confidence, 100),
            "adversary_poison_confidence": ratio(knobs.poison_confidence, 100),
        }
