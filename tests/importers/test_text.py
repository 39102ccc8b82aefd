"""Logs and profiles are read by one reader of lines, and one of numbers."""

import gzip
import subprocess
import sys
import zlib

import pytest

from gputui.importers import limits
from gputui.importers.text import parse_number
from tests.support.logs import DMON, OWN, QUERY, contents, series, stamp, table


@pytest.mark.parametrize("log", [QUERY, DMON, OWN], ids=["query", "dmon", "own"])
def test_a_gzipped_log_gives_the_same(read, log):
    assert contents(read(gzip.compress(log.encode("utf-16")))) == contents(read(log))


@pytest.mark.parametrize("rest", ["", f"{stamp(2)},12"], ids=["at a line end", "in a cell"])
def test_a_cut_gzipped_log_gives_its_whole_rows(read, rest):
    log = table("timestamp,power.draw", [(stamp(0), 10), (stamp(1), 20)]) + rest
    packer = zlib.compressobj(wbits=31)
    timeline = read(packer.compress(log.encode()) + packer.flush(zlib.Z_SYNC_FLUSH))
    assert series(timeline, "power_w") == [[10, 20]]
    assert timeline.warnings == ["it is cut off in line 4, and whole up to there"]


def test_a_logs_limit_holds_for_what_it_unpacks_to(refusal, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LOG_BYTES", 1000)
    assert "limit of 1,000 bytes" in refusal(gzip.compress((QUERY + "\n" * 1000).encode()))


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [
        ("12", 12, 12),
        ("1.234", 1.234, 1234),
        ("1,5e2", None, 150),
        ("1\u2019234.5", 1234.5, None),
        ("1\u202f234,5", None, 1234.5),
        ("1,23,456", 123456, None),
        ("-.5", -0.5, None),
        ("5,", None, 5),
        *((text, None, None) for text in ("", ".", "-", "e5", "nan", "1_000", "1.2.3", "9" * 49)),
    ],
)
def test_a_number_under_each_decimal_mark(text, point, comma):
    found = parse_number(text)
    assert (found.get("point"), found.get("comma")) == (point, comma)


def test_a_log_may_group_thousands_as_the_swiss_do(read):
    log = table("timestamp,memory.used", [(stamp(0), "1\u2019234.5 MiB")])
    assert series(read(log), "mem_used_mib") == [[1234.5]]


def test_a_log_opens_without_any_profilers_reader(write):
    program = "import sys, gputui; gputui.open(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program, write(QUERY)], text=True)
    assert "gputui.importers.logs.parser" in modules
    for name in ("ncu", "rocprof", "rcp", "intel", "traces"):
        assert f"gputui.importers.profilers.{name}" not in modules
