"""Where a command runs."""

import argparse
import contextlib
from collections.abc import Iterator
from typing import Any

import jax.monitoring

from jaxcluster.cli import output
from jaxcluster.core import accelerators

_ON_THE_CPU = ("render", "replay")  # they play a few episodes, and wait for the host at every step


@contextlib.contextmanager
def chosen_for(command: str, arguments: argparse.Namespace) -> Iterator[None]:
    """A fallback to the CPU is told at the first compile, since until then a command may still set up its devices."""
    if command in _ON_THE_CPU:
        accelerators.stay_on_the_cpu()
    due = not getattr(arguments, "compile_for", None)  # which needs a plugin and no device

    def listen(event: str, duration_secs: float, **details: Any) -> None:
        nonlocal due
        if due and event.endswith("backend_compile_duration"):
            due = False
            if warning := accelerators.fallback_warning():
                output.note(warning)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
