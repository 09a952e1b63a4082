"""The rules by which time is charged, on made-up reports. The conformance suite tries them on real sandboxes."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from resolvent.errors import HostBusy, WorkStopped
from sandbox.meter import TimeMeter
from sandbox.reports import LogSplitter, Report, escape

TURN = 0.1


def run_until_stopped(cpu_share, asleep_share):
    """Return what stops a program with a limit of 30 s, and after how many seconds on the wall clock."""
    meter = TimeMeter(30, stall_seconds=60)
    for turn in range(1, 10_000):
        try:
            meter.record(TURN, [Report(100 + turn * TURN * cpu_share, TURN * asleep_share)])
        except (WorkStopped, HostBusy) as error:
            return type(error), turn * TURN
    return None


@pytest.mark.parametrize(
    ("cpu_share", "asleep_share", "error", "seconds"),
    [
        (1, 0, WorkStopped, 30),
        (0, 1, WorkStopped, 30),
        (0.5, 0.5, WorkStopped, 30),
        (0.25, 0, WorkStopped, 120),
        (0.01, 0, HostBusy, 60),
        (0, 0, HostBusy, 60),
    ],
)
def test_only_computing_and_sleeping_spend_the_limit(cpu_share, asleep_share, error, seconds):
    assert run_until_stopped(cpu_share, asleep_share) == (error, pytest.approx(seconds, abs=0.3))


def test_while_the_host_is_paused_cpu_time_is_charged_but_sleep_is_not():
    meter = TimeMeter(30, stall_seconds=60)
    meter.record(1000, [Report(0, 0.25)] * 4000)
    with pytest.raises(WorkStopped, match=r"31\.0 s of CPU time and 0\.2 s asleep"):
        meter.record(1000, [Report(31, 0)])


@given(
    st.lists(st.binary() | st.just(Report(0, 0, 0).encode()) | st.builds(Report, st.floats(0, 9), st.floats(0, 9))),
    st.sets(st.integers(0, 200)),
)
def test_output_and_reports_come_apart_wherever_the_stream_is_cut(pieces, cuts):
    stream = b"".join(piece.encode() if isinstance(piece, Report) else escape(piece) for piece in pieces)
    splitter = LogSplitter()
    fed = [splitter.feed(stream[start:end]) for start, end in pairwise([0, *sorted(cuts), None])]
    printed = b"".join(piece for piece in pieces if isinstance(piece, bytes))
    assert b"".join(output for output, _ in fed).decode(errors="replace") == printed.decode(errors="replace")
    assert [report for _, reports in fed for report in reports] == [one for one in pieces if isinstance(one, Report)]
