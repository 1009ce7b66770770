"""`jaxcluster train`"""

import argparse
import itertools
import re
import shlex
from pathlib import Path
from typing import Any

from jaxcluster import agents
from jaxcluster.agents import recipe
from jaxcluster.agents.networks import BUILT_IN
from jaxcluster.agents.runs import RunFolder
from jaxcluster.cli import building, comparison, output, progress
from jaxcluster.cli.parsing import Parser, Settings, flag, number
from jaxcluster.core import files, registry
from jaxcluster.core.environment import Environment
from jaxcluster.core.errors import UsageError
from jaxcluster.core.evaluation import EPISODES, SEED
from jaxcluster.core.settings import declarations
from jaxcluster.wrappers import CustomReward


def configure(parser: Parser) -> None:
    building.add_environment_flags(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help="a new folder (default: the next free runs/ID-N)")
    parser.add_argument("--resume", action="store_true", help="go on with the run in --out")
    parser.add_argument("--config", type=Path, metavar="RUN", help="repeat a run; other flags override its settings")
    parser.add_argument("--init-from", type=Path, metavar="RUN", help="start from that run's agent")
    parser.add_argument("--reward", metavar="MODULE:FUNCTION", help="train on function(timestep) as the reward")
    parser.add_argument(
        "--eval-episodes",
        type=number,
        default=EPISODES.default,
        metavar="N",
        help="for the closing table, 0 for none",
    )
    for name, declared in declarations(agents.TrainConfig).items():
        reading: dict[str, Any] = (
            {"metavar": "|".join(declared.choices)} if declared.choices else {"type": number, "metavar": "X"}
        )
        parser.add_argument(flag(name), help=f"{declared.help} (default {declared.default})", **reading)


def _stored(arguments: argparse.Namespace) -> dict[str, Any] | None:
    """The configuration of the run that is resumed or repeated."""
    if arguments.resume and arguments.out is None:
        raise UsageError("--resume needs the folder of the run: add --out DIR")
    source = arguments.config or (arguments.out if arguments.resume else None)
    if source is None:
        return None
    stored = RunFolder(source.parent if source.name == "config.json" else source).read_recipe()
    if stored["env"]["wrappers"]:
        raise UsageError(f"{source} was trained from Python, inside {stored['env']['wrappers']}; run it from there")
    if stored["env"]["reward"] and not arguments.reward:
        raise UsageError(
            f"{source} has a reward of its own, and a run never imports code by itself; "
            f"name it with --reward {stored['env']['reward']}"
        )
    return stored


def _with_reward(env: Environment, name: str | None) -> Environment:
    if name is None:
        return env
    reward = registry.import_object(name)
    if not callable(reward):
        raise UsageError(f"{name} is not a function")
    return CustomReward(env, reward)


def _free_folder(id: str | None) -> Path:
    stem = re.sub(r"[^\w.-]", "-", id or "run")
    return next(path for n in itertools.count(1) if not (path := Path("runs", f"{stem}-{n}")).exists())


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    episodes = arguments.eval_episodes and EPISODES.cast("eval_episodes", arguments.eval_episodes)
    stored = _stored(arguments)
    typed = {
        name: value for name in declarations(agents.TrainConfig) if (value := getattr(arguments, name)) is not None
    }
    config = agents.TrainConfig().replace(**{**(stored["config"] if stored else {}), **typed})
    if arguments.network and "width" in typed:
        raise UsageError("--width sizes the built-in network, and has no effect with --network")

    with output.working():
        env, params = building.environment(arguments.id, arguments.preset, settings, stored)
        env, network = _with_reward(env, arguments.reward), building.network(arguments.network, env)
        if stored and network is None:
            own = stored["network"]["kind"] not in list(BUILT_IN)
            if own or ("width" not in typed and stored["env"]["id"] == env.id):
                network = recipe.stored_network(stored, arguments.config or arguments.out)
        init_from = arguments.init_from or (stored or {}).get("init_from")
        out = arguments.out or _free_folder(env.id)
        steps = config.updates * config.batch_size

        stopped = f"stopped; go on with: jaxcluster train --resume --out {shlex.quote(str(out))}"
        with progress.stop_on_signals(stopped):
            try:
                with progress.training_progress(steps) as show:
                    result = agents.train(
                        env,
                        config,
                        network,
                        params=params,
                        out=out,
                        resume=arguments.resume,
                        init_from=init_from,
                        callback=show,
                    )
            except agents.TrainingDiverged as error:
                output.note(f"jaxcluster: error: {error}")
                return 1
            report: dict[str, Any] = {}
            if episodes:
                policies = {"agent": result.policy, **env.baselines}
                results = comparison.play(env, params, policies, episodes, SEED.default)
                report = comparison.report(env, params, policies, results, SEED.default, against="agent")
                files.write_json(RunFolder(out).evaluation, report)

    if arguments.json:
        output.print_json({"out": str(out), "steps": steps, **report})
        return 0
    if report:
        comparison.print_report(report)
    print(f"The run is in {out}")
    return 0
