"""`jaxcluster attack`"""

import argparse
import shlex
from pathlib import Path
from typing import Any

from jaxcluster import agents
from jaxcluster.agents import recipe, training
from jaxcluster.agents.loggers import Loggers
from jaxcluster.agents.runs import RunFolder
from jaxcluster.analysis.attacking import attack, planned_steps
from jaxcluster.analysis.policies import trained_on
from jaxcluster.cli import building, output, progress
from jaxcluster.cli.parsing import Parser, Settings, count_or_all, flag, number, typed_again
from jaxcluster.core.errors import UsageError
from jaxcluster.core.evaluation import SEED
from jaxcluster.core.game import OPTION
from jaxcluster.core.settings import declarations

_SETTINGS = ("steps", "seed", "num_envs", "minibatches", "width", "learning_rate", "entropy_weight", "gae_lambda")
_REPEATED = ("policy", "network", "callback", "devices", "episodes", "evaluation_seed")


def configure(parser: Parser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="an environment with an adversary, such as Trust-v1")
    building.add_preset(parser)
    parser.add_argument("--policy", metavar="NAME_OR_RUN", help="a baseline, pretrained, a run or module:object")
    parser.add_argument("--greedy", action="store_true", help="a trained scheduler makes its likeliest choices")
    parser.add_argument("--network", metavar="MODULE:OBJECT", help="the scheduler's, if it is one of your own")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder for the adversary's run")
    parser.add_argument("--resume", action="store_true", help="go on with the run in --out")
    parser.add_argument("--episodes", type=number, metavar="N", help="behind each score (default: as for evaluate)")
    parser.add_argument("--evaluation-seed", type=number, metavar="N", help=f"of those (default {SEED.default})")
    parser.add_argument("--devices", type=count_or_all, metavar="N|all", help="as for train")
    building.add_logger_flags(parser)
    for name in _SETTINGS:
        help = f"the adversary's {name.replace('_', ' ')}: {declarations(agents.TrainConfig)[name].help}"
        parser.add_argument(flag(name), type=number, metavar="X", help=help)


def _resume_command(arguments: argparse.Namespace) -> str:
    repeated = typed_again(arguments, [*_REPEATED, "tensorboard"])
    words = [*filter(None, [arguments.id]), "--resume", f"--out={arguments.out}", *repeated]
    return shlex.join(["jaxcluster", "attack", *words])


def _earlier_run(arguments: argparse.Namespace) -> tuple[dict[str, Any] | None, str, bool]:
    """What supplies the environment unless that is typed; the scheduler; and whether that is greedy."""
    if not arguments.resume:
        if arguments.policy is None:
            raise UsageError("name the scheduler to attack with --policy")
        stored = None if arguments.id else trained_on([arguments.policy])
        if stored is not None:
            stored["env"]["options"].pop(OPTION, None)  # whom the scheduler trained against
        elif arguments.id is None:
            raise UsageError("name the environment, as in: jaxcluster attack Trust-v1")
        return stored, arguments.policy, arguments.greedy
    stored = RunFolder(arguments.out).read_recipe()
    if (attacked := recipe.attacked_in(stored)) is None:
        raise UsageError(f"{arguments.out} holds a scheduler, and no adversary; go on with it with train --resume")
    if arguments.policy is None and ":" in attacked["name"] and not Path(attacked["name"]).is_dir():
        raise UsageError(f"a run never imports code by itself; name its scheduler with --policy {attacked['name']}")
    del stored["env"][recipe.ATTACKED]
    return stored, arguments.policy or attacked["name"], arguments.greedy or bool(attacked.get("greedy"))


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    training.use_the_cores(arguments.devices, arguments.out if arguments.resume else None)
    config = {name: value for name in _SETTINGS if (value := getattr(arguments, name)) is not None}
    with output.working():
        stored, policy, greedy = _earlier_run(arguments)
        env, params = building.environment(arguments.id, arguments.preset, settings, stored)
        planned = planned_steps(env, {**(stored["config"] if stored and arguments.resume else {}), **config})
        log = Loggers(arguments.tensorboard, arguments.callback).joined(arguments.out)
        with (
            progress.stop_on_signals(f"stopped; go on with: {_resume_command(arguments)}"),
            progress.training_progress(planned, lambda preset: None) as show,
        ):

            def callback(row: dict[str, Any]) -> None:
                log(row)
                show(row)

            try:
                result = attack(
                    env,
                    policy,
                    params,
                    config=config,
                    out=arguments.out,
                    resume=arguments.resume,
                    episodes=arguments.episodes,
                    evaluation_seed=arguments.evaluation_seed or SEED.default,
                    greedy=greedy,
                    network=building.network(arguments.network, env),
                    devices=arguments.devices,
                    callback=callback,
                    log=output.note,
                )
            except agents.TrainingDiverged as error:
                output.note(f"jaxcluster: error: {error}")
                return 1
    if arguments.json:
        output.print_json({"out": str(arguments.out), **result.to_dict()})
        return 0
    output.print_tables(result.tables())
    print(f"The adversary is in {arguments.out}")
    return 0
