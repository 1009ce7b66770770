"""`jaxcluster report`"""

import argparse
from pathlib import Path

from jaxcluster.cli import output
from jaxcluster.cli.parsing import Parser, Settings, number
from jaxcluster.core import machine
from jaxcluster.viz import run_scores
from jaxcluster.viz.report import report


def configure(parser: Parser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a run or a sweep, finished or not, or a replay")
    parser.add_argument("--out", type=Path, metavar="FILE", help="ending in .html (default: report.html in DIR)")
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")
    parser.add_argument(
        "--episodes",
        type=number,
        metavar="N",
        help=f"for a run's robustness map, and for its baselines if it has no closing table "
        f"(default {run_scores.EPISODES} for those); 0 plays none",
    )


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    settings.refuse_the_rest()
    machine.step_on_one_thread()
    with output.working():
        out, kind = report(
            arguments.folder, arguments.out, overwrite=arguments.overwrite, episodes=arguments.episodes, log=output.note
        )
    if arguments.json:
        output.print_json({"out": str(out), "kind": kind})
    else:
        print(f"The page of this {kind} is in {out}")
    return 0
