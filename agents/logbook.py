"""How a run is cut into chunks, and the row that each adds to its log."""

from typing import Any

from jaxcluster.agents.config import TrainConfig
from jaxcluster.agents.learner import Report

Row = dict[str, Any]

_MAX_CHUNK_UPDATES = 16
_FIRST_CHUNK_UPDATES = 4  # of a long run, so that progress shows soon
_MIN_CHUNKS = 20  # so that a short run has a learning curve too


def next_count(config: TrainConfig, update: int) -> int:
    """The updates in the chunk that follows `update`; 0 at the end of the run."""
    size = min(_MAX_CHUNK_UPDATES, -(-config.updates // _MIN_CHUNKS))
    if update == 0 and size == _MAX_CHUNK_UPDATES:
        return _FIRST_CHUNK_UPDATES
    return min(size - update % size, config.updates - update)


def row(config: TrainConfig, report: Report, count: int, seconds: float) -> Row:
    update, finished = int(report.update), int(report.episodes)
    return {
        "update": update,
        "steps": update * config.batch_size,
        "episodes": finished,
        **{name: float(total) / finished if finished else None for name, total in report.sums.items()},
        **{name: round(value.item(), 6) for name, value in report.curriculum.items()},
        **{name: float(mean) for name, mean in report.losses.items()},
        "learning_rate": float(report.learning_rate),
        "steps_per_second": count * config.batch_size / seconds,
    }
