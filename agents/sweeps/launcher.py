"""Members as jobs of submitit: a Slurm array, or processes on this machine. The folder carries all results."""

import contextlib
import dataclasses
import functools
import os
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jaxcluster.agents.loggers import Loggers
from jaxcluster.agents.sweeps import batching
from jaxcluster.agents.sweeps.folder import Member, SweepFolder
from jaxcluster.agents.sweeps.runner import Progress, Runner
from jaxcluster.agents.sweeps.spec import Spec
from jaxcluster.agents.sweeps.tasks import Builder
from jaxcluster.core import accelerators
from jaxcluster.core.errors import UsageError, argument, import_extra
from jaxcluster.core.settings import refuse_unknown

_MEMBERS_PER_JOB = 64
_MINUTES = 60  # of a Slurm job, unless the file says; at the limit it is requeued
_REQUEUES = 100  # for the time limit; preemptions are not counted
_LAG_SECONDS = 60  # for which a network file system may hide a file that a node has written
_OF_THE_USER = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT", "SBATCH_")  # how these variables' names begin


class JobsFailed(RuntimeError):
    """Jobs ended and left work undone. What they finished is kept."""


@dataclasses.dataclass(frozen=True)
class _Job:
    spec: Spec
    folder: Path
    resources: batching.Resources
    loggers: Loggers
    threads: int | None  # for a local job, which runs on the CPU
    afresh: bool = False
    members: Sequence[Member] = ()

    def __call__(self) -> None:
        if self.threads is not None:
            os.environ.setdefault("PJRT_NPROC", str(self.threads))
            accelerators.stay_on_the_cpu()
        folder, say = SweepFolder(self.folder), functools.partial(print, flush=True)
        if warning := accelerators.fallback_warning():
            say(warning)
        builder, callback = Builder(self.spec, folder.read()["defaults"]), self.loggers.joined(folder.path)
        runner = Runner(builder, folder, self.resources, callback, lambda done, text: say(f"{done:.2f} {text}"))
        (runner.score_afresh if self.afresh else runner.train)(self.members)

    def checkpoint(self) -> Any:
        """Tells submitit to requeue this job when it is preempted or out of time. It goes on from the folder."""
        return import_extra("submitit", "slurm").helpers.DelayedSubmission(self)


def require_usable(kind: str, folder: Path) -> None:
    refuse_unknown("launcher", [kind], ("slurm", "local"))
    import_extra("submitit", "slurm")
    if kind == "slurm" and not all(map(shutil.which, ("sbatch", "srun", "squeue"))):
        raise UsageError(
            f"sbatch, srun or squeue was not found; without Slurm, use {argument('launcher')} local or none"
        )
    if set("%\\\n") & set(str(folder.absolute())):
        raise UsageError(f"a launcher would misread the % or backslash in {folder.absolute()}; choose another folder")


class Launcher:
    """Does the work of a `Runner`, elsewhere."""

    def __init__(self, kind: str, jobs: int | None, runner: Runner, loggers: Loggers) -> None:
        self._kind, self._builder, self._folder = kind, runner.builder, runner.folder
        self._progress: Progress = runner.progress
        self._slurm = dict(self._builder.spec.slurm)
        in_file = self._slurm.pop("jobs", None)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self._count = jobs or (in_file if kind == "slurm" else cores)
        threads = max(1, cores // self._count) if kind == "local" else None
        self._job = _Job(self._builder.spec, self._folder.path.absolute(), runner.resources, loggers, threads)
        self._submitted: list[Any] = []
        self._running: list[Any] = []

    def train(self, members: Sequence[Member]) -> None:
        for note in self._folder.reopen_damaged(members):
            self._progress(0, note)
        groups = batching.group(self._builder, [one for one in members if not self._is_done(one, afresh=False)])
        if self._count is None:
            shares = [share for group in groups for share in _split(group, -(-len(group) // _MEMBERS_PER_JOB))]
        else:
            shares = _split([member for group in groups for member in group], self._count)
        self._run(shares, members, afresh=False)

    def score_afresh(self, members: Sequence[Member]) -> None:
        self._run(_split(members, 1), members, afresh=True)

    def cancel(self) -> None:
        for job in self._running:
            job.cancel(check=False)
        for job in self._submitted:  # submitit's messages to and from its jobs; they are never read here
            for message in (job.paths.submitted_pickle, job.paths.result_pickle):
                message.unlink(missing_ok=True)

    def _still_running(self) -> list[Any]:
        """Asks squeue, since submitit needs accounting and takes a suspended job for one that has ended."""
        if self._kind == "local":
            return [job for job in self._running if not job.done()]
        unfiltered = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
        words = ["squeue", "--all", "--array", "--noheader", "--format=%i", f"--user={os.getuid()}"]
        queue = subprocess.run(words, env=unfiltered, capture_output=True, text=True)
        listed = set(queue.stdout.split())
        return [job for job in self._running if queue.returncode or job.job_id in listed]

    def _is_done(self, member: Member, afresh: bool) -> bool:
        folder = self._folder.member(member)
        return (folder.fresh_scores if afresh else folder.outcome).exists()

    def _submit(self, jobs: list[_Job]) -> list[Any]:
        submitit, logs = import_extra("submitit", "slurm"), self._folder.jobs.absolute()
        if self._kind == "slurm":
            executor = submitit.SlurmExecutor(logs, max_num_timeout=_REQUEUES)
            defaults = {"job_name": "jaxcluster", "time": _MINUTES, "signal_delay_s": 30, "wckey": None}
            executor.update_parameters(**defaults | self._slurm, additional_parameters={"requeue": True})
        else:
            executor = submitit.LocalExecutor(logs)
            executor.update_parameters(timeout_min=10**6)
        try:
            with _outside_any_job(submitit):
                return executor.submit_array(jobs)
        except (submitit.core.utils.FailedJobError, subprocess.SubprocessError) as error:
            raise UsageError(f"Slurm refused the jobs: {' '.join(str(error).split())}") from error

    def _run(self, shares: list[Sequence[Member]], members: Sequence[Member], afresh: bool) -> None:
        if not shares:
            return
        jobs = [dataclasses.replace(self._job, members=share, afresh=afresh) for share in shares]
        self._running = self._submitted = self._submit(jobs)
        pause, lag = (2.0, _LAG_SECONDS) if self._kind == "slurm" else (0.2, 0)
        started = last_seen = time.monotonic()
        waiting = members
        try:
            while self._running or (waiting and time.monotonic() < last_seen + lag):
                time.sleep(min(pause + (time.monotonic() - started) / 50, 30))
                last_seen = time.monotonic() if self._running else last_seen
                self._running = self._still_running()
                waiting = [member for member in waiting if not self._is_done(member, afresh)]
                if not afresh:
                    self._progress(len(members) - len(waiting), f"{len(self._running)} job(s) queued or running")
        finally:
            self.cancel()
        for job, share in zip(self._submitted, shares, strict=True):
            if not all(self._is_done(member, afresh) for member in share):
                said = (job.stderr() or "").strip().rpartition("\n")[2] or "nothing"
                raise JobsFailed(
                    f"{len(waiting)} member(s) are unfinished. Job {job.job_id} last said: {said}. "
                    f"Its log is {job.paths.stderr}; go on with {argument('resume')}"
                )


@contextlib.contextmanager
def _outside_any_job(submitit: Any) -> Iterator[None]:
    """Hides the variables of a job that this process runs in, whose memory and CPU binding new jobs would inherit."""
    kept = {name: value for name, value in os.environ.items() if name.startswith(_OF_THE_USER)}
    with submitit.helpers.clean_env():
        os.environ.update(kept)
        yield


def _split(members: Sequence[Member], parts: int) -> list[Sequence[Member]]:
    """Neighbours stay together, so that each job compiles few programs."""
    parts = min(parts, len(members))
    return [members[part * len(members) // parts : (part + 1) * len(members) // parts] for part in range(parts)]
