"""A short fuzz run, and what longer ones have found."""

import pytest

from tests.importers.logs.fuzz import check_sound, try_seed
from tests.support.fuzzing import outcomes
from tests.support.logs import stamp, table


def test_damaged_logs_open_soundly_or_are_refused(tmp_path):
    assert 80 < outcomes(try_seed, 400, tmp_path)["refused"] < 320


FOUND = {
    "an interval of decades": "time,power_w\n2006/01/15 10:00:00,1\n2026/01/15 10:00:00,2\n",
    "a century elapsed": table("time,power_w", [(stamp(t), 1) for t in (0, 1, 2, 3.2e9)]),
    "the first day of 1970": "time,power_w\n1970/01/01 00:00:09,1\n1971/01/01 00:00+14,2\n",
    "a uuid like a stand-in key": table(
        "time,index,uuid,power_w", [(stamp(0), n, u, 1) for n, u in enumerate(("host", "gpu2", ""))]
    ),
}


@pytest.mark.parametrize("case", FOUND)
def test_found_by_fuzzing(read, tmp_path, case):
    check_sound(read(FOUND[case]), tmp_path)
