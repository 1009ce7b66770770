"""From what the user names (GPUs, a throughput table, a trace) to checked arrays. All of it runs on the host."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np

from jaxcluster.core.errors import UsageError
from jaxcluster.core.files import Location
from jaxcluster.core.settings import refuse_unknown
from jaxcluster.envs.fleet.types import GANG_SIZES, HORIZON, MOST_GPUS, MOST_STEPS, MOST_TYPES, Kinds, Layout, Trace
from jaxcluster.workloads import GavelTrace, Throughputs, load_gavel_throughputs, load_gavel_trace
from jaxcluster.workloads.synthetic_throughputs import synthetic_throughputs

_DEFAULT_TYPES, _DEFAULT_GPUS = 3, 4


def as_text(value: object) -> str | None:
    """A mapping or a list of numbers, as it would be typed on a command line."""
    if isinstance(value, Mapping):
        return ",".join(f"{name}={number}" for name, number in value.items())
    if isinstance(value, Sequence | np.ndarray) and not isinstance(value, str):
        return ",".join(map(str, value))
    return value if value is None else str(value)


def _numbers(option: str, text: str, names: Sequence[str] | None) -> dict[str, float]:
    """Reads "k80=4,v100=2", or where there are no `names`, "4,2"."""
    form = (
        "numbers from the slowest type to the fastest, such as 4,4,2, since there is no throughput file to name types"
    )
    if names is not None:
        form = f"named types, such as {','.join(f'{name}=4' for name in names)}"
    parts = [part.rpartition("=") for part in text.split(",")]
    try:
        numbers = {name.strip() or f"type{index}": float(number) for index, (name, _, number) in enumerate(parts)}
    except ValueError:
        numbers = {}
    if len(numbers) < len(parts) or any(bool(equals) == (names is None) for _, equals, _ in parts):
        raise UsageError(f"{option} must be {form}, not {text!r}")
    if not all(0 <= number < 1e12 for number in numbers.values()):
        raise UsageError(f"{option} must be finite and not negative, not {text!r}")
    refuse_unknown("type of GPU", numbers, numbers if names is None else names)
    return numbers


@dataclasses.dataclass(frozen=True)
class Cluster:
    """The types are in order of their mean speed, slowest first."""

    table: Throughputs  # with those types alone, and zeros for a type with no GPU
    gpus: tuple[int, ...]
    prices: tuple[float, ...]
    reference: np.ndarray  # [kinds], the speed on the fastest type of the whole table

    @classmethod
    def of(cls, gpus: str | None, prices: str | None, source: Location | Throughputs | None) -> "Cluster":
        table = source if source is None or isinstance(source, Throughputs) else load_gavel_throughputs(source)
        names = None if table is None else table.gpu_types
        counts: dict[str, float] = dict.fromkeys(
            names or synthetic_throughputs(_DEFAULT_TYPES).gpu_types, _DEFAULT_GPUS
        )
        if gpus is not None:
            counts = _numbers("gpus", gpus, names)
        if any(number % 1 for number in counts.values()) or not 1 <= sum(counts.values()) <= MOST_GPUS:
            raise UsageError(f"gpus must be whole numbers that add up to between 1 and {MOST_GPUS:,}, not {gpus!r}")
        if len(counts) > MOST_TYPES:
            raise UsageError(f"gpus may have up to {MOST_TYPES} types, not {len(counts)}")
        table = table or synthetic_throughputs(len(counts))

        speed = _mean_speeds(table.alone)
        rows = [row for row in np.argsort(speed, kind="stable") if table.gpu_types[row] in counts]
        if names is None:
            rows = sorted(rows)
        used = tuple(table.gpu_types[row] for row in rows)
        by_name = dict(zip(used, speed[rows].tolist(), strict=True))
        if prices is not None:
            by_name = _numbers("prices", prices, names)
            if not by_name.keys() >= set(used) or (names is None and len(by_name) > len(used)):
                raise UsageError(f"prices must have one number for each of the {len(used)} types, not {prices!r}")

        present = np.array([counts[name] > 0 for name in used])[:, None]
        paired = None if table.paired is None else table.paired[rows]
        fastest = table.alone[speed.argmax() if names else -1]
        return cls(
            Throughputs(used, table.model, table.size, table.alone[rows] * present, paired),
            tuple(int(counts[name]) for name in used),
            tuple(by_name[name] for name in used),
            np.where(fastest > 0, fastest, table.alone.max(0)),
        )

    @property
    def usable(self) -> np.ndarray:
        """[types, kinds]: the speeds, and 0 where a gang is larger than its type."""
        return self.table.alone * (self.table.size <= np.array(self.gpus)[:, None])

    def kinds(self, layout: Layout, generated: bool) -> Kinds:
        table, dtype = self.table, layout.dtype
        choices, drawn = np.zeros((len(GANG_SIZES), table.size.size + 1), np.int32), np.zeros(0, int)
        for row, size in zip(choices, GANG_SIZES, strict=True):
            # A size that fits nowhere gives way to the next smaller one.
            fitting = np.flatnonzero((table.size == size) & self.usable.any(0))
            drawn = fitting if fitting.size else drawn
            if generated and not drawn.size:
                raise UsageError("the generator needs a single-GPU job type that can run on these GPUs")
            row[: drawn.size + 1] = drawn.size, *drawn

        paired = None
        if layout.packing:
            if table.paired is None or not table.paired.any():
                raise UsageError("packing needs throughputs for pairs of jobs, and the table has none")
            runs = (table.paired > 0) & (table.alone > 0)[:, :, None] & (table.size == table.size[:, None])
            paired = np.where(runs & runs.mT, table.paired, 0).astype(dtype)
        gang = np.minimum(table.size, MOST_GPUS).astype(np.int32)
        return Kinds(gang, table.alone.T.astype(dtype), paired, self.reference.astype(dtype), choices)


def _mean_speeds(alone: np.ndarray) -> np.ndarray:
    """Each type's geometric mean over the kinds that it runs, as a part of the highest."""
    runs = alone > 0
    logs = np.log(np.where(runs, alone / np.maximum(alone.max(0), 1e-300), 1))
    means = np.exp(logs.sum(1) / np.maximum(runs.sum(1), 1)) * runs.any(1)
    return means / max(means.max(), 1e-300)


@dataclasses.dataclass(frozen=True)
class Jobs:
    """The jobs of a trace that this cluster can run."""

    submit: np.ndarray
    kind: np.ndarray
    steps: np.ndarray
    weight: np.ndarray
    skipped: dict[str, int]

    @classmethod
    def of(cls, source: Location | GavelTrace, cluster: Cluster, most: int | None) -> "Jobs":
        trace, table = source if isinstance(source, GavelTrace) else load_gavel_trace(source), cluster.table
        index = {key: kind for kind, key in enumerate(zip(table.model.tolist(), table.size.tolist(), strict=True))}
        kind = np.array(
            [index.get(key, -1) for key in zip(trace.model.tolist(), trace.size.tolist(), strict=True)], int
        )
        reasons = {
            "no throughput for its model and size": kind < 0,
            "fits no type of GPU": ~cluster.usable[:, kind].any(0),
            "no steps": trace.steps == 0,
            f"more than {MOST_STEPS:,} steps": trace.steps > MOST_STEPS,
        }
        bad = np.array(list(reasons.values()))
        kept = np.flatnonzero(~bad.any(0))[:most]
        read = bad[:, : kept[-1]] if len(kept) == most else bad
        tallies = np.bincount(read.argmax(0)[read.any(0)], minlength=len(bad)).tolist()
        skipped = {reason: jobs for reason, jobs in zip(reasons, tallies, strict=True) if jobs}
        if len(kept) < (most or 1):
            why = "".join(f"; {reason}: {jobs:,}" for reason, jobs in skipped.items())
            asked = f", and num_jobs is {most:,}" if most else ""
            raise UsageError(f"trace has {len(kept):,} jobs that can run{asked}{why}")
        return cls(trace.submit[kept], kind[kept], trace.steps[kept], trace.weight[kept], skipped)

    def ample_seconds(self, cluster: Cluster) -> float:
        """Time for all the jobs to arrive and then to run on their slowest types, with half of the GPUs idle."""
        usable = cluster.usable[:, self.kind]
        seconds = self.steps / np.where(usable > 0, usable, math.inf).min(0)
        open_to_it = np.array(cluster.gpus) @ (usable > 0)
        return np.ptp(self.submit) + seconds.max() + 2 * (seconds * cluster.table.size[self.kind] / open_to_it).sum()

    def arrays(self, layout: Layout) -> Trace:
        submit = time = self.submit
        if not layout.faithful:
            submit = submit - submit[0]
            time = np.ceil(submit)
            if time[-1] >= HORIZON / 2:
                raise UsageError(f"trace spans {time[-1]:,.0f} seconds, and the limit is {HORIZON // 2:,} (17 years)")
        kind, steps = self.kind.astype(np.int32), self.steps.astype(np.int32)
        return Trace(
            time.astype(layout.clock),
            (time - submit).astype(layout.dtype),
            kind,
            steps,
            self.weight.astype(layout.dtype),
        )
