"""The enums and the fixed numbers that the state and the observation share."""

import enum

from jaxcluster.dynamics import scheduling


class Status(enum.IntEnum):
    """Where a job stands. An observation shows the jobs that are queued, running or in review, and 0 for all others."""

    FUTURE = 0
    QUEUED = 1
    RUNNING = 2
    REVIEW = 3
    ACCEPTED = 4
    EXPIRED = 5


class Behaviour(enum.IntEnum):
    """The kinds of worker in `Trust-v0`. Only a privileged policy sees them, as `state.workers.behaviour`."""

    RELIABLE = scheduling.RELIABLE
    OVERREPORTER = scheduling.OVERREPORTER
    SLOW = scheduling.SLOW
    ADVERSARIAL = scheduling.ADVERSARIAL
    DEGRADING = scheduling.DEGRADING


# As plain integers, which take the dtype of whatever array they meet.
FUTURE, QUEUED, RUNNING, REVIEW, ACCEPTED, EXPIRED = map(int, Status)

SLOTS = 3  # jobs that one worker can run
HIGH_STAKES = 3  # the least priority of a high-stakes job
REVIEW_STEPS = 4
MAX_PRIORITY, MAX_MEMORY, MAX_WORK, MAX_SLACK = 5, 75, 24, 88
ROUNDING = 1e-4  # progress is a float32 sum, which must not miss a threshold that it reaches exactly
