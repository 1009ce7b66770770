"""The `jaxcluster` command. Each subcommand is a module with `configure(parser)` and `run(arguments, settings)`."""

import contextlib
import importlib
import os
import sys
from collections.abc import Callable, Sequence

import jaxcluster
from jaxcluster.cli import streams
from jaxcluster.cli.parsing import Parser
from jaxcluster.core.errors import UsageError, look_up, with_flags

_COMMANDS = {
    "envs": "list the environments, with their sizes, parameters and baselines",
    "train": "train an agent, then compare it with the baselines",
    "evaluate": "score baselines, trained runs or your own policies",
    "tune": "search for the best constants of a baseline or of your own policy",
    "attack": "train an adversary against a frozen scheduler, and score the scheduler under it",
    "replay": "run a cluster's job trace under several policies, sizes, loads and fault rates",
    "suspects": "rank the nodes in a job log by the evidence that they make jobs fail",
    "sweep": "train and rank many configurations from a TOML file",
    "compare": "compare two configurations of a sweep",
    "render": "draw an episode, or two policies on the same one",
    "report": "write a run, a sweep or a replay as one HTML page",
    "convert": "turn Decima's pickled TPC-H profiles into one file for Dag-v0",
    "bench": "measure steps per second over batch sizes",
}


def _overview() -> str:
    commands = "\n".join(f"  {name:<10}{summary}" for name, summary in _COMMANDS.items())
    return f"usage: jaxcluster COMMAND [options]\n\n{commands}\n\n`jaxcluster COMMAND --help` lists the options."


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if not words:
        print(_overview(), file=sys.stderr)
        return 2
    if words[0] in ("-h", "--help", "--version"):
        text = f"jaxcluster {jaxcluster.__version__}" if words[0] == "--version" else _overview()
        return exit_code(lambda: print(text))
    return exit_code(lambda: _dispatch(words[0], words[1:]))


def _dispatch(name: str, words: list[str]) -> int:
    parser = Parser(f"jaxcluster {name}", look_up("command", name, _COMMANDS))
    command = importlib.import_module(f"jaxcluster.cli.{name}")
    command.configure(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object, and nothing else")
    arguments, settings = parser.parse_with_settings(words)
    from jaxcluster.cli import cache, hardware  # here, so that --help does not wait for JAX

    cache.keep_compiled_code()
    with cache.replacing_damaged_entries(), hardware.chosen_for(name, arguments):
        return command.run(arguments, settings)


def exit_code(work: Callable[[], int | None]) -> int:
    """Does a command's work. What the user can mend becomes one message, with no traceback."""
    try:
        with streams.guarded():
            if os.getcwd() not in sys.path:
                sys.path.append(os.getcwd())  # so that module:object finds a file in the current folder
            return work() or 0
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        return 141
    except (UsageError, OSError) as error:
        with contextlib.suppress(BrokenPipeError):
            streams.note(f"jaxcluster: error: {with_flags(error)}")
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 130
