"""`jaxcluster convert`"""

import argparse
from pathlib import Path

import numpy as np

from jaxcluster.cli import output
from jaxcluster.cli.parsing import Parser, Settings
from jaxcluster.core import files
from jaxcluster.core.errors import UsageError
from jaxcluster.workloads.dags.original import convert


def configure(parser: Parser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="spark_env/tpch in a checkout of Decima")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a new .npz file, for Dag-v0's --trace")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    settings.refuse_the_rest()
    if arguments.out.exists():
        raise UsageError(f"{arguments.out} already exists")
    arrays = convert(arguments.folder)
    files.prepare_output(arguments.out)
    with files.atomic(arguments.out, "wb") as file:
        np.savez_compressed(file, **arrays)  # type: ignore[arg-type]
    jobs, stages = len(arrays["size_gb"]) * len(arrays["num_stages"]), len(arrays["levels"])
    if arguments.json:
        output.print_json({"out": str(arguments.out), "jobs": jobs, "stages": stages})
    else:
        print(f"wrote {jobs:,} jobs with {stages:,} stages to {arguments.out}")
    return 0
