"""`jaxcluster report`"""

import argparse
import dataclasses
from pathlib import Path

from jaxcluster.agents.runs import RunFolder
from jaxcluster.agents.sweeps.folder import SweepFolder
from jaxcluster.cli import output
from jaxcluster.cli.parsing import Parser, Settings, number
from jaxcluster.core import files, machine
from jaxcluster.core.errors import UsageError
from jaxcluster.core.evaluation import EPISODES
from jaxcluster.replay import folder as replay_folder
from jaxcluster.viz import canvas, replay_page, run_page, run_scores, sweep_page

_EPISODES = dataclasses.replace(EPISODES, low=0)


def configure(parser: Parser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a run or a sweep, finished or not, or a replay")
    parser.add_argument("--out", type=Path, metavar="FILE", help="ending in .html (default: report.html in DIR)")
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")
    parser.add_argument(
        "--episodes",
        type=number,
        metavar="N",
        help=f"for the baselines of a run that has no closing table (default {run_scores.EPISODES}); 0 plays none",
    )


def _kind(folder: Path) -> str:
    marks = {
        "sweep": SweepFolder(folder).record,
        "run": RunFolder(folder).config,
        "replay": folder / replay_folder.FILE,
    }
    if not folder.is_dir():
        raise UsageError(f"there is no folder at {folder}")
    for kind, path in marks.items():
        if path.is_file():
            return kind
    names = ", ".join(path.name for path in marks.values())
    raise UsageError(f"{folder} holds no sweep, run or replay: it has none of {names}")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    settings.refuse_the_rest()
    folder, out = arguments.folder, arguments.out or arguments.folder / "report.html"
    kind, episodes = _kind(folder), arguments.episodes and _EPISODES.cast("episodes", arguments.episodes)
    if out.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"a report is HTML, so the name of {out} must end in .html")
    if episodes is not None and kind == "replay":
        raise UsageError(f"--episodes is for a run or a sweep, and {folder} holds a replay")
    if not arguments.overwrite:
        files.require_new(out)
    canvas.library()
    files.prepare_output(out)
    machine.step_on_one_thread()
    with output.working():
        if kind == "replay":
            page = replay_page.build(folder)
        else:
            page = (sweep_page if kind == "sweep" else run_page).build(folder, episodes, output.note)
    with files.atomic(out) as file:
        file.write(page.html())
    if arguments.json:
        output.print_json({"out": str(out), "kind": kind})
    else:
        print(f"The page of this {kind} is in {out}")
    return 0
