"""A version 1 file with kernels opens for ever. Never write v1-kernels.gpd anew."""

import hashlib
from pathlib import Path

from gputui.gpd.reader import FileRecording
from tests.support.traces import rows_of

GOLDEN = Path(__file__).with_name("v1-kernels.gpd")
ZERO = 1767261600 * 10**9
GEMM = ("void gemm<float>(float*)", "GPU-aaaa", 0, 7, 4242, (132, 2, 1), (384, 1, 1))


def test_the_file_is_unchanged():
    digest = "3cfe4504eba8c2b596e10d3ee167903c991612473a00b570756541c1b8034730"
    assert hashlib.sha256(GOLDEN.read_bytes()).hexdigest() == digest


def test_launches():
    timeline = FileRecording([GOLDEN]).timeline
    assert sorted(rows_of(timeline, ZERO), key=lambda row: row[1]) == [
        (("Memcpy HtoD", "GPU-aaaa", 1, 9, 4242, None, None), 0, 900, 2**33),
        (("clCreateBuffer", "cpu-学", 3, None, 77, None, None), 10, 0, 4096),
        (GEMM, 1000, 2500, None),
        ((*GEMM[:3], 8, *GEMM[4:]), 1200, 6 * 10**9, None),
        (("clEnqueueBarrier", "cpu-学", 2, None, None, None, None), 5000, 0, None),
    ]
    assert (timeline.system.dated, timeline.warnings) == (True, [])


def test_notes():
    log = FileRecording([GOLDEN]).timeline.kernels
    assert log.totals == [(GEMM, 4, 4000, 900, None)]
    assert log.counters == [(GEMM, None, {"compute_pct": 81.5, "CC": "9.0"}, {"compute_pct": "%"})]
    assert log.dropped == [(ZERO + 7000, 12)]
