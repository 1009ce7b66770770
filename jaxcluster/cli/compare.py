"""`jaxcluster compare`"""

import argparse
from pathlib import Path

from jaxcluster.agents.sweeps.folder import SweepFolder
from jaxcluster.agents.sweeps.results import Results
from jaxcluster.cli import output, sweep_tables
from jaxcluster.cli.parsing import Parser, Settings


def configure(parser: Parser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a sweep, finished or not")
    parser.add_argument("first", type=int, metavar="A", help="the number of a configuration")
    parser.add_argument("second", type=int, metavar="B", help="the one to subtract from it")
    parser.add_argument("--metric", help="default: the one that the sweep ranks by")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    settings.refuse_the_rest()
    comparison = Results(SweepFolder(arguments.folder)).compare(arguments.first, arguments.second, arguments.metric)
    (output.print_json if arguments.json else sweep_tables.print_comparison)(comparison)
    for caution in comparison["warnings"]:
        output.note(f"warning: {caution}")
    return 0
