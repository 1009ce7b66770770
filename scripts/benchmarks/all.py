"""The speed benchmarks, each in a process of its own. It writes their tables into docs/performance.md.

A table whose input was not given, or whose benchmark fails, is left as it was, and the exit code is then 1.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from scripts.benchmarks import ROOT
from scripts.benchmarks.shared import options
from scripts.benchmarks.shared.tables import around_mark, write_into

# By the name of a table's mark in the page: the benchmark that prints it. {name} is the option of that name.
TABLES = {
    "sentinel": "sentinel --checkout={sentinel} --batch-sizes=256",
    "fleet": "fleet {gavel_trace} {gavel_throughputs} --checkout={gavel} --python={python} --modes faithful default",
    "dag": "dag {tpch} --checkout={decima} --python={python} --batch-sizes=64",
    "queue": "queue",
    "placement": "placement speed {placement}",
    "scale": "scale",
    "libraries": "libraries",
    "first": "learner first {release}",
    "training": "learner rate {release}",
    "time": "learner time",
    "parts": "learner parts",
    "rejax": "rejax-ppo",
    "vector": "vector-env",
    "cores": "cores",
    "recordings": "slurm recordings {slurm_recordings}",
    "slurm": "slurm scale",
    "growth": "slurm growth",
    "replay": "replay",
}


def configure(parser: argparse.ArgumentParser) -> None:
    for original in ("sentinel", "gavel", "decima", "release"):
        parser.add_argument(f"--{original}", metavar="CHECKOUT", help="whose code will be run")
    parser.add_argument("--python", default=sys.executable, help="the interpreter for Gavel and Decima")
    for data in ("gavel-trace", "gavel-throughputs", "tpch"):
        parser.add_argument(f"--{data}", metavar="FILE")
    parser.add_argument("--slurm-recordings", metavar="DIR")
    parser.add_argument("--placement", metavar="FOLDER", help="with Alibaba's lists of nodes and pods")
    options.add_subset(parser, "--only", TABLES)
    parser.add_argument("--page", type=Path, default=ROOT / "docs/performance.md")


def run(arguments: argparse.Namespace) -> int:
    for name in arguments.only:
        around_mark(arguments.page.read_text(encoding="utf-8"), name)  # so that a missing mark fails now
    given, left = {name: value for name, value in vars(arguments).items() if value is not None}, []
    for name in arguments.only:
        try:
            words = [word.format_map(given) for word in TABLES[name].split()]
        except KeyError as missing:
            left.append(f"{name} (it needs --{missing.args[0].replace('_', '-')})")
            continue
        done = subprocess.run([sys.executable, "-m", "scripts.benchmarks", *words], stdout=subprocess.PIPE, text=True)
        print(done.stdout, flush=True)
        if done.returncode:
            left.append(f"{name} (it failed)")
        else:
            write_into(arguments.page, name, done.stdout)
    if left:
        print(f"These tables were left as they were: {', '.join(left)}", file=sys.stderr)
    return 1 if left else 0
