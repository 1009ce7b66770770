"""Training an adversary against a frozen scheduler, and scoring the scheduler under it."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.frozen import frozen
from jaxcluster.agents.training import train, use_the_cores
from jaxcluster.analysis.policies import Log, only_warnings, resolve_env, resolve_policies
from jaxcluster.analysis.results import Estimate, Played, as_json, heading
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError, argument
from jaxcluster.core.evaluation import evaluate
from jaxcluster.core.files import Location
from jaxcluster.core.game import game_of
from jaxcluster.core.policy import PRETRAINED, Policy, UniformPolicy
from jaxcluster.core.tables import Table, paragraph

SCRIPTED, LEARNED = "scripted", "attack"  # the environment's own mix of scripts, and the adversary that was trained


@dataclasses.dataclass(frozen=True, repr=False)
class Attack(Played):
    """The result of `attack`. It prints as a table.

    Attributes:
        name: The name of the scheduler.
        adversary: The trained adversary, which `make` takes as its option `adversary`.
        steps: For how many steps it trained.
        history: The rows of its log. Their returns are the adversary's, which are minus the scheduler's.
        returns: An `Estimate` of the scheduler's return: under "scripted", the environment's own mix of workers;
            under each scripted kind alone, by its name; and under "attack", the trained adversary.
    """

    name: str
    adversary: Policy
    steps: int
    history: list[dict[str, Any]]
    returns: dict[str, Estimate]

    @property
    def attacked_return(self) -> float:
        """The lowest of the means. It is an upper bound on the scheduler's true worst case."""
        return min(estimate.mean for estimate in self.returns.values())

    def to_dict(self) -> dict[str, Any]:
        """What `jaxcluster attack --json` prints."""
        figures = {"steps": self.steps, "returns": as_json(self.returns), "attacked_return": self.attacked_return}
        return {**self._heading(), "policy": self.name, **figures}

    def tables(self) -> Sequence[Table]:
        words = {SCRIPTED: "the scripted mix", LEARNED: f"the attack, after {self.steps:,} steps"}
        rows = [[words.get(name, f"{name} alone"), estimate.text()] for name, estimate in self.returns.items()]
        return [
            Table(["dishonest workers follow", f"return of {self.name}"], rows, title=self._title()),
            paragraph(f"Its attacked return is {self.attacked_return:.3f}. A stronger adversary may lower it further."),
        ]


def _budget(env: Environment, changes: Mapping[str, Any]) -> TrainConfig:
    """The adversary's settings. Any scheduler will do for finding them."""
    side = game_of(env, "attack").adversary_side(UniformPolicy(env.action_space))
    return TrainConfig.suited_to(side, **{"steps": TrainConfig.suited_to(side, "cpu").steps, **changes})


def planned_steps(env: Environment, changes: Mapping[str, Any]) -> int:
    config = _budget(env, changes)
    return config.updates * config.batch_size


def attack(
    env: Environment | str,
    policy: Policy | Location,
    params: Any = None,
    *,
    config: Mapping[str, Any] | None = None,
    out: Location | None = None,
    resume: bool = False,
    episodes: int | None = None,
    evaluation_seed: int = 0,
    greedy: bool = False,
    network: Any = None,
    devices: int | str | None = None,
    callback: Callable[[dict[str, Any]], None] | None = None,
    log: Log = only_warnings,
) -> Attack:
    """Trains an adversary afresh against a frozen scheduler, and scores the scheduler under it and under the scripts.

    The adversary learns with the PPO of `train`, and its reward is minus the scheduler's.

    Args:
        env: An environment with a game, such as "Trust-v1", or its id.
        policy: The scheduler: a `Policy`, the name of a baseline, "pretrained", a run's folder or a "module:object".
        params: The parameters, the name of a preset, or a dictionary of changes to the defaults.
        config: Changes to the adversary's training settings, such as `{"seed": 1}`. The default of "steps" is the
            same on every device, so that attacked returns can be compared.
        out: A new folder to keep the adversary's run in.
        resume: Go on with the run in `out`, which must have attacked the same scheduler.
        episodes: How many are behind each score; by default `env.evaluation_episodes`.
        evaluation_seed: Chooses those episodes, as for `evaluate`.
        greedy: A scheduler that is loaded here makes each choice by its likeliest option.
        network: The scheduler's network, if it is a run that had one of your own.
        devices: As for `train`.
        callback: Gets each row of the adversary's log.
        log: As for `compare`.

    Returns:
        The adversary, and the scheduler's return under each opponent.

    Raises:
        ValueError: The environment has no game, or the policy is no scheduler for it.
    """
    if not isinstance(config, Mapping | None):
        raise UsageError(f"{argument('config')} must be a mapping of training settings, not {config!r}")
    if not jax.distributed.is_initialized():
        use_the_cores(devices, out if resume else None)  # before the scheduler's first array
    env, params = resolve_env(env, params)
    game, where = game_of(env, "attack"), heading(env, params, episodes, evaluation_seed)
    ((name, scheduler),) = resolve_policies([policy], env, greedy, network, log, params).items()
    is_run = not isinstance(policy, Policy) and policy not in (*env.baselines, PRETRAINED) and os.path.isdir(policy)
    scheduler = frozen(scheduler)
    side = game.adversary_side(scheduler).of(os.path.abspath(name) if is_run else name)
    settings = config if resume else _budget(env, config or {})
    trained = train(side, settings, params=params, out=out, resume=resume, callback=callback, devices=devices)

    opponents = {
        SCRIPTED: (env, params),
        **{script: (env, game.scripted(script, params)) for script in game.scripts},
        LEARNED: (game.against(trained.policy), params),
    }
    log(f"evaluating {name} on {where['episodes']:,} episodes against each of {len(opponents)} opponents")
    returns = {
        opponent: Estimate.of(evaluate(there, scheduler, where["episodes"], where["seed"], own).returns)
        for opponent, (there, own) in opponents.items()
    }
    steps = trained.history[-1]["steps"]
    return Attack(**where, name=name, adversary=trained.policy, steps=steps, history=trained.history, returns=returns)
