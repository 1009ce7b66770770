"""Reading, writing and locking files. A reader finds the old file or the new one, never a part."""

import contextlib
import csv
import hashlib
import io
import itertools
import json
import logging
import math
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from jaxcluster.core.errors import UsageError, argument

Location = str | os.PathLike[str]

PARTIAL = ".partial"
MAX_DEPTH = 64  # of the lists and tables in a JSON or TOML file
_LOCK = ".lock"


class Busy(UsageError):
    """Another process is writing in the folder."""


def partial_of(path: Path) -> Path:
    """Where this process writes the file until it is whole."""
    return path.with_name(f".{path.name}.{os.getpid()}{PARTIAL}")


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Adds the file's name to an error in writing it. The system gives none for a full disk."""
    try:
        yield
    except OSError as error:
        if error.errno is None or error.filename not in (None, os.fspath(partial_of(path))):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error


@contextlib.contextmanager
def atomic(path: Path, mode: str = "w") -> Iterator[IO[Any]]:
    """A file that takes the place of `path` once it is whole and on disk."""
    partial = partial_of(path)
    text: dict[str, Any] = {} if "b" in mode else {"encoding": "utf-8", "newline": ""}
    try:
        with naming(path):
            with open(partial, mode, **text) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def prepare_output(path: Path) -> None:
    """Makes the folder of an output file, so that a bad path fails before the work and not after it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make the folder {path.parent}: {error.strerror}") from error
    if path.exists() and not path.is_file():
        raise UsageError(f"cannot write {path}: it is not a regular file")
    if not os.access(path.parent, os.W_OK):
        raise UsageError(f"cannot write {path}: no permission")


def require_new(path: Path) -> None:
    if path.is_file() or path.is_symlink():
        raise UsageError(f"{path} already exists; choose another name, or replace it with {argument('overwrite')}")


def contents(folder: Path) -> list[Path]:
    """Without the lock and the partial files that a killed process leaves."""
    return [path for path in folder.iterdir() if path.name != _LOCK and path.suffix != PARTIAL]


def require_unused(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} already exists, and is not a folder")
    if folder.exists() and contents(folder):
        raise UsageError(f"{folder} already exists; choose another folder, or go on with {argument('resume')}")


@contextlib.contextmanager
def _holding(path: Path, doing: str) -> Iterator[None]:
    """A lock on a file of its own, since NFS would keep the lock on a folder to one machine."""
    import fcntl

    while True:
        with open(path, "ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise Busy(f"another process is {doing} in {path.parent}") from error
            except OSError:
                warnings.warn("this file system has no locks: keep other commands out of the folder", stacklevel=1)
            try:
                if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    continue
            except FileNotFoundError:  # its last holder deleted it just after we opened it
                continue
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
            return


@contextlib.contextmanager
def locked(folder: Path, doing: str = "training") -> Iterator[None]:
    """Keeps other writers out of a folder. The system lifts the lock if the process dies."""
    with contextlib.nullcontext() if sys.platform == "win32" else _holding(folder / _LOCK, doing):
        for left_by_a_kill in folder.glob(f".*{PARTIAL}"):
            left_by_a_kill.unlink()
        yield


def sha256(path: Path) -> str:
    """Of a file's bytes; of a folder, over the name and contents of each file in it that is not hidden."""
    if path.is_dir():
        inside = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
        listing = [(entry.name, sha256(entry)) for entry in inside if entry.is_file() or entry.is_dir()]
        return hashlib.sha256(json.dumps(listing).encode()).hexdigest()
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error


def decoded(content: bytes) -> str:
    """In the first encoding that fits all of it: that of its byte-order mark, or one of these."""
    from bs4 import UnicodeDammit

    logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it warns of lost characters in an empty file
    return UnicodeDammit(content, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup or ""


def read_lines(path: Path) -> list[str]:
    """With any line ending as a newline. A last line that is not whole has none."""
    return io.StringIO(decoded(path.read_bytes()), newline=None).readlines()


def too_deep(name: object) -> UsageError:
    return UsageError(f"{name} is nested too deeply: the limit is {MAX_DEPTH} levels")


def parse_nested(parse: Callable[[str], Any], text: str, name: object) -> Any:
    """What a parser of JSON or TOML gives, if it is shallow enough for any code to recurse over."""
    try:
        document = parse(text)
    except RecursionError:
        raise too_deep(name) from None
    level = [document]
    for _ in range(MAX_DEPTH + 1):
        parts = (one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list))
        level = list(itertools.chain.from_iterable(parts))
    if level:
        raise too_deep(name)
    return document


def read_json(path: Path) -> Any:
    try:
        return parse_nested(json.loads, decoded(path.read_bytes()), path)
    except UsageError:
        raise
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} is damaged ({error})") from error


def require_format(found: Any, readable: int, path: Path) -> None:
    if found != readable:
        raise UsageError(
            f"{path} has format {found!r}, and this jaxcluster reads format {readable}; try a newer version"
        )


def to_json(value: Any, indent: int | None = None) -> str:
    """Strict JSON, in which NaN and infinity are null."""

    def strict(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: strict(entry) for key, entry in item.items()}
        if isinstance(item, list | tuple):
            return [strict(entry) for entry in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(strict(value), indent=indent)


def write_json(path: Path, value: Any) -> None:
    with atomic(path) as file:
        file.write(to_json(value, indent=2) + "\n")


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    """A table whose text is safe to open in a spreadsheet. None is an empty cell."""
    with atomic(path) as file:
        csv.writer(file).writerows(
            [_spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row]
            for row in itertools.chain([header], rows)
        )


def _spreadsheet_text(text: str) -> str:
    """A CSV cell that a spreadsheet shows as text and does not run as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text
