"""A user's file as text."""

import os
from pathlib import Path

from jaxcluster.core.errors import UsageError
from jaxcluster.core.files import Location, decoded


def read_text(path: Location, what: str) -> str:
    """The whole of a UTF-8 file, with any line ending as a newline. `what` names the file in an error."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"the {what} must be a path, not {path!r}")
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read the {what} {path}: {error.strerror}") from error
    return decoded(content, f"the {what} {path}").replace("\r\n", "\n").replace("\r", "\n")
