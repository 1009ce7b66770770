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
    "trust": "train Trust-v0 --curriculum uniform --width 32 --minibatches 8 --learning-rate 0.012 --steps 30e6",
    "trust-v1": "train Trust-v1 --self-play --pool-share 0.4 --curriculum fixed --minibatches 4 --learning-rate 0.008 "
    "--entropy-weight 0.005 --gae-lambda 0.88 --steps 20e6 --eval-presets",
    "trust-v1-adversary": "attack Trust-v1 --policy pretrained",  # so it comes after the scheduler
    "sentinel": "train SentinelTask3-v0",
    "fleet": "train Fleet-v0",
    "queue": "train Queue-v0 --busy-start --num-jobs 1024 --cooldown-jobs 256 --objective long_wait --seed 100 "
    "--eval-presets",
    "dag": "train Dag-v0 --steps 250000",
    "placement": "train Placement-v0",
    "health": "train Health-v0",
    "autotune": "train Autotune-v0 --curriculum uniform",
}
# The agents that some of those start from.
FIRST_STAGES = {
    "trust-v1": "train Trust-v1 --curriculum fixed --repricing-probability 0.5 --width 32 --minibatches 4 "
    "--learning-rate 0.012 --gae-lambda 0.88 --steps 60e6 --eval-presets"
}


def finish(command: str, run: RunFolder, *more: str) -> None:
    """Runs a command of jaxcluster into the folder `run`, or goes on with what is there."""
    no_table = ["--eval-episodes=0"] * command.startswith("train")
    flags = [f"--out={run.path}", *no_table, *more, *["--resume"] * run.config.exists()]
    one_thread = os.environ | {"PJRT_NPROC": "1"}  # threads would change the rounding
    subprocess.run([sys.executable, "-m", "jaxcluster", *command.split(), *flags], check=True, env=one_thread)


def ship(run: RunFolder, to: RunFolder) -> None:
    files.prepare_output(to.config)
    files.write_json(to.config, run.read_recipe() | {"init_from": None})  # that folder does not ship
    checkpoint.save(to.checkpoint, {"weights": checkpoint.under(checkpoint.read(run.checkpoint), "weights")})


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a folder for the runs; one that is there is resumed")
    parser.add_argument("--families", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    arguments = parser.parse_args(words)
    for family in arguments.families:
        run, start = RunFolder(arguments.out / family), []
        if family in FIRST_STAGES:
            finish(FIRST_STAGES[family], first := RunFolder(arguments.out / f"{family}-first-stage"))
            start = [f"--init-from={first.path}"]
        finish(COMMANDS[family], run, *start)
        ship(run, RunFolder(SHIPPED / family))


if __name__ == "__main__":
    main(sys.argv[1:])
