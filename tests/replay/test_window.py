import numpy as np
import pytest

from jaxcluster.core.errors import UsageError
from jaxcluster.replay.window import Moment, restrict
from jaxcluster.workloads import Trace

HOUR, DAY, NEW_YEAR = 3600, 86400, 1_735_689_600


def export(*early, format="sacct", origin=NEW_YEAR):
    """A week of hourly jobs, after some that came these days earlier and had not ended when it began."""
    submit = np.append(-DAY * np.array(early), HOUR * np.arange(168))
    duration = np.where(submit < 0, 5 * HOUR - submit, 10 * HOUR)
    return Trace(submit + origin, duration, np.ones(len(submit)), format=format)


def window(trace, since=None, until=None):
    return restrict(trace, *(text and Moment.parse("since", text) for text in (since, until)))


@pytest.mark.parametrize("early", [(14,), (30, 9, 8.5, 2, 1)])
def test_a_lead_in_is_left_out_and_counted(early):
    trace, notes = window(export(*early))
    assert (trace.origin, len(trace), trace.rows) == (NEW_YEAR, 168, 168 + len(early))
    assert trace.skipped == {"before_window": len(early)}
    assert "from 2025-01-01T00:00:00 to 2025-01-07T23:00:00" in notes[0] and "`since=0`" in notes[1]
    assert not window(export(*early), "0")[0].skipped


def test_an_ordinary_start_is_no_lead_in():
    rng = np.random.default_rng(0)
    traces = [export(), export(0.1), export(14, format="csv")]
    traces += [Trace([0, *range(9 * DAY, 10 * DAY, HOUR)], [60] * 25, [1] * 25, format="sacct")]  # it ended early
    for _ in range(100):
        submit, duration = rng.exponential(HOUR, 100).cumsum(), rng.lognormal(10, 1, 100)
        traces.append(Trace(submit, duration, np.ones(100), format="sacct"))
    assert not any(window(trace)[0].skipped for trace in traces)


@pytest.mark.parametrize(
    ("origin", "since", "until"),
    [
        (NEW_YEAR, "2025-01-02", "2025-01-03T00:00"),
        (NEW_YEAR, str(NEW_YEAR + DAY), "2025-01-03T01:00:00+01:00"),
        (NEW_YEAR, str(DAY), str(2 * DAY)),
        (5000, str(5000 + DAY), str(5000 + 2 * DAY)),
    ],
)
def test_the_window_is_given_in_dates_or_seconds(origin, since, until):
    trace = window(export(origin=origin), since, until)[0]
    assert (trace.origin, trace.skipped) == (origin + DAY, {"before_window": 24, "after_window": 120})


@pytest.mark.parametrize(
    ("since", "words"),
    [
        ("soon", "must be a date"),
        ("20250102", "must be a date"),
        ("01/02/2025", "month first"),
        ("2026-01-01", "no job"),
    ],
)
def test_a_bad_window_is_refused(since, words):
    with pytest.raises(UsageError, match=words):
        window(export(), since)
