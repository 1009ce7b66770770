"""Keeps compiled programs between commands, so that a second run with the same sizes starts at once."""

import contextlib
import glob
import hashlib
import os
import platform
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

_MOST_BYTES = 500_000_000
_UNREADABLE = r"Error reading persistent compilation cache entry for '(.+?)'"  # JAX's warning


def _processor() -> str:
    """Machines that share a home folder must not share code: it may use instructions that another lacks."""
    with contextlib.suppress(OSError, StopIteration), open("/proc/cpuinfo") as lines:
        return next(line for line in lines if line.startswith(("flags", "Features")))
    return platform.node()


def _trim(folder: Path) -> None:
    """Drops the oldest files beyond the limit. XLA adds folders on a GPU, and another command may be trimming too."""
    entries, held = [], 0
    for path in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):
            if path.is_file():
                entries.append((path.stat(), path))
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        if (held := held + status.st_size) > _MOST_BYTES:
            path.unlink(missing_ok=True)


def keep_compiled_code() -> None:
    """JAX's own settings come first. Where nothing can be written, nothing is kept."""
    if jax.config.jax_compilation_cache_dir or not jax.config.jax_enable_compilation_cache:  # type: ignore[attr-defined]
        return
    with contextlib.suppress(OSError, RuntimeError):
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jaxcluster")
        folder = home / hashlib.sha256(_processor().encode()).hexdigest()[:16]
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            _trim(folder)
            jax.config.update("jax_compilation_cache_dir", str(folder))
            if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
                jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def _forget(program: str) -> bool:
    """Deletes the entries of that name, and says whether there were any. JAX does not tell which it was reading."""
    folder = Path(jax.config.jax_compilation_cache_dir)  # type: ignore[attr-defined]
    entries = list(folder.glob(f"{glob.escape(program)}-*-cache"))
    try:
        for path in entries:
            path.unlink(missing_ok=True)
    except OSError:
        return False
    return bool(entries)


@contextlib.contextmanager
def replacing_damaged_entries() -> Iterator[None]:
    """JAX warns of an entry that it cannot read, compiles the program, and stores it only if the entry is gone."""
    with warnings.catch_warnings():
        show = warnings.showwarning

        def intercept(message: Warning | str, *details: Any, **named: Any) -> None:
            if not ((found := re.match(_UNREADABLE, str(message))) and _forget(found[1])):
                show(message, *details, **named)

        warnings.filterwarnings("always", _UNREADABLE)
        warnings.showwarning = intercept
        yield
