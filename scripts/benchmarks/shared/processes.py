"""Other processes: a peer that is asked for timings, and a whole `jaxcluster` command that is measured."""

import contextlib
import dataclasses
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxcluster.core.errors import UsageError
from scripts.benchmarks import HERE, ROOT

PEERS = HERE / "peers"
NO_CACHE = {"JAX_ENABLE_COMPILATION_CACHE": "false"}


class Peer(contextlib.ExitStack):
    """A process that answers each line with a count and its seconds. It starts at the first question."""

    def __init__(self, name: str, command: Sequence[Any], needs: str, **variables: str) -> None:
        super().__init__()
        self._command, self._variables = command, variables
        self._failure = f"{name} did not run; {command[0]} needs {needs}"
        self._process: Any = None

    @classmethod
    def in_checkout(cls, checkout: Path, program: str, *arguments: Any) -> "Peer":
        """A program of `peers` that imports the jaxcluster of that checkout, such as the release or `ROOT`."""
        command = [sys.executable, PEERS / program, *arguments]
        return cls(f"{program} in {checkout}", command, "jaxcluster's dependencies", PYTHONPATH=str(checkout))

    def rate(self, *questions: str) -> float:
        """The counts of these answers over their seconds."""
        if self._process is None:
            pipe, variables = subprocess.PIPE, os.environ | self._variables
            started = subprocess.Popen(self._command, stdin=pipe, stdout=pipe, text=True, env=variables)
            self._process = self.enter_context(started)
        counts, seconds = zip(*map(self._ask, questions), strict=True)
        return sum(counts) / sum(seconds)

    def _ask(self, question: str) -> list[float]:
        print(question, file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise UsageError(self._failure)
        return [float(word) for word in answer.split()]


@dataclasses.dataclass(frozen=True)
class Finished:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    stdout: str
    stderr: str


def run_command(*words: object, checkout: Path = ROOT, **variables: str) -> Finished:
    """Runs a checkout's `jaxcluster` command in a new process, with nothing compiled beforehand."""
    command, environment = [sys.executable, "-m", "jaxcluster", *map(str, words)], os.environ | NO_CACHE | variables
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=checkout, env=environment, stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        stdout, stderr = (file.read().decode(errors="replace") for file in (out, err))
    if process.returncode:
        raise UsageError(f"{' '.join(command)} failed:\n{stderr[-2000:]}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Finished(seconds, usage.ru_utime + usage.ru_stime, peak, stdout, stderr)
