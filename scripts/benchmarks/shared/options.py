"""Options that several benchmarks have, and types that refuse a bad value before anything runs."""

import argparse
import sys
from collections.abc import Callable, Collection
from pathlib import Path

EVALUATION_SEED = 31337  # no default was tuned on it
TUNING_SEED = 777
RELEASE = "695a805"  # the commit of release 0.1


def at_least(minimum: int) -> Callable[[str], int]:
    """The type of a whole number with a lower limit."""

    def integer(text: str) -> int:
        if int(text) < minimum:
            raise argparse.ArgumentTypeError(f"must be at least {minimum}")
        return int(text)

    return integer


count = at_least(1)


def checkout_with(file: str | Path) -> Callable[[str], Path]:
    """The type of a checkout, which is recognised by one of its files."""

    def checkout(text: str) -> Path:
        if not Path(text, file).exists():
            raise argparse.ArgumentTypeError(f"{text} has no {file}")
        return Path(text).resolve()

    return checkout


def add_turns(parser: argparse.ArgumentParser, default: int) -> None:
    parser.add_argument("--turns", type=count, default=default, help="that each side takes (default %(default)s)")


def add_batch_sizes(parser: argparse.ArgumentParser, *default: int) -> None:
    parser.add_argument("--batch-sizes", type=count, nargs="+", default=list(default), help="default: %(default)s")


def add_subset(parser: argparse.ArgumentParser, flag: str, choices: Collection[str]) -> None:
    parser.add_argument(flag, nargs="+", choices=choices, default=list(choices), help="default: all of them")


def add_evaluation(parser: argparse.ArgumentParser, episodes: int | None = None, seed: int = EVALUATION_SEED) -> None:
    """Adds `--seed`, and `--episodes` if it has a default."""
    parser.add_argument("--seed", type=at_least(0), default=seed, help="of evaluation (default %(default)s)")
    if episodes is not None:
        parser.add_argument("--episodes", type=at_least(2), default=episodes, help="to score on (default %(default)s)")


def add_training_seeds(parser: argparse.ArgumentParser, number: int = 3) -> None:
    parser.add_argument(
        "--seeds", type=at_least(0), nargs="+", default=list(range(number)), help="of training (default %(default)s)"
    )


def add_original(parser: argparse.ArgumentParser, name: str, file: str | Path, needs: str = "") -> None:
    """Adds `--checkout`, and `--python` if the original `needs` packages of its own."""
    parser.add_argument("--checkout", type=checkout_with(file), help=f"a checkout of {name}, whose code will be run")
    if needs:
        parser.add_argument("--python", default=sys.executable, help=f"an interpreter with {needs} (default: this one)")


def add_release(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("release", type=checkout_with("agents"), help=f"a checkout of commit {RELEASE}")


def add_part(parts: "argparse._SubParsersAction", name: str, measure: Callable[..., None]) -> argparse.ArgumentParser:
    """A subcommand that the docstring of `measure` describes. `arguments.measure` is then that function."""
    summary = (measure.__doc__ or "").partition("\n")[0]
    parser = parts.add_parser(name, help=summary, description=measure.__doc__)
    parser.set_defaults(measure=measure)
    return parser
