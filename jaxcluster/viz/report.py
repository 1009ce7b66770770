"""A run, a sweep or a replay as one HTML page."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

from jaxcluster.agents.runs import RunFolder
from jaxcluster.agents.sweeps.folder import SweepFolder
from jaxcluster.analysis.policies import Log, only_warnings
from jaxcluster.core import files
from jaxcluster.core.errors import UsageError, argument
from jaxcluster.core.evaluation import EPISODES
from jaxcluster.replay import folder as replay_folder
from jaxcluster.viz import canvas, replay_page, run_page, sweep_page

_EPISODES = dataclasses.replace(EPISODES, low=0)


class Report(NamedTuple):
    """The `path` of a page, and the `kind` of folder that it is about: "run", "sweep" or "replay"."""

    path: Path
    kind: str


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


def report(
    folder: files.Location,
    out: files.Location | None = None,
    *,
    overwrite: bool = False,
    episodes: int | None = None,
    log: Log = only_warnings,
) -> Report:
    """Writes one HTML page, which needs no other file, about a run, a sweep or a replay. It needs the `viz` extra.

    Args:
        folder: Its folder. A run or a sweep need not have finished.
        out: The page; by default report.html in the folder.
        overwrite: Replace that file if it exists.
        episodes: How many are played at each point of a run's robustness map, and by the baselines of a run that
            has no closing table. 0 plays none.
        log: As for `compare`.

    Returns:
        Where the page is, and what it is about.
    """
    folder, out = Path(folder), Path(out or Path(folder, "report.html"))
    kind, episodes = _kind(folder), episodes and _EPISODES.cast("episodes", episodes)
    if out.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"a report is HTML, so the name of {out} must end in .html")
    if episodes is not None and kind == "replay":
        raise UsageError(f"{argument('episodes')} is for a run or a sweep, and {folder} holds a replay")
    if not overwrite:
        files.require_new(out)
    canvas.library()
    files.prepare_output(out)
    if kind == "replay":
        page = replay_page.build(folder)
    else:
        page = (sweep_page if kind == "sweep" else run_page).build(folder, episodes, log)
    with files.atomic(out) as file:
        file.write(page.html())
    return Report(out, kind)
