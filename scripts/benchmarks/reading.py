"""`load_trace` on sacct exports that it makes up, in rows per CPU-second."""

import argparse
import dataclasses
import gzip
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jaxcluster.workloads import load_trace
from scripts.benchmarks.shared import options
from scripts.benchmarks.shared.tables import Table, median

COLUMNS = "JobID User Account Partition Submit Start End ElapsedRaw Timelimit State AllocTRES"
STATES = {"COMPLETED": 0.6, "FAILED": 0.25, "CANCELLED by 1234": 0.09, "TIMEOUT": 0.05, "NODE_FAIL": 0.01}


@dataclasses.dataclass(frozen=True)
class Export:
    local_times: bool = False  # and Elapsed for ElapsedRaw
    steps: bool = False  # and JobName, now and then with a pipe in it
    gzipped: bool = False


EXPORTS = {
    "recommended": Export(),
    "gzipped": Export(gzipped=True),
    "local-times": Export(local_times=True),
    "steps-and-names": Export(local_times=True, steps=True),
}


def clock(seconds: int) -> str:
    days, rest = divmod(seconds, 86400)
    return f"{f'{days}-' if days else ''}{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}"


def lines(export: Export, rows: int) -> Iterator[str]:
    """A header and `rows` rows, from 300 users; a sixth of the jobs use no GPU, and a thirtieth never start."""
    random = np.random.default_rng(0)
    submit = 1_735_689_600 + np.cumsum(random.exponential(60, rows)).astype(int)
    start = submit + random.lognormal(3, 2.5, rows).astype(int)
    elapsed = np.minimum(random.lognormal(6.85, 2.18, rows), 14 * 86400).astype(int)
    times = np.stack([submit, start, start + elapsed], 1)
    spelled = np.datetime_as_string(times.astype("datetime64[s]")) if export.local_times else times
    gpus = random.choice([0, 1, 2, 4, 8, 16], rows, p=[0.17, 0.57, 0.03, 0.11, 0.1, 0.02])
    state = random.choice(list(STATES), rows, p=list(STATES.values()))
    user, memory = random.integers(300, size=rows), random.integers(1, 128, size=rows)

    columns = COLUMNS.replace("ElapsedRaw", "Elapsed") if export.local_times else COLUMNS
    yield "|".join(columns.split() + ["JobName"] * export.steps) + "\n"
    for row in range(rows):
        job, step = divmod(row, 3) if export.steps else (row, 0)
        count, run = gpus[job], int(elapsed[job])
        id = f"{1_000_000 + job}{f'_{job % 50}' if job % 4 == 0 else ''}{('', '.batch', '.extern')[step]}"
        gres = f"gres/gpu:a100={count},gres/gpu={count}," if count else ""
        cells = [id, "" if step else f"user{user[job]}", f"lab{user[job] % 20}", f"pool{job % 3}", *spelled[job]]
        cells += [clock(run) if export.local_times else run, clock(3600 * (run // 3600 + 1)), state[job]]
        cells += [f"billing={8 * count + 4},cpu={8 * count + 4},{gres}mem={4 * memory[job]}G,node={count // 9 + 1}"]
        if job % 30 == 7:
            cells[5], cells[9], cells[10] = "None", "CANCELLED by 1234", ""
        cells += [f"train|seed{job}" if job % 100 == 0 else f"run-{job}"] * export.steps
        yield "|".join(map(str, cells)) + "\n"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rows", type=options.count, default=200_000)
    options.add_turns(parser, 3)
    options.add_subset(parser, "--only", EXPORTS)


def run(arguments: argparse.Namespace) -> None:
    table = Table("export", "MB", "jobs", "rows per CPU-second: median", "slowest", "fastest")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.only:
            path, export = Path(folder, name), EXPORTS[name]
            with gzip.open(path, "wt", compresslevel=6) if export.gzipped else open(path, "w") as file:
                file.writelines(lines(export, arguments.rows))
            rates = []
            for _ in range(arguments.turns):
                began = time.process_time()
                trace = load_trace(path)
                rates.append(trace.rows / (time.process_time() - began))
            assert trace.rows == arguments.rows and "malformed" not in trace.skipped, trace.skipped
            figures = median(rates), f"{min(rates):,.0f}", f"{max(rates):,.0f}"
            table.row(name, f"{path.stat().st_size / 1e6:.0f}", f"{len(trace):,}", *figures)
