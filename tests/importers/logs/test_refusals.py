"""Files that are no log, or too much of one."""

import bz2
import gzip
import os

import pytest

from gputui.errors import GputuiError
from gputui.importers import limits
from gputui.importers.loading import load
from tests.support.logs import QUERY, stamp, table
from tests.support.shared import INPUTS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("\n\n", "not a gputui recording"),
        ("Dear all,\nthe GPU is at 100 % again.\n" * 2000, "not a gputui recording"),
        (bytes(range(256)) * 400, "not a gputui recording"),
        (gzip.compress(bytes(range(255, 0, -1)), mtime=0), "unpack it"),
        (bz2.compress(QUERY.encode()), "unpack it"),
        (b"PK\x03\x04[Content_Types].xml", "save it as CSV"),
        ('{"time":"2026-01-15T10:00:00.000+00:00","gpus":[]}\n', "reads back CSV and GPD"),
        ("Name,Calls,Share\nsaxpy,4,0.5\n", "not a gputui recording"),
        ("No devices were found\n" * 3, "only nvidia-smi's 'No devices were found'"),
        ("Timestamp : Thu Jan 15\n  SRAM SM : 0\n", "not a gputui recording"),
        ("0, 71.72, 35\n", "no header; name its 3 columns"),
        (QUERY.splitlines()[0], "a header but no rows"),
        (QUERY.splitlines()[0] + "\n1, 2\n", "no line fits the 7 columns of its header (line 2"),
        ("time,gpu,power_w\n2026-01-15 10:00:00,0,\n", "none of its rows holds a reading"),
        ("# gpu pid type sm mem command\n0 4242 C 90 40 python\n", "a log of nvidia-smi pmon"),
        ((INPUTS / "nvprof-b.csv").read_bytes(), "from nvprof"),
        ((INPUTS / "rocprofv3-results.json").read_bytes(), "--output-format csv"),
        ((INPUTS / "smi-q.log").read_bytes(), "nvidia-smi -q"),
        (b"\n\xd2\x85\x01\x08\x01\x12\r/device:GPU:0\x1a\x9c", ".xplane.pb of JAX"),
        (" Time (%)  Total Time (ns)  Instances  Name\n 100.0  2,272  1  k\n", "add --format csv"),
        ("pid, process_name, used_gpu_memory [MiB]\n42, python, 9 MiB\n", "lists processes"),
    ],
    ids=lambda value: value if isinstance(value, str) and 0 < len(value) < 32 else "",
)
def test_the_message_says_what_the_file_is(refusal, content, cause):
    assert cause in refusal(content)


def test_file_size(write):
    os.truncate(path := write(QUERY), limits.MAX_LOG_BYTES + 1)
    with pytest.raises(GputuiError, match="limit of 1,073,741,824 bytes"):
        load(path)


@pytest.mark.parametrize("before", ["", QUERY], ids=["first", "later"])
def test_line_length(refusal, before):
    assert "limit of 16,384 characters" in refusal(before + "9," * 9000 + "\n")


@pytest.mark.parametrize("header", ["time,power_w" + ",x" * 600 + "\n", ""], ids=["header", "none"])
def test_columns(refusal, header):
    assert "limit of 512 columns" in refusal(header + "1," * 601 + "1\n")


@pytest.mark.parametrize("gpus", [257, 9000])
def test_gpus(refusal, gpus):
    rows = [(stamp(0), f"GPU-{n}", 1) for n in range(gpus)]
    assert "limit of 256 GPUs" in refusal(table("timestamp,uuid,power.draw", rows))


@pytest.mark.parametrize(
    ("limit", "log"),
    [
        ("MAX_LOG_LINES", QUERY),
        ("MAX_BAD_LINES", QUERY + "noise\n" * 4),
        ("MAX_VALUES", QUERY),
        ("MAX_LABELS", table("time,label,power_w", [(stamp(n), n, 1) for n in range(5)])),
    ],
    ids=lambda value: value[:24],
)
def test_limits_too_large_to_reach_here(refusal, monkeypatch, limit, log):
    monkeypatch.setattr(limits, limit, 3)
    assert "past the limit of 3" in refusal(log)


def test_changes_of_header(refusal):
    assert "limit of 1,000 changes of header" in refusal("time,power_w\ntime,temp_c\n" * 501)
