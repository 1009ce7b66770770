"""`jaxcluster sweep`"""

import argparse
import shlex
from pathlib import Path

from jaxcluster.agents.loggers import Loggers
from jaxcluster.agents.sweeps import spec
from jaxcluster.agents.sweeps.batching import Resources
from jaxcluster.agents.sweeps.driver import Sweep
from jaxcluster.agents.sweeps.launcher import JobsFailed
from jaxcluster.agents.sweeps.results import Results
from jaxcluster.cli import building, output, progress, sweep_tables
from jaxcluster.cli.parsing import Parser, Settings, count_or_all, number, typed_again
from jaxcluster.core import accelerators, files
from jaxcluster.core.errors import UsageError

_REPEATED = ("out", "devices", "memory", "batch", "launcher", "jobs", "callback")


def configure(parser: Parser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE.toml")
    parser.add_argument("--out", type=Path, metavar="DIR", help="a new folder")
    parser.add_argument("--resume", action="store_true", help="go on with the sweep in --out")
    parser.add_argument("--dry-run", action="store_true", help="print members, compiles and memory; write nothing")
    parser.add_argument("--devices", type=count_or_all, metavar="N|all", help="local devices to use (default all)")
    parser.add_argument("--memory", type=number, metavar="GB", help="budget for each device (default half of it)")
    parser.add_argument("--batch", type=number, metavar="N", help="most members on a device at once")
    parser.add_argument("--launcher", metavar="slurm|local", help="run as a Slurm array, or as processes on this CPU")
    parser.add_argument("--jobs", type=number, metavar="N", help="how many jobs the launcher starts")
    building.add_logger_flags(parser)


def _resume_command(arguments: argparse.Namespace) -> str:
    flags = [*typed_again(arguments, _REPEATED), "--resume", *typed_again(arguments, ["tensorboard"])]
    return shlex.join(["jaxcluster", "sweep", str(arguments.file), *flags])


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    settings.refuse_the_rest()
    if arguments.out is None and (arguments.resume or not arguments.dry_run):
        raise UsageError("name the folder of the sweep with --out DIR")
    if arguments.launcher == "local" or (arguments.launcher and not arguments.dry_run):
        accelerators.stay_on_the_cpu()  # this process only waits for its jobs
    resources = Resources("all" if arguments.devices is None else arguments.devices, arguments.memory, arguments.batch)
    with output.working():
        wanted = spec.load(arguments.file)
        sweep = Sweep(wanted, arguments.out or ".", arguments.resume, resources, arguments.launcher, arguments.jobs)
        for caution in sweep.cautions:
            output.note(f"warning: {caution}")
        plan = sweep.plan() if arguments.dry_run else None
    if plan is not None:
        (output.print_json if arguments.json else sweep_tables.print_plan)(plan)
        return 0

    with (
        output.working(),
        progress.stop_on_signals(f"stopped; go on with: {_resume_command(arguments)}", sweep.cancel),
        progress.sweep_progress(sweep.size) as show,
    ):
        try:
            result = sweep.run(Loggers(arguments.tensorboard, arguments.callback), show)
        except JobsFailed as error:
            Results(sweep.folder).write_members()
            output.note(f"jaxcluster: error: {error}")
            return 1

    summary = files.read_json(sweep.folder.summary)
    if arguments.json:
        output.print_json({"out": str(result.path), "members": result.members, **summary})
    else:
        sweep_tables.print_summary(summary, Results(sweep.folder))
    for caution in summary["warnings"]:
        output.note(f"warning: {caution}")
    if result.winner is None:
        output.note("jaxcluster: error: every member diverged; try lower learning rates")
    return 0 if result.winner else 1
