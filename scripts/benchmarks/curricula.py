"""Trains on `Trust-v0` under each curriculum, and scores every agent on a grid of both dials from calm to harsh.

The curricula take turns, a chunk of updates at a time, so their CPU times can be compared on a busy machine too.
"""

import argparse
import itertools
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import jaxcluster
from jaxcluster.agents import PPO, TrainConfig
from jaxcluster.agents.config import CURRICULA
from jaxcluster.agents.devices import Placement
from jaxcluster.agents.learner import Learner
from jaxcluster.core import dials, files
from jaxcluster.core.policy import rivals
from jaxcluster.core.statistics import summarize
from scripts.benchmarks.shared import options
from scripts.benchmarks.shared.tables import Table

_CHUNK = 16  # updates in a turn


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, help="a folder for each seed's figures; those found there are used")
    options.add_training_seeds(parser, 5)
    parser.add_argument("--steps", type=options.count, help="default: as for train on a CPU")
    options.add_evaluation(parser, episodes=512)


class Trainer:
    """The program that `train` runs on one device, compiled once for all seeds."""

    def __init__(self, env: jaxcluster.Environment, config: TrainConfig) -> None:
        self._ppo, self._fixed = PPO(env, config), (env.default_params, config)
        self._placement = Placement(Learner(env, self._ppo.network), config, 1)

    def start(self, seed: int) -> None:
        self._state = self._placement.init(np.uint32(seed), *self._fixed)
        self.advance(0)  # which compiles

    def advance(self, count: int) -> float:
        """The CPU-seconds of `count` more updates."""
        started, updates = time.process_time(), np.int32(self._ppo.config.updates)
        self._state, report = self._placement.chunk(self._state, *self._fixed, np.int32(count), updates)
        if not report.finite:
            raise RuntimeError(f"training under {self._ppo.config.curriculum} diverged")
        return time.process_time() - started

    @property
    def policy(self) -> jaxcluster.Policy:
        return self._ppo.policy(self._state)


def shortfalls(agents: np.ndarray, scripts: np.ndarray) -> np.ndarray:
    """The best return at each point less each agent's, as [curricula, seeds, points] like `agents`.

    `scripts` is [scripts, points]. A curriculum competes for the best return with its mean over the seeds.
    """
    return np.concatenate([agents.mean(1), scripts]).max(0) - agents


def _interval(by_seed: np.ndarray, form: str = ".3f") -> str:
    figure: dict[str, Any] = summarize(by_seed)
    margin = "" if figure["high"] is None else f" ± {figure['high'] - figure['mean']:{form.lstrip('+')}}"
    return f"{figure['mean']:{form}}{margin}"


def _print_tables(names: list[str], agents: np.ndarray, seconds: np.ndarray, scripts: dict[str, np.ndarray]) -> None:
    places, theirs = list(itertools.product(dials.MARKS, repeat=len(names))), np.array(list(scripts.values()))
    presets = [places.index((end,) * len(names)) for end in (dials.CALM, dials.OWN, dials.HARSH)]

    def highest(values: np.ndarray, sign: int = 1) -> str:
        point = values.mean(0).argmax()
        return f"{_interval(sign * values[:, point], '+.3f' if sign < 0 else '.3f')} at {places[point]}"

    table = Table("policy", "calm", "default", "harsh", "mean over the grid")
    for name, own in zip(CURRICULA, agents, strict=True):
        table.row(f"agent, `{name}`", *(_interval(own[:, point]) for point in presets), _interval(own.mean(1)))
    for name, own in scripts.items():
        table.row(f"`{name}`", *(f"{mean:.3f}" for mean in (*own[presets], own.mean())))

    best_of_all = np.concatenate([*agents, theirs]).max(0)
    columns = "least lead over the best script", "worst shortfall", "the same, from the best single agent"
    table = Table("curriculum", *columns, "time of a step, over `fixed`")
    for name, own, short, spent in zip(CURRICULA, agents, shortfalls(agents, theirs), seconds, strict=True):
        added = _interval(100 * (spent / seconds[CURRICULA.index("fixed")] - 1), "+.1f") + "%"
        cells = highest(theirs.max(0) - own, -1), highest(short), highest(best_of_all - own)
        table.row(f"`{name}`", *cells, "" if name == "fixed" else added)
    print(f"\nA point is ({', '.join(names)}).")


def run(arguments: argparse.Namespace) -> None:
    env = jaxcluster.make("Trust-v0")
    config = TrainConfig.suited_to(env, "cpu", **({"steps": arguments.steps} if arguments.steps else {}))
    trainers = {name: Trainer(env, config.replace(curriculum=name)) for name in CURRICULA}

    def returns(policies: dict[str, Any]) -> dict[str, list[float]]:
        grid = jaxcluster.evaluate_grid(env, policies, {"dials": dials.MARKS}, arguments.episodes, arguments.seed)
        return {name: grid.returns(name).ravel().tolist() for name in policies}

    def trained(seed: int) -> dict[str, Any]:
        print(f"training with seed {seed}", file=sys.stderr, flush=True)
        for trainer in trainers.values():
            trainer.start(seed)
        counts = [min(_CHUNK, config.updates - first) for first in range(0, config.updates, _CHUNK)]
        seconds = np.sum([[trainer.advance(count) for trainer in trainers.values()] for count in counts], 0)
        scores = returns({name: trainer.policy for name, trainer in trainers.items()})
        return {"returns": list(scores.values()), "seconds": seconds.tolist()}

    def kept(seed: int) -> dict[str, Any]:
        if arguments.out is None:
            return trained(seed)
        path = arguments.out / f"seed-{seed}-steps-{config.steps}-on-{arguments.episodes}-of-{arguments.seed}.json"
        if not path.exists():
            files.prepare_output(path)
            files.write_json(path, trained(seed))
        return files.read_json(path)

    by_seed = [kept(seed) for seed in arguments.seeds]
    agents, seconds = (np.array([one[part] for one in by_seed]).swapaxes(0, 1) for part in ("returns", "seconds"))
    scripts = {name: np.array(own) for name, own in returns(rivals(env.baselines)).items()}
    _print_tables([dial.name for dial in env.dials], agents, seconds, scripts)
