"""A user's file as text."""

import os
from pathlib import Path

from jaxcluster.core.errors import UsageError
from jaxcluster.core.files import Location


def read_text(path: Location, what: str) -> str:
    """The whole of a UTF-8 file, with any line ending as a newline. `what` names the file in an error."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"the {what} must be a path, not {path!r}")
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read the {what} {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise UsageError(f"the {what} {path} is not UTF-8 text; unpack it, or save it as UTF-8") from error
