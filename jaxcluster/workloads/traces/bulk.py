"""The two commonest spellings, whole numbers and YYYY-MM-DD HH:MM:SS, read a column at a time."""

import numpy as np

from jaxcluster.workloads.traces.cells import BAD

_BLOCK = 8192  # cells, which stay in the cache
_DIGITS = 13  # at most, so that YYYYMMDDHHMMSS is not taken for a number
_POWERS = 10.0 ** np.arange(_DIGITS - 1, -1, -1)
_LOW, _HIGH = (np.frombuffer(bound, np.uint8) for bound in (b"1000-00-00 00:00:00\0", b"2999-19-39T29:59:59\0"))


def read_common(cells: list[str], *, dates: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's value, or `BAD` for any other spelling; and whether it is a whole number."""
    values, is_number = np.full(len(cells), BAD), np.zeros(len(cells), bool)
    for at in range(0, len(cells), _BLOCK):
        block, text = slice(at, at + _BLOCK), _as_bytes(cells[at : at + _BLOCK])
        codes, length = text.view(np.uint8).reshape(len(text), -1), np.strings.str_len(text)
        whole = is_number[block] = np.strings.isdigit(text) & (length <= _DIGITS)
        values[block][whole] = ((codes[whole, :_DIGITS] & 15) * _POWERS).sum(1) / _POWERS[length[whole] - 1]
        if dates and (iso := length == len(_LOW) - 1).any():
            values[block][iso] = _iso(codes[iso])
    return values, is_number


def _as_bytes(cells: list[str]) -> np.ndarray:
    """Cut to one character more than a date-time has."""
    try:
        return np.array(cells, f"S{len(_LOW)}")
    except UnicodeEncodeError:
        return np.array([cell if cell.isascii() else "" for cell in cells], f"S{len(_LOW)}")


def _iso(codes: np.ndarray) -> np.ndarray:
    places = codes.T.copy()
    fits = ((places >= _LOW[:, None]) & (places <= _HIGH[:, None])).all(0) & np.isin(places[10], list(b" T"))
    century, year, month, day, hour, minute, second = (
        ((places[at] & 15) * 10 + (places[at + 1] & 15)).astype(np.int64) for at in (0, 2, 5, 8, 11, 14, 17)
    )
    months = (century * 100 + year - 1970) * 12 + month - 1
    first, after = ((months + n).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64) for n in (0, 1))
    fits &= (month >= 1) & (month <= 12) & (day >= 1) & (day <= after - first) & (hour < 24)
    return np.where(fits, (first + day - 1) * 86400 + hour * 3600 + minute * 60 + second, BAD)
