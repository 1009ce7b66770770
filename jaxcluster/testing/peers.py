"""Timing an original program beside ours."""

import contextlib
import subprocess
import timeit
from collections.abc import Sequence
from typing import Any

from jaxcluster.core.errors import UsageError


def yardstick() -> float:
    """The seconds of a plain Python loop, by which a rate that was recorded on another machine can be scaled."""
    return min(timeit.repeat("sum(i*i for i in range(10**6))", number=1, repeat=3))


class Peer(contextlib.ExitStack):
    """A process that answers each line with a count and its CPU seconds. It starts at the first question."""

    def __init__(self, name: str, command: Sequence[Any], needs: str) -> None:
        super().__init__()
        self._command, self._failure = command, f"{name} did not run; {command[0]} needs {needs}"
        self._process: Any = None

    def rate(self, *questions: str) -> float:
        if self._process is None:
            started = subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            self._process = self.enter_context(started)
        counts, seconds = zip(*map(self._ask, questions), strict=True)
        return sum(counts) / sum(seconds)

    def _ask(self, question: str) -> list[float]:
        print(question, file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise UsageError(self._failure)
        return [float(word) for word in answer.split()]
