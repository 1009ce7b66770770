"""Times the learner of whichever checkout it imports, on `Trust-v0`.

Each line of standard input has changes to the training settings, as JSON. It prints a run's steps and CPU seconds.
"""

import json
import sys
import time
from typing import Any

import jax
import numpy as np

import jaxcluster
from jaxcluster.agents import TrainConfig
from jaxcluster.agents.learner import Learner
from jaxcluster.agents.policy import Agent
from jaxcluster.core import machine
from jaxcluster.core.trees import named_arrays

try:
    from jaxcluster.agents.defaults import default_network
except ImportError:  # in release 0.1
    from jaxcluster.agents.networks import default_network  # type: ignore[attr-defined, no-redef]

ENV = jaxcluster.make("Trust-v0")


class Runs:
    """Runs of any length and seed from one compiled program. It uses only what every checkout has."""

    def __init__(self, **changes: Any) -> None:
        self.config = TrainConfig().replace(**{**ENV.training_defaults, **changes})
        self._learner = Learner(ENV, default_network(ENV, self.config))
        self._init, self._chunk = jax.jit(self._learner.init), jax.jit(self._learner.chunk)
        self.train(0, 1)

    def train(self, seed: int, steps: int) -> tuple[Agent, int, float]:
        """The agent, its steps and their CPU-seconds."""
        updates, started = np.int32(-(-steps // self.config.batch_size)), time.process_time()
        state = self._init(np.uint32(seed), ENV.default_params, self.config)
        weights = named_arrays(self._chunk(state, ENV.default_params, self.config, updates, updates)[0].weights)
        seconds = time.process_time() - started
        return Agent(weights, self._learner.network), int(updates) * self.config.batch_size, seconds


def main() -> None:
    machine.step_on_one_thread()
    runs: dict[str, Runs] = {}
    for line in sys.stdin:
        if line not in runs:
            runs[line] = Runs(**json.loads(line))
        print(*runs[line].train(0, 100_000)[1:], flush=True)


if __name__ == "__main__":
    main()
