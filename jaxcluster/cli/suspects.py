"""`jaxcluster suspects`"""

import argparse
from pathlib import Path

from jaxcluster.analysis.suspicion import FALSE_DISCOVERY, suspects
from jaxcluster.cli import output
from jaxcluster.cli.parsing import Parser, Settings, number
from jaxcluster.core import files
from jaxcluster.core.errors import UsageError
from jaxcluster.workloads.traces.node_jobs import EXPORT


def configure(parser: Parser) -> None:
    parser.epilog = f"Export the log with: {EXPORT}"
    parser.add_argument("log", type=Path, metavar="LOG", help="an export of sacct with NodeList")
    parser.add_argument(
        "--false-discovery",
        type=number,
        default=FALSE_DISCOVERY.default,
        metavar="X",
        help=f"{FALSE_DISCOVERY.help} (default %(default)s)",
    )
    parser.add_argument("--columns", metavar="NAMES", help="in order, as for sacct -o, if the log has no header")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="also write a row for each node")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    settings.refuse_the_rest()
    if arguments.csv:
        if arguments.csv.exists() and arguments.log.exists() and arguments.csv.samefile(arguments.log):
            raise UsageError(f"--csv {arguments.csv} is the log itself; name another file")
        files.prepare_output(arguments.csv)
    result = suspects(arguments.log, false_discovery=arguments.false_discovery, columns=arguments.columns)
    if arguments.csv:
        result.write_csv(arguments.csv)
    if arguments.json:
        output.print_json(result.to_dict())
    else:
        output.print_tables(result.tables())
    return 0
