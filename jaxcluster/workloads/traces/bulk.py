"""The commonest spellings, read a column at a time: 12 or 12.0, and YYYY-MM-DD HH:MM:SS with or without +HH:MM."""

import numpy as np

from jaxcluster.workloads.traces.cells import BAD

OTHER, NUMBER, LOCAL, ZONED = range(4)  # kinds of cell
_BLOCK = 8192  # cells, which stay in the cache
_DIGITS = 13  # at most, so that YYYYMMDDHHMMSS is not taken for a number
_POWERS = 10.0 ** np.arange(_DIGITS - 1, -1, -1)
_LOW = np.frombuffer(b"1000-00-00 00:00:00+00:00", np.uint8)[:, None]
_HIGH = np.frombuffer(b"2999-19-39T29:59:59-19:59", np.uint8)[:, None]
_LOCAL = len("YYYY-MM-DD HH:MM:SS")


def read_common(cells: list[str], *, dates: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's value and kind. The value of an `OTHER` is `BAD`."""
    values, kinds = np.full(len(cells), BAD), np.zeros(len(cells), np.int8)
    for at in range(0, len(cells), _BLOCK):
        block, text = slice(at, at + _BLOCK), _as_bytes(cells[at : at + _BLOCK])
        codes, length = text.view(np.uint8).reshape(len(text), -1), np.strings.str_len(text)
        pointed = np.flatnonzero(np.strings.endswith(text, b".0") & (length < _LOCAL))
        length[pointed] -= 2
        codes[pointed, length[pointed]] = codes[pointed, length[pointed] + 1] = 0
        whole = np.strings.isdigit(text) & (length <= _DIGITS)
        values[block][whole] = ((codes[whole, :_DIGITS] & 15) * _POWERS).sum(1) / _POWERS[length[whole] - 1]
        kinds[block][whole] = NUMBER
        for kind, width in ((LOCAL, _LOCAL), (ZONED, len(_LOW))) if dates else ():
            if (chosen := length == width).any():
                values[block][chosen], kinds[block][chosen] = _iso(codes[chosen, :width].T.copy()), kind
    kinds[values == BAD] = OTHER
    return values, kinds


def _as_bytes(cells: list[str]) -> np.ndarray:
    """Cut to one character more than the longest spelling has."""
    dtype = f"S{len(_LOW) + 1}"
    try:
        return np.array(cells, dtype)
    except UnicodeEncodeError:
        return np.array([cell if cell.isascii() else "" for cell in cells], dtype)


def _iso(codes: np.ndarray) -> np.ndarray:
    """From the character codes [place, cell]."""

    def pair(at: int) -> np.ndarray:
        return ((codes[at] & 15) * 10 + (codes[at + 1] & 15)).astype(np.int64)

    fits = ((codes >= _LOW[: len(codes)]) & (codes <= _HIGH[: len(codes)])).all(0) & np.isin(codes[10], list(b" T"))
    century, year, month, day, hour, minute, second = map(pair, (0, 2, 5, 8, 11, 14, 17))
    months = (century * 100 + year - 1970) * 12 + month - 1
    first, after = ((months + n).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64) for n in (0, 1))
    fits &= (month >= 1) & (month <= 12) & (day >= 1) & (day <= after - first) & (hour < 24)
    if len(codes) > _LOCAL:
        offset = pair(20) * 60 + pair(23)
        fits &= (codes[_LOCAL] != ord(",")) & (offset <= 14 * 60)  # a comma lies between the signs
        minute = minute + np.where(codes[_LOCAL] == ord("-"), offset, -offset)
    return np.where(fits, (first + day - 1) * 86400 + hour * 3600 + minute * 60 + second, BAD)
