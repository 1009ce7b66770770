"""Means with intervals."""

import math

import numpy as np

_Z_95 = 1.959964


def _t_quantile(freedom: int) -> float:
    """Student's two-sided 95% quantile, by Fisher's expansion: within 0.2% from 5 degrees of freedom."""
    exact = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776}
    z, n = _Z_95, freedom
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    )
    return exact.get(n, z + sum(term / n**power for power, term in enumerate(terms, 1)))


def summarize(values: np.ndarray) -> dict[str, float | None]:
    """The mean, and the ends of its 95% interval. One value gives no interval."""
    values = np.asarray(values, np.float64)
    mean = float(values.mean())
    if values.size < 2:
        return {"mean": mean, "low": None, "high": None}
    margin = _t_quantile(values.size - 1) * float(values.std(ddof=1)) / math.sqrt(values.size)
    return {"mean": mean, "low": mean - margin, "high": mean + margin}
