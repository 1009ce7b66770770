"""Times Gavel's simulator, in an interpreter that has its dependencies.

Arguments: a checkout, a trace, a throughput file, and GPUs as k80=24,p100=16. For each policy named on a line of
standard input it simulates the trace once, and prints the rounds and the CPU seconds that the simulation took.
"""

import contextlib
import importlib
import io
import logging
import sys
import time
from pathlib import Path
from unittest import mock


def main(checkout: str, trace: str, throughputs: str, gpus: str) -> None:
    sys.path.insert(0, str(Path(checkout, "scheduler")))
    # Only a physical cluster and throughput estimation use these, and the first needs generated code.
    sys.modules.update({name: mock.Mock() for name in ("runtime.rpc", "matrix_completion")})
    scheduler, utils = map(importlib.import_module, ("scheduler", "utils"))
    logging.disable()
    cluster = {name: int(number) for name, number in (part.split("=") for part in gpus.split(","))}

    class Counting(scheduler.Scheduler):  # type: ignore[name-defined]
        rounds = 0

        def _schedule_jobs_on_workers(self) -> object:
            self.rounds += 1
            return super()._schedule_jobs_on_workers()

    for name in sys.stdin:
        jobs, arrivals = utils.parse_trace(trace)
        policy = utils.get_policy(name.strip(), solver="ECOS", seed=0)
        simulator = Counting(policy, simulate=True, throughputs_file=throughputs)
        with contextlib.redirect_stdout(io.StringIO()):
            started = time.process_time()
            simulator.simulate(cluster, arrivals, jobs)
            seconds = time.process_time() - started
        print(simulator.rounds, seconds, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
