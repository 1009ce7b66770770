"""A log file as lines of text: unpacked, decoded, and of a bounded size."""

import codecs
import dataclasses
import gzip
import io
import os
import re
import zlib
from typing import IO, Any

from jaxcluster.core.errors import UsageError
from jaxcluster.core.files import Location

MAX_BYTES = 500_000_000
MAX_LINES = 10_000_000
_BLOCK = 1 << 20
_OTHER_KINDS = {
    rb"PK\x03\x04.*(xl/|\[Content_Types\]|opendocument)|\xd0\xcf\x11\xe0": "a spreadsheet; save it as CSV",
    rb"PK(\x03\x04|\x05\x06)": "a zip archive; unpack it, and give the file inside",
    rb".{257}ustar[\x00 ]": "a tar archive; unpack it, and give the file inside",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|\x1f\x8b": "compressed, and not just with gzip; unpack it",
    rb"PAR1[\x00-\x1f]": "a Parquet file; write it as CSV",
    rb"version https://git-lfs": "a Git LFS pointer, not the data; run `git lfs pull`",
    rb"(?i)\s*<(!doctype html|html)": "a web page; download the raw file",
}


@dataclasses.dataclass(frozen=True)
class Source:
    path: str
    what: str  # names the kind of file in an error
    lines: list[str]  # each with its newline

    def error(self, problem: str) -> UsageError:
        return UsageError(f"the {self.what} {self.path} {problem}")


def read_source(path: Location, what: str) -> Source:
    """The lines of a text file or pipe, gzipped or not. Bytes that do not decode are replaced."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise UsageError(f"the {what} must be a path, not {path!r}")
    source = Source(os.fspath(path), what, [])
    if os.path.isdir(path):
        raise source.error("is a folder; give one file in it")
    try:
        with open(path, "rb") as file:
            stream: Any = file if file.seekable() else io.BytesIO(file.read(MAX_BYTES + 1))
            _require_size(source, stream.seek(0, os.SEEK_END))
            if _head(stream).startswith(b"\x1f\x8b"):
                stream = gzip.GzipFile(fileobj=stream)
            _refuse_other_kinds(source, _head(stream))
            _measure(source, stream)
            encoding = _encoding(source, _head(stream))
            with io.TextIOWrapper(stream, encoding, errors="replace") as text:
                source.lines.extend(text)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise source.error("is a gzip file that is cut off or damaged; copy it again") from error
    except OSError as error:
        raise UsageError(f"cannot read the {what} {path}: {error.strerror}") from error
    if not any(map(str.strip, source.lines)):
        raise source.error("is empty")
    return source


def excerpt(text: str, length: int = 100) -> str:
    """A piece of a file, short and safe enough to print."""
    text = text.strip()
    return repr(text if len(text) <= length else text[:length] + "...")


def _head(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    head = stream.read(4096)
    stream.seek(0)
    return head


def _refuse_other_kinds(source: Source, head: bytes) -> None:
    for signature, kind in _OTHER_KINDS.items():
        if re.match(signature, head, re.DOTALL):
            raise source.error(f"is {kind}")


def _encoding(source: Source, head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if head.count(0) > len(head) // 10 or len(re.findall(rb"[\x01-\x08\x0e-\x19]", head)) > len(head) // 20:
        raise source.error("is not text, or is UTF-16 without a byte-order mark; save it as UTF-8 text")
    return "utf-8-sig"


def _measure(source: Source, stream: IO[bytes]) -> None:
    """Refuses a file that is too large before any of it is kept. A gzip file's own record of its size wraps."""
    size = lines = 0
    while block := stream.read(_BLOCK):
        size += len(block)
        lines += next((block.count(ending) for ending in (b"\n", b"\r") if ending in block), 0)
        _require_size(source, size)
        if lines > MAX_LINES:
            raise source.error(f"is too large: the limit is {MAX_LINES:,} lines; give a shorter period")
    stream.seek(0)


def _require_size(source: Source, size: int) -> None:
    if size > MAX_BYTES:
        raise source.error(f"is too large: the limit is {MAX_BYTES / 1e6:g} MB, unpacked; give a shorter period")
