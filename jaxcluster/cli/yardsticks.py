"""The baselines that a run's curves are set against, played beside the compiling of its trainer."""

import concurrent.futures
import contextlib
from typing import Any

from jaxcluster.agents import TrainConfig, curves
from jaxcluster.core.environment import Environment
from jaxcluster.core.evaluation import SEED


class Yardsticks(contextlib.ExitStack):
    """`table_episodes` are those of the closing table, which then finds these policies compiled."""

    def __init__(self, env: Environment, params: Any, config: TrainConfig, table_episodes: int) -> None:
        super().__init__()
        self._env, self._config, self._table_episodes = env, config, table_episodes
        self._params = params
        self._playing: dict[str, concurrent.futures.Future[dict[str, Any]]] = {}

    def start(self) -> None:
        env, presets = self._env, curves.presets(self._env, self._params, self._config.eval_presets.split())
        if presets and self._table_episodes:
            thread = concurrent.futures.ThreadPoolExecutor(1)
            self.callback(thread.shutdown, cancel_futures=True)
            episodes = curves.episodes(env, self._config), SEED.default, self._table_episodes
            for name, policy in env.baselines.items():
                self._playing[name] = thread.submit(curves.of_baseline, env, policy, presets, *episodes)

    def best(self, preset: str) -> tuple[str, float] | None:
        """The best baseline that sees no hidden state, or else the best of all; None until all have played."""
        if not self._playing or not all(future.done() for future in self._playing.values()):
            return None
        returns, baselines = {name: one["returns"][preset] for name, one in self.returns().items()}, self._env.baselines
        name = max(returns, key=lambda name: (not baselines[name].privileged, returns[name]))
        return name, returns[name]

    def returns(self) -> dict[str, Any]:
        """The contents of baselines.json. It waits for them."""
        return {name: future.result() for name, future in self._playing.items()}
