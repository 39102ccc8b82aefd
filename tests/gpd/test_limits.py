"""Small files that ask for much are refused, in a process with a cap on memory and CPU time."""

import os
import struct
import subprocess
import sys
import zlib

import pytest

from gputui.gpd.framing import MAX_FRAME_BYTES, SIGNATURE, Frame, Kind, deflate, frame, pack
from tests.support.shared import REPOSITORY

CAPPED_READER = """
import pathlib, resource, sys
from gputui.errors import GputuiError
from gputui.gpd.reader import FileRecording
from tests.gpd.building import read_everything
import psutil
room = psutil.Process().memory_info().vms + (400 << 20)
resource.setrlimit(resource.RLIMIT_AS, (room, room))
resource.setrlimit(resource.RLIMIT_CPU, (15, 15))
try:
    timeline = FileRecording([pathlib.Path(sys.argv[1])]).timeline
    read_everything(timeline)
    print("opened:", *timeline.warnings)
except GputuiError as error:
    print("refused:", error)
"""


def header(size):
    head = struct.pack("<4sBBII", b"\xf7GF\x8e", Kind.EVENT, 0, size, 0)
    return head + struct.pack("<I", zlib.crc32(head))


def layout(devices, metrics, id_=1):
    entries = [[f"m{n}", "", 0, list(range(devices))] for n in range(metrics)]
    keys = [f"GPU-{n}" for n in range(devices)]
    return frame(Kind.LAYOUT, {"id": id_, "devices": keys, "metrics": entries})


def samples(rows, chunk=b"", start=1):
    steps = b"\0" + b"\2" * (rows - 1) + bytes(3 * rows)
    fields = {"layout": 1, "start": start, "span": rows - 1, "every": 1000, "rows": rows}
    return frame(
        Kind.SAMPLES, {**fields, "width": 2**20, "times": deflate(steps), "chunks": [chunk]}
    )


def bomb():
    return deflate(bytes(64 << 20), 1)


def padded_event():
    return frame(Kind.EVENT, {"time": 1, "kind": "x", "text": "x" * (2 << 20)}, deflated=True)


CASES = {
    "huge frame": (lambda: header(2**32 - 1), "refused", "limit of 4 MiB"),
    "deflate bomb": (lambda: Frame(Kind.SYSTEM, 1, bomb()).encoded(), "refused", "limit of 4 MiB"),
    "many bombs": (lambda: padded_event() * 2000, "refused", "100 times its size"),
    "nesting": (lambda: Frame(Kind.EVENT, 0, b"\x91" * 10**6).encoded(), "refused", "1024 levels"),
    "long list": (lambda: frame(Kind.LABELS, {"labels": [0] * 70000}), "refused", "65536 items"),
    "overlapping frames": (
        lambda: header(MAX_FRAME_BYTES) * 50_000 + bytes(MAX_FRAME_BYTES),
        "refused",
        "overlap",
    ),
    "devices": (lambda: layout(513, 1), "refused", "limit of 512"),
    "columns": (lambda: layout(512, 33), "refused", "16,384 columns"),
    "layouts": (
        lambda: b"".join(layout(512, 32, id_) for id_ in range(400)),
        "refused",
        "1,048,576 columns",
    ),
    "values in a frame": (lambda: layout(512, 32) + samples(4096), "refused", "4,194,304 values"),
    "samples": (lambda: layout(1, 1) + samples(4096) * 5000, "refused", "limit of 20,000,000"),
    "values": (lambda: layout(512, 1) + samples(4096) * 300, "refused", "limit of 500,000,000"),
    "lists that claim room": (
        lambda: Frame(Kind.EVENT, 0, b"\xdc\xff\xff" * 1000 + bytes(70000)).encoded() * 20,
        "opened",
        "damaged",
    ),
    "bomb in a chunk": (lambda: layout(1, 1) + samples(9, bomb()), "opened", "shown as missing"),
    "bomb in a process list": (
        lambda: frame(Kind.PROCESSES, {"start": 1, "body": bomb()}),
        "opened",
        "shown as missing",
    ),
    "deep value in a process list": (
        lambda: frame(
            Kind.PROCESSES,
            {
                "start": 1,
                "body": deflate(
                    pack({"processes": [], "lists": [], "gpus": None})[:-1] + b"\x91" * 1010 + b"\0"
                ),
            },
        ),
        "opened",
        "",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_file_past_a_limit(tmp_path, case):
    build, outcome, reason = CASES[case]
    (path := tmp_path / "greedy.gpd").write_bytes(SIGNATURE + build())
    done = subprocess.run(
        [sys.executable, "-c", CAPPED_READER, path],
        capture_output=True,
        text=True,
        cwd=REPOSITORY,
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith(outcome)
    assert reason in done.stdout
