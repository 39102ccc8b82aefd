"""Damages logs at random. Each must give a sound timeline, or a `GputuiError` of one line.

A long run: `python -m tests.importers.logs.fuzz FIRST_SEED COUNT`
"""

import random
import re
from functools import partial

import numpy as np

from gputui.exporters.saving import ENCODERS
from gputui.importers.hints import Hints
from gputui.importers.loading import load
from gputui.model.recording import Recording
from tests.importers.logs.test_tools import RIGHT
from tests.support.fuzzing import damaged_text, outcome, try_seeds
from tests.support.logs import DMON, OWN, QUERY, stamp, table, without_header
from tests.support.shared import INPUTS

LOGS = (
    QUERY,
    DMON,
    OWN,
    *((INPUTS / name).read_text("latin-1")[:4200] for name in RIGHT),
    '{"card0": {"GPU use (%)": "7"}}\n[{"gpu": 1, "gfx": {"value": 5, "unit": "%"}}]\n',
    without_header(QUERY),
    QUERY.replace(", ", ";").replace("2026/01/15", "01/02/26"),
    re.sub(r"(?m)^.{13}", "", DMON).replace("Time", "#Time"),
    re.sub(r"(?m)^.{24}", "", DMON),
    re.sub(r"2026-01-15T(10:00):0(\d)\S+?,", r"1/15/2026 10:0\2,", OWN),
    "".join(f"{stamp(t, '%c')}\nname, power.draw [W]\nA, 1 W\nB, 2 W\n" for t in range(4)),
    table(
        "timestamp, uuid, clocks_event_reasons.active", [(stamp(t), t % 2, "0x4") for t in range(8)]
    ),
    table("timestamp, utilization.gpu", [(stamp(t // 2 + t % 2 / 50), t) for t in range(12)]),
)
WORDS = (
    *("-", "0-mig1", "9999", "1e-999", "inf", "#", "\ufeff", "|"),
    *("[N/A]", "Active", "0xffffffffffffffff", "host", "gpu0", "time", "date", "label", "index"),
    *("elapsed_s", "memory.free", "memory.total", "pviol", "throttle", "cpu_pct", "uuid", "name"),
    *("59:59.9", "23:59", "24:00:00", "1971/01/01 00:00:00+14", "2199-12-31 23:59:59"),
    *("46037.41674", "31/02/2026 10:00", "1768471207", "Thu Jan 15 10:00:07 IST 2026"),
    "No devices were found",
)
HINTS = {
    "columns": (
        ("timestamp", "index", "name", "utilization.gpu", "memory.used", "power.draw", "temp"),
        ("gpu", "pwr", "gtemp", "mtemp", "sm", "mem", "mclk", "pclk", "fb"),
        ("cpu_pct",),
    ),
    "log_interval": (0.001, 1, 86400),
    "log_gpus": (1, 2, 5, 99999),
    "date_order": ("dmy", "mdy", "ymd"),
    "decimal": ("point", "comma"),
}


def try_seed(seed, folder):
    dice = random.Random(seed)
    paths = [folder / f"{n}.log" for n in range(dice.choice((1, 1, 1, 1, 2)))]
    for path in paths:
        path.write_bytes(damaged_text(dice, LOGS, WORDS))
    hints = Hints(**{name: dice.choice(it) for name, it in HINTS.items() if dice.random() < 0.3})
    return outcome(lambda: load(*paths, hints=hints).timeline, partial(check_sound, folder=folder))


def check_sound(timeline, folder):
    assert len(timeline)
    assert (np.diff(timeline.times) > 0).all()
    assert (timeline.weights > 0).all()
    gpus = timeline.system.gpus
    assert len({gpu.tag for gpu in gpus}) == len(gpus)
    assert len({gpu.key for gpu in gpus} - {"host"}) == len(gpus)
    exports = {
        kind: b"".join(encode(Recording.of(timeline), [timeline.span]))
        for kind, encode in ENCODERS.items()
        if kind not in ("kernels", "xlsx")
    }
    for kind in ("gpd", "csv"):
        (path := folder / "export").write_bytes(exports[kind])
        again = load(path).timeline
        assert (len(again), again.warnings) == (len(timeline), []), kind


if __name__ == "__main__":
    try_seeds(try_seed)
