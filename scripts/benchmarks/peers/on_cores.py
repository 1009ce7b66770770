"""Trains or evaluates on `Trust-v0` when it is asked to. Argument: the number of cores that it was given."""

import sys
import time

import jaxcluster
from jaxcluster.agents.speed import training
from jaxcluster.core import devices, machine


def main(cores: int) -> None:
    """Answers a line "train" or "evaluate" with the steps that it took and their wall time."""
    devices.split_the_cpu(cores)
    machine.step_on_one_thread()
    env = jaxcluster.make("Trust-v0")
    work = {
        "train": training(env).call,
        "evaluate": lambda: jaxcluster.evaluate(env, env.baselines["trust"], 8192, devices=cores).lengths.sum(),
    }
    for line in sys.stdin:
        started = time.perf_counter()
        print(work[line.strip()](), time.perf_counter() - started, flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
