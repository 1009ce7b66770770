"""The measurements behind the manual's figures: `scripts/run python -m scripts.benchmarks NAME [options]`.

Each module in this folder is one benchmark, and is found by its name. The first line of its docstring describes it in
the list. It defines `configure(parser)`, which adds its options, and `run(arguments)`, which prints Markdown tables and
may return an exit code. `shared` holds what benchmarks have in common, and `peers` the programs that they start.
"""

import argparse
import ast
import importlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from jaxcluster.cli import exit_code
from jaxcluster.core.errors import UsageError, look_up

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PROGRAM = "python -m scripts.benchmarks"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def descriptions() -> dict[str, str]:
    """Each benchmark's docstring, by its name. They are read without importing, so that the list comes at once."""
    return {
        path.stem.replace("_", "-"): ast.get_docstring(ast.parse(path.read_text(encoding="utf-8"))) or ""
        for path in sorted(HERE.glob("[a-z]*.py"))
    }


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if not words or words[0] in ("-h", "--help"):
        return exit_code(_list)
    return exit_code(lambda: _run(words[0], words[1:]))


def _list() -> None:
    print(f"usage: {PROGRAM} NAME [options]\n")
    for name, description in descriptions().items():
        print(f"  {name:<17}{description.splitlines()[0]}")
    print(f"\n`{PROGRAM} NAME --help` lists the options.")


def _run(name: str, words: list[str]) -> int | None:
    description = look_up("benchmark", name, descriptions())
    parser = Parser(f"{PROGRAM} {name}", description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    benchmark = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
    benchmark.configure(parser)
    return benchmark.run(parser.parse_args(words))
