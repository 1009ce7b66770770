"""Tables of training speed, and Gavel's JSON file of them."""

import dataclasses
import json
import re
from typing import Any

import numpy as np
from jaxtyping import Float64, Int, Shaped
from numpy.typing import ArrayLike

from jaxcluster.core.errors import UsageError
from jaxcluster.core.files import Location
from jaxcluster.core.frozen import normalize_fields
from jaxcluster.workloads.text import read_text

MOST_KINDS = 1024
_SLOWEST, _FASTEST = 1e-6, 1e9  # steps a second
_RULE = f"0, or between {_SLOWEST:g} and {_FASTEST:g} steps a second"
_KIND = re.compile(r"""\(\s*(['"])(.+)\1\s*,\s*([1-9]\d{0,8})\s*\)""")


def _is_speed(value: Any) -> Any:
    return (value == 0) | (value >= _SLOWEST) & (value <= _FASTEST)


@dataclasses.dataclass(frozen=True, eq=False)
class Throughputs:
    """The training speed of each kind of job, which is a model on a number of GPUs.

    Attributes:
        gpu_types: The names of the types of GPU.
        model: The name of the kind's model.
        size: Its number of GPUs.
        alone: The steps that it makes in a second; 0 where it cannot run.
        paired: The first kind's steps in a second when it shares its GPUs with the second kind.
    """

    gpu_types: tuple[str, ...]
    model: Shaped[np.ndarray, " kinds"]
    size: Int[np.ndarray, " kinds"]
    alone: Float64[np.ndarray, "types kinds"]
    paired: Float64[np.ndarray, "types kinds kinds"] | None = None

    def __post_init__(self) -> None:
        model, size = np.asarray(self.model, str), np.asarray(self.size)
        if size.shape != (model.size,) or size.dtype.kind not in "iu" or not size.size or size.min() < 1:
            raise UsageError("size must list a whole number of GPUs, 1 or more, for each model")
        if len(set(zip(model.tolist(), size.tolist(), strict=True))) < size.size:
            raise UsageError("a model is listed twice with one size")
        gpu_types = tuple(self.gpu_types)
        alone = _speeds("alone", self.alone, len(gpu_types), size.size)
        paired = None if self.paired is None else _speeds("paired", self.paired, len(gpu_types), size.size, size.size)
        normalize_fields(self, gpu_types=gpu_types, model=model, size=size, alone=alone, paired=paired)


def _speeds(name: str, given: ArrayLike, *shape: int) -> np.ndarray:
    table = np.asarray(given, np.float64)
    if table.shape != shape:
        raise UsageError(f"{name} must have the shape {list(shape)}, not {list(table.shape)}")
    if not _is_speed(table).all():
        raise UsageError(f"every entry of {name} must be {_RULE}")
    return table


def load_gavel_throughputs(path: Location) -> Throughputs:
    """Reads one of Gavel's throughput files.

    Args:
        path: A JSON file, keyed by type of GPU, then by type of job, then by partner.

    Returns:
        Its table, with 0 for whatever it does not list. Types of GPU that end in `_unconsolidated` are left out.

    Raises:
        UsageError: The file cannot be read, or is not such a table.
    """
    text = read_text(path, "throughput file")
    try:
        return _table(json.loads(text))
    except UsageError as error:
        raise UsageError(f"{path} is not a Gavel throughput file: {error}") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the throughput file {path} is not JSON: {error}") from error


def _table(data: Any) -> Throughputs:
    types = {
        name: {_kind(key): _object(row, f"{name}: {key}") for key, row in _object(rows, name).items()}
        for name, rows in sorted(_object(data, "the whole").items())
        if not name.endswith("_unconsolidated")
    }
    kinds = {kind: index for index, kind in enumerate(sorted({kind for rows in types.values() for kind in rows}))}
    if not 0 < len(kinds) <= MOST_KINDS:
        raise UsageError(f"it must have between 1 and {MOST_KINDS:,} job types, not {len(kinds):,}")
    alone, paired = np.zeros((len(types), len(kinds))), np.zeros((len(types), len(kinds), len(kinds)))
    for gpu, (name, rows) in enumerate(types.items()):
        for kind, row in rows.items():
            alone[gpu, kinds[kind]] = _speed(row.get("null"), f'{name}: {kind}: "null"')
            for key, speeds in row.items():
                if key == "null":
                    continue
                where = f"{name}: {kind}: {key}"
                if not isinstance(speeds, list) or len(speeds) != 2 or _kind(key) not in kinds:
                    raise UsageError(f"{where} must be a job type of the file, with two throughputs")
                own, other = kinds[kind], kinds[_kind(key)]
                paired[gpu, other, own], paired[gpu, own, other] = (_speed(speed, where) for speed in speeds[::-1])
    models, sizes = map(np.array, zip(*kinds, strict=True))
    return Throughputs(tuple(types), models, sizes, alone, paired)


def _object(value: Any, where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UsageError(f"{where} must be a JSON object, not {value!r:.40}")
    return value


def _kind(key: str) -> tuple[str, int]:
    if not (match := _KIND.fullmatch(key.strip())):
        raise UsageError(f"a job type looks like \"('ResNet-18 (batch size 16)', 1)\", not {key!r}")
    return match[2], int(match[3])


def _speed(value: Any, where: str) -> float:
    if type(value) not in (int, float) or not _is_speed(value):
        raise UsageError(f"{where} must be {_RULE}, not {value!r}")
    return value
