"""What tables know of the metrics of episodes: which are pooled, and which says that jobs were left."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxcluster.core.statistics import pooled, summarize

Columns = Mapping[str, np.ndarray]

UNFINISHED = "unfinished_jobs"
CHARGED = "such scores are not those of whole episodes; unless a policy stalls, raise max_steps"

# Means over things of which an episode may have none, each with the metric that counts those things.
_COUNTED_BY = {"detection_rate": "bad_results", "liar_jct": "lying_jobs", "priority_jct": "priority_jobs"}


def _counts(columns: Columns, name: str) -> np.ndarray | None:
    metric, slash, preset = name.partition("/")
    return columns.get(_COUNTED_BY[metric] + slash + preset) if metric in _COUNTED_BY else None


def for_means(columns: Columns) -> dict[str, np.ndarray]:
    """`columns`, with the ratios in a form whose mean pools them over the episodes."""
    return {
        name: values if (counts := _counts(columns, name)) is None else pooled(values, counts)
        for name, values in columns.items()
    }


def joined(parts: Sequence[Columns]) -> dict[str, np.ndarray]:
    """Each episode's mean over several plays of it."""

    def mean(name: str) -> np.ndarray:
        values, counts = np.array([part[name] for part in parts]), [_counts(part, name) for part in parts]
        if counts[0] is None:
            return values.mean(0)
        return np.average(values, 0, np.where(np.any(np.array(counts), 0), np.array(counts), 1))

    return {name: mean(name) for name in parts[0]}


def figures(columns: Columns) -> dict[str, Any]:
    """Each metric's mean, with its interval."""
    return {name: summarize(values) for name, values in for_means(columns).items()}


def left_jobs(figures: Mapping[str, Any]) -> bool:
    """Whether any episode behind these figures ended with unfinished jobs."""
    return bool(figures.get(UNFINISHED, {}).get("mean"))
