"""Means with intervals: over episodes, over training seeds, and over both."""

import math

import numpy as np

_Z_95 = 1.959964
_RESAMPLES = 2000


def _t_quantile(freedom: int) -> float:
    """Student's two-sided 95% quantile."""
    from scipy.special import stdtrit  # here, so that only what prints an interval waits for it

    return float(stdtrit(freedom, 0.975))


def summarize(values: np.ndarray) -> dict[str, float | None]:
    """The mean, and the ends of its 95% interval. One value gives no interval."""
    values = np.asarray(values, np.float64)
    mean = float(values.mean())
    if values.size < 2:
        return {"mean": mean, "low": None, "high": None}
    margin = _t_quantile(values.size - 1) * float(values.std(ddof=1)) / math.sqrt(values.size)
    return {"mean": mean, "low": mean - margin, "high": mean + margin}


def pooled(ratios: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For ratios over these `counts`, values whose mean is the ratio of the sums and whose spread gives its error.

    This is the delta method, so the values can go into any interval or paired difference.
    """
    if not counts.any():
        return ratios
    weights = counts / counts.mean(dtype=np.float64)
    whole = (weights * ratios).mean()
    return whole + weights * (ratios - whole)


def interquartile_mean(values: np.ndarray) -> float:
    """The mean of the middle half. A value on a quartile counts in part, so that few values are trimmed too."""
    edges = np.linspace(0, 1, len(values) + 1).clip(0.25, 0.75)
    return float(np.sort(values) @ np.diff(edges) * 2)


def _resampled_weights(count: int, generator: np.random.Generator) -> np.ndarray:
    """[resamples, count]: the weights of a bootstrap mean, moved further from equal when `count` is small.

    A plain bootstrap of three values covers the truth three times in four. Stretching it by Student's
    quantile over the normal one, and by the factor that unbiases a variance, brings that near 95%.
    """
    stretch = _t_quantile(count - 1) / _Z_95 * math.sqrt(count / (count - 1))
    counts = generator.multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    return (1 + stretch * (counts - 1)) / count


def _interval(mean: float, resampled: np.ndarray | None) -> dict[str, float | None]:
    low, high = (None, None) if resampled is None else np.quantile(resampled, [0.025, 0.975]).tolist()
    return {"mean": float(mean), "low": low, "high": high}


def bootstrap(values: np.ndarray) -> dict[str, float | None]:
    """As `summarize`, by a bootstrap, for the scores of a few training seeds."""
    weights = _resampled_weights(len(values), np.random.default_rng(0)) if len(values) > 1 else None
    return _interval(np.mean(values), None if weights is None else weights @ values)


def bootstrap_difference(first: np.ndarray, second: np.ndarray) -> dict[str, float | None]:
    """The mean of `first` minus that of `second`, each [seeds, episodes], with an interval over both.

    The two played the same episodes, which are resampled together. Seeds are resampled on each side.
    """
    first, second = np.asarray(first, np.float64), np.asarray(second, np.float64)
    difference = first.mean() - second.mean()
    if min(*first.shape, *second.shape) < 2:
        return _interval(difference, None)
    generator, episodes = np.random.default_rng(0), first.shape[1]
    by_seed = [_resampled_weights(len(side), generator) @ side.mean(1) for side in (first, second)]
    paired = first.mean(0) - second.mean(0)
    by_episode = np.array([paired[generator.integers(episodes, size=episodes)].mean() for _ in range(_RESAMPLES)])
    return _interval(difference, by_seed[0] - by_seed[1] + by_episode - difference)
