"""Notes on the rows that were skipped or guessed at, where they matter."""

import dataclasses
from collections.abc import Iterable, Mapping

import numpy as np

MUCH = 0.05  # of the resource time
_LITTLE = 0.01


@dataclasses.dataclass(frozen=True, eq=False)
class Doubt:
    rows: np.ndarray
    reason: str | None  # only rows that were skipped for it count; with None, only jobs
    note: str  # may hold {count} and {share}
    always: bool = False  # however little the rows hold
    weights: np.ndarray | None = None  # of all rows, where the resource time of these is unknown


def notes(doubts: Iterable[Doubt], fates: Mapping[str | None, np.ndarray], seconds: np.ndarray, unit: str) -> list[str]:
    """`fates` has the rows of each reason, and `seconds` the resource time of each row that is not another's part."""
    found = []
    for doubt in doubts:
        if (rows := doubt.rows & fates[doubt.reason]).any():
            weights = seconds if doubt.weights is None else doubt.weights
            held = weights[rows].sum()
            whole = weights[rows | fates[None]].sum() if doubt.weights is not None else seconds.sum()
            found.append((doubt, int(rows.sum()), float(held / whole) if held else 0.0))
    lost = sum(share for doubt, _, share in found if doubt.reason)
    return [
        doubt.note.format(count=f"{count:,}", share=f"{share:.0%} of the {unit.upper()} time")
        for doubt, count, share in found
        if doubt.always or share >= (_LITTLE if doubt.reason and lost >= MUCH else MUCH)
    ]
