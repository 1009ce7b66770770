"""`jaxcluster train`"""

import argparse
import contextlib
import itertools
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jaxcluster import agents
from jaxcluster.agents import training
from jaxcluster.agents.config import CURRICULA, LISTS_OF_NAMES
from jaxcluster.agents.devices import leads, together
from jaxcluster.agents.loggers import Loggers
from jaxcluster.agents.runs import RunFolder
from jaxcluster.analysis.comparison import Comparison, compare
from jaxcluster.cli import building, output, processes, progress
from jaxcluster.cli.parsing import Parser, Settings, count_or_all, flag, number, truth, typed_again
from jaxcluster.cli.train_plan import Plan, make_plan
from jaxcluster.cli.yardsticks import Yardsticks
from jaxcluster.core import devices, files
from jaxcluster.core.evaluation import EPISODES
from jaxcluster.core.settings import declarations, plain_values

_REPEATED = ("network", "reward", "curriculum", "callback", "devices", "coordinator", "num_processes", "process_id")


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
        metavar="N",
        help="for the closing table, 0 for none (default: as for evaluate)",
    )
    parser.add_argument(
        "--devices",
        type=count_or_all,
        metavar="N|all",
        help="to share the run (default: one accelerator, or all cores)",
    )
    processes.add_flags(parser)
    building.add_logger_flags(parser)
    for name, declared in declarations(agents.TrainConfig).items():
        reading: dict[str, Any] = {"type": number, "metavar": "X"}
        if declared.choices:
            reading = {"metavar": "|".join(declared.choices)}
        elif name == "curriculum":
            reading = {"metavar": "|".join([*CURRICULA, "MODULE:OBJECT"])}
        elif name in LISTS_OF_NAMES:
            reading = {"nargs": "*", "metavar": "NAME"}
        elif isinstance(declared.default, bool):
            reading = {"type": truth, "metavar": "true|false", "nargs": "?", "const": True}
        parser.add_argument(
            flag(name),
            help=f"{declared.help} (usually {declared.default if declared.default != '' else 'none'})",
            **reading,
        )


@contextlib.contextmanager
def _folder(typed: Path | None, id: str | None) -> Iterator[Path]:
    """`--out`, or else the next free runs/ID-N, which is made at once so that parallel commands get one each."""
    if typed is not None or not leads():
        yield typed or Path()  # which only process 0 would write to
        return
    stem = re.sub(r"[^\w.-]", "-", id or "run")
    for n in itertools.count(1):
        with contextlib.suppress(FileExistsError):
            (path := Path("runs", f"{stem}-{n}")).mkdir(parents=True)
            break
    try:
        yield path
    finally:
        with contextlib.suppress(OSError):
            os.removedirs(path)  # only if nothing came of it


def _resume_command(arguments: argparse.Namespace, out: Path) -> str:
    repeated = typed_again(arguments, [*_REPEATED, "tensorboard", "distributed"])
    words = [*filter(None, [arguments.id]), "--resume", f"--out={out}", *repeated]
    return shlex.join(["jaxcluster", "train", *words])


def _train(plan: Plan, out: Path, arguments: argparse.Namespace, episodes: int) -> Comparison | None:
    env, params, steps = plan.env, plan.params, plan.config.updates * plan.config.batch_size
    log = Loggers(arguments.tensorboard, arguments.callback).joined(out)
    yardsticks = Yardsticks(env, params, plan.config, episodes if leads() else 0)

    def starting(chosen: Sequence[Any]) -> None:
        if leads():
            output.note(f"training on {devices.describe(chosen)}: {plan.config.num_envs:,} episodes at once")
        yardsticks.start()

    with yardsticks, progress.training_progress(steps, yardsticks.best) as show:

        def callback(row: dict[str, Any]) -> None:
            log(row)
            show(row)

        run = plain_values(plan.config), plan.network, params, out, arguments.resume, plan.init_from
        result = training.run_training(env, *run, callback, arguments.devices, starting, plan.curriculum)
        returns = yardsticks.returns()
    table = None
    with together():
        if returns:
            files.write_json(RunFolder(out).baselines, returns)
        if episodes and leads():
            policies = {"agent": result.policy, **{name: name for name in env.baselines}}
            table = compare(env, policies, episodes, params=params, log=output.note)
            files.write_json(RunFolder(out).evaluation, table.to_dict())
    return table


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    episodes = arguments.eval_episodes and EPISODES.cast("eval_episodes", arguments.eval_episodes)
    if not (arguments.distributed or arguments.coordinator):
        training.use_the_cores(arguments.devices, arguments.out if arguments.resume else None)
    with output.working(), processes.joined(arguments):
        with together():
            plan = make_plan(arguments, settings)
        episodes = plan.env.evaluation_episodes if episodes is None else episodes
        with (
            _folder(arguments.out, plan.env.id) as out,
            progress.stop_on_signals(f"stopped; go on with: {_resume_command(arguments, out)}"),
        ):
            try:
                table = _train(plan, out, arguments, episodes)
            except agents.TrainingDiverged as error:
                output.note(f"jaxcluster: error: {error}")
                return 1

    if not leads():
        return 0
    if arguments.json:
        steps = plan.config.updates * plan.config.batch_size
        output.print_json({"out": str(out), "steps": steps, **(table.to_dict() if table else {})})
        return 0
    if table:
        output.print_tables(table.tables(output.console().width))
    print(f"The run is in {out}")
    return 0
