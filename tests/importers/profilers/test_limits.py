import gzip
import re

import pytest

from gputui.errors import GputuiError
from gputui.importers import limits
from gputui.importers.loading import load
from tests.importers.profilers import files
from tests.importers.profilers.files import captured, event, trace
from tests.support.logs import QUERY
from tests.support.shared import REPOSITORY

DETAILS = captured("ncu-details.csv")
MANY = trace(*(event("kernel", f"k{n}", n, 1, device=n % 4) for n in range(1024)))


@pytest.mark.parametrize(
    ("limit", "content", "what"),
    [
        ("MAX_PROFILE_BYTES", DETAILS, "bytes"),
        ("MAX_PROFILE_LINES", DETAILS, "lines"),
        ("MAX_PROFILE_LINE_LENGTH", DETAILS + "long", "characters in a line"),
        (
            "MAX_PROFILE_LINE_LENGTH",
            trace(event("kernel", "k" * 600_000, 1, 1)),
            "characters in an event",
        ),
        ("MAX_LAUNCHES", MANY, "kernels and copies"),
        ("MAX_OPERATIONS", MANY, "distinct launches"),
        ("MAX_GPUS", MANY, "GPUs"),
        ("MAX_COUNTED_LAUNCHES", DETAILS, "launches"),
        ("MAX_BAD_ENTRIES", files.ROCPROF_KERNELS + "1,2,3\n" * 4, "entries that cannot be read"),
    ],
    ids=range(9),
)
def test_past_a_limit(monkeypatch, refusal, limit, content, what):
    monkeypatch.setattr(limits, limit, 3)
    assert f"past the limit of 3 {what}" in refusal(content)


def test_gzip_that_unpacks_without_end(monkeypatch, refusal):
    monkeypatch.setattr(limits, "FREE_BYTES", 1 << 20)
    swollen = gzip.compress(b'{"traceEvents": [' + b" " * (4 << 20))
    assert "past the limit of 500 times its size" in refusal(swollen)


def test_damaged_gzip(refusal):
    packed = gzip.compress(DETAILS.encode())
    assert "gzip data is damaged" in refusal(packed[:-8] + bytes(8))


def test_past_their_limits_markers_and_own_counters_are_left_out(monkeypatch, read):
    monkeypatch.setattr(limits, "MAX_MARKERS", 1)
    monkeypatch.setattr(limits, "MAX_COUNTER_VALUES", 60)
    timeline = read(captured("torch-trace.json"))
    assert (len(timeline.labels), timeline.warnings[0][:24]) == (1, "2 markers past the limit")
    timeline = read(DETAILS)
    assert timeline.kernels.counters[4].values["memory_pct"] == 81.6
    assert "only the common figures were kept of 5" in timeline.warnings[0]


@pytest.mark.parametrize(
    ("other", "cause"), [(files.ATP, "clocks do not line up"), (QUERY, "as it is none")], ids="12"
)
def test_files_that_do_not_belong_together(write, other, cause):
    with pytest.raises(GputuiError, match=cause):
        load(write(files.ROCPROF_KERNELS, "a"), write(other, "b"))


def test_the_docs_list_each_limit():
    section = (REPOSITORY / "docs/importing.md").read_text().partition("## Limits")[2]
    written = {int(number.replace(",", "")) for number in re.findall(r"\d[\d,]*", section)}
    for name, limit in vars(limits).items():
        if isinstance(limit, int):
            assert written & {limit, limit / 2**10, limit / 2**20, limit / 2**30}, name
