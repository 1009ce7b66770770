"""A row of sacct with too many fields: sacct quotes nothing, so free text may hold the delimiter."""

import itertools
import re
from collections.abc import Collection, Sequence

_FREE = """jobname constraints submitline comment admincomment systemcomment extra workdir container licenses
    stdin stdout stderr"""
_TYPED = {
    "jobid jobidraw": r"\d[\w.,+%\[\]-]*",
    "state": r"[a-z_]+\+?( by \d+)?",
    "submit eligible start end": r"|none|unknown|[\d.]+|.{0,40}\d:\d\d.{0,20}",
    "elapsed elapsedraw timelimit timelimitraw cputime totalcpu": r"|[\d:.-]+|unlimited|partition_limit|invalid",
    "alloctres reqtres": r"|[\w/:.+-]+=\S*",
    "alloccpus ncpus reqcpus allocnodes nnodes cputimeraw priority uid gid": r"|[\d.]+[km]?",
    "exitcode derivedexitcode": r"|\d+:\d+",
    "user group partition qos cluster": r"[^\s&*()]*",
}
_PATTERNS = {name: re.compile(form, re.IGNORECASE) for names, form in _TYPED.items() for name in names.split()}


class Surplus:
    """Free-text columns cut a row into stretches. Each is shifted right by the surplus of the text before it."""

    def __init__(self, keys: Sequence[str], used: Collection[int]) -> None:
        free = [place for place, name in enumerate(keys) if name in _FREE.split()]
        stretches = [range(before + 1, after) for before, after in itertools.pairwise([-1, *free, len(keys)])]
        self._width = len(keys)
        self._typed = [[(at, _PATTERNS[keys[at]]) for at in one if keys[at] in _PATTERNS] for one in stretches]
        self._used = [[at for at in one if at in used] for one in stretches]

    def removed(self, cells: list[str]) -> list[str] | None:
        """The row with only its used cells filled, if all splits under which the typed columns parse agree on them."""
        surplus, last = len(cells) - self._width, len(self._typed) - 1
        shifts: list[list[int]] = []
        for index, typed in enumerate(self._typed):
            least, most = surplus if index == last else shifts[-1][0] if index else 0, surplus if index else 0
            tried = range(least, most + 1)
            shifts.append([by for by in tried if all(form.fullmatch(cells[at + by].strip()) for at, form in typed)])
            if not shifts[-1]:
                return None
        row, most = [""] * self._width, surplus
        for used, fitting in zip(self._used[::-1], shifts[::-1], strict=True):
            possible = [by for by in fitting if by <= most]
            most = possible[-1]
            for at in used:
                row[at] = cells[at + most]
                if any(cells[at + by] != row[at] for by in possible):
                    return None
        return row
