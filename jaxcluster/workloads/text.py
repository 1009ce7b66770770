"""A user's file as text: unpacked, decoded, and of a bounded size."""

import gzip
import io
import os
import re
import zlib
from typing import Any

from jaxcluster.core.errors import UsageError
from jaxcluster.core.files import Location, decoded

MAX_BYTES = 500_000_000
MAX_LINES = 10_000_000
_BLOCK, _HEAD = 1 << 20, 4096
_OTHER_KINDS = {
    rb"PK\x03\x04.*(xl/|\[Content_Types\]|opendocument)|\xd0\xcf\x11\xe0": "a spreadsheet; save it as CSV",
    rb"PK(\x03\x04|\x05\x06)": "a zip archive; unpack it, and give the file inside",
    rb".{257}ustar[\x00 ]": "a tar archive; unpack it, and give the file inside",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|\x1f\x8b": "compressed, and not just with gzip; unpack it",
    rb"PAR1[\x00-\x1f]": "a Parquet file; write it as CSV",
    rb"version https://git-lfs": "a Git LFS pointer, not the data; run `git lfs pull`",
    rb"(?i)\s*<(!doctype html|html)": "a web page; download the raw file",
}


def read_text(path: Location, what: str, most_bytes: int = MAX_BYTES) -> str:
    """The text of a file or pipe, gzipped or not, with any line ending as a newline. `what` names it in an error."""
    return as_text(read_bytes(path, what, most_bytes), f"the {what} {path}")


def read_bytes(path: Location, what: str, most: int) -> bytes:
    """Unpacked. A file that is too large is refused before any of it is kept."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise UsageError(f"the {what} must be a path, not {path!r}")
    name = f"the {what} {path}"
    if os.path.isdir(path):
        raise UsageError(f"{name} is a folder; give one file in it")
    try:
        with open(path, "rb") as file:
            stream: Any = file if file.seekable() else io.BytesIO(file.read(most + 1))
            size = stream.seek(0, os.SEEK_END)
            stream.seek(0)
            if size <= most and stream.read(2) == b"\x1f\x8b":
                stream.seek(0)
                stream, size = gzip.GzipFile(fileobj=stream), 0  # its own record of its size wraps
                while size <= most and (block := stream.read(_BLOCK)):
                    size += len(block)
            if size > most:
                raise UsageError(
                    f"{name} is too large: the limit is {most / 1e6:g} MB, unpacked (at most {most:,} bytes)"
                )
            stream.seek(0)
            return stream.read(size)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UsageError(f"{name} is a gzip file that is cut off or damaged; copy it again") from error
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from error


def as_text(content: bytes, name: str) -> str:
    """Refuses a file of another kind, saying which."""
    for signature, kind in _OTHER_KINDS.items():
        if re.match(signature, content[:_HEAD], re.DOTALL):
            raise UsageError(f"{name} is {kind}")
    text = decoded(content)
    del content  # a log may have hundreds of megabytes
    head = text[:_HEAD]
    if head.count("\0") > len(head) // 10 or len(re.findall(r"[\x01-\x08\x0e-\x19]", head)) > len(head) // 20:
        raise UsageError(
            f"{name} is not text, or is UTF-16 that is cut off or has no byte-order mark; save it as UTF-8"
        )
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\n") > MAX_LINES:
        raise UsageError(f"{name} is too large: the limit is {MAX_LINES:,} lines")
    return text
