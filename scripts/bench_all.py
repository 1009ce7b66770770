#!/usr/bin/env python3
"""Runs the speed benchmarks, each in a process of its own, and writes their tables into docs/performance.md."""

import argparse
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from jaxcluster.core import files

HERE = Path(__file__).parent


def commands(arguments: argparse.Namespace) -> dict[str, list[Any]]:
    """By the name of the table. One whose input was not given has a None in it."""
    python, gavel = f"--python={arguments.python}", [arguments.gavel_trace, arguments.gavel_throughputs]
    return {
        "sentinel": ["bench_sentinel.py", arguments.sentinel, "--batch-sizes=256"],
        "fleet": ["bench_fleet.py", *gavel, "--checkout", arguments.gavel, python, "--modes", "faithful", "default"],
        "dag": ["bench_dag.py", arguments.tpch, "--checkout", arguments.decima, python, "--batch-sizes=64"],
        "queue": ["bench_queue.py", "windows"],
        "scale": ["bench_scale.py"],
        "libraries": ["bench_libraries.py"],
        "first": ["bench_learner.py", "first", arguments.release],
        "training": ["bench_learner.py", "rate", arguments.release],
        "time": ["bench_learner.py", "time"],
        "parts": ["bench_learner.py", "parts"],
        "rejax": ["bench_autotune.py", "ppo"],
        "vector": ["bench_autotune.py", "vector"],
        "cores": ["bench_cores.py"],
    }


def with_table(page: str, name: str, printed: str) -> str:
    """`page`, with the tables in `printed` between the marks of that name."""
    tables = "\n".join(re.findall(r"(?m)(?:^\|.*\n)+", printed))
    before, start, rest = page.partition(f"<!-- {name} -->\n")
    _, end, after = rest.partition("<!-- end -->")
    if not (tables and end):
        raise ValueError(f"there is no table {name} in what was printed, or no mark for it in the page")
    return f"{before}{start}\n{tables}\n{end}{after}"


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for original in ("sentinel", "gavel", "decima", "release"):
        parser.add_argument(f"--{original}", metavar="CHECKOUT", help="whose code will be run")
    parser.add_argument("--python", default=sys.executable, help="the interpreter for Gavel and Decima")
    for data in ("gavel-trace", "gavel-throughputs", "tpch"):
        parser.add_argument(f"--{data}", metavar="FILE")
    parser.add_argument("--only", nargs="+", metavar="TABLE", choices=commands(parser.parse_args([])))
    parser.add_argument("--page", type=Path, default=HERE.parent / "docs/performance.md")
    arguments, left = parser.parse_args(words), []
    for name, (script, *flags) in commands(arguments).items():
        if arguments.only and name not in arguments.only:
            continue
        done = None
        if None not in flags:
            done = subprocess.run([sys.executable, HERE / script, *flags], stdout=subprocess.PIPE, text=True)
        if done is None or done.returncode:
            left.append(f"{name} ({'an input was not given' if done is None else 'it failed'})")
            continue
        print(done.stdout, flush=True)
        page = with_table(arguments.page.read_text(encoding="utf-8"), name, done.stdout)
        with files.atomic(arguments.page) as file:
            file.write(page)
    if left:
        sys.exit(f"These tables were left as they were: {', '.join(left)}")


if __name__ == "__main__":
    main(sys.argv[1:])
