import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jaxcluster.core import statistics


@given(st.lists(st.floats(-100, 100), min_size=1, max_size=12))
def test_the_interquartile_mean_is_the_trimmed_mean_of_four_copies(values):
    expected = stats.trim_mean(np.repeat(values, 4), 0.25)
    assert statistics.interquartile_mean(np.array(values)) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seeds", [2, 3, 5, 20])
def test_the_interval_over_seeds_covers_the_truth(seeds):
    intervals = map(statistics.bootstrap, np.random.default_rng(seeds).normal(size=(600, seeds)))
    assert 0.9 < np.mean([one["low"] < 0 < one["high"] for one in intervals]) < 0.98


@pytest.mark.parametrize(("by_seed", "by_episode"), [(1, 0), (0, 1), (0.3, 1)])
def test_the_interval_of_a_difference_covers_both_kinds_of_luck(by_seed, by_episode, monkeypatch):
    monkeypatch.setattr(statistics, "_RESAMPLES", 200)
    normal, covered = np.random.default_rng(0).normal, []
    for _ in range(300):
        shared = normal(0, 100, 50)  # an episode's difficulty, which pairing removes
        first, second = (shared + normal(0, by_seed, (5, 1)) + normal(0, by_episode, 50) for _ in range(2))
        interval = statistics.bootstrap_difference(first + 1, second)
        covered.append(interval["low"] < 1 < interval["high"])
        assert interval["high"] - interval["low"] < 8
    assert 0.9 < np.mean(covered) < 0.995


def test_one_seed_gives_no_interval():
    assert statistics.bootstrap(np.ones(1)) == {"mean": 1, "low": None, "high": None}
    assert statistics.bootstrap_difference(np.ones((1, 9)), np.zeros((3, 9)))["low"] is None


def test_the_interval_of_a_pooled_ratio_covers_the_truth():
    random, covered = np.random.default_rng(0), []
    for counts in random.poisson(1, (600, 200)):
        ratios = random.binomial(counts, 0.8) / np.maximum(counts, 1)
        figure = statistics.summarize(statistics.pooled(ratios, counts))
        assert figure["mean"] == pytest.approx(ratios @ counts / counts.sum())
        covered.append(figure["low"] < 0.8 < figure["high"])
    assert 0.92 < np.mean(covered) < 0.98
    assert statistics.pooled(np.zeros(3), np.zeros(3, int)).tolist() == [0, 0, 0]
