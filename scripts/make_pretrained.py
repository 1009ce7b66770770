#!/usr/bin/env python3
"""Trains the agents that ship as the policy `pretrained`, and puts their weights into the package."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from jaxcluster.agents import checkpoint
from jaxcluster.agents.policy import SHIPPED
from jaxcluster.agents.runs import RunFolder
from jaxcluster.core import files

COMMANDS = {
    "trust": "Trust-v0 --curriculum uniform --width 32 --minibatches 8 --learning-rate 0.012 --steps 30e6",
    "sentinel": "SentinelTask3-v0",
    "fleet": "Fleet-v0",
    "queue": "Queue-v0",
    "dag": "Dag-v0 --num-jobs 10 --num-executors 25",
    "autotune": "Autotune-v0",
}


def ship(run: RunFolder, to: RunFolder) -> None:
    files.prepare_output(to.config)
    files.write_json(to.config, run.read_recipe())
    checkpoint.save(to.checkpoint, {"weights": checkpoint.under(checkpoint.read(run.checkpoint), "weights")})


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a folder for the runs; one that is there is resumed")
    parser.add_argument("--families", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    arguments = parser.parse_args(words)
    for family in arguments.families:
        run = RunFolder(arguments.out / family)
        flags = [f"--out={run.path}", "--eval-episodes=0", *["--resume"] * run.config.exists()]
        command = [sys.executable, "-m", "jaxcluster", "train", *COMMANDS[family].split(), *flags]
        subprocess.run(command, check=True, env=os.environ | {"PJRT_NPROC": "1"})  # threads would change the rounding
        ship(run, RunFolder(SHIPPED / family))


if __name__ == "__main__":
    main(sys.argv[1:])
