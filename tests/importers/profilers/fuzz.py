"""Damages profiles at random. Each must give a sound timeline, or a `GputuiError` of one line.

A long run: `python -m tests.importers.profilers.fuzz FIRST_SEED COUNT`
"""

import csv
import gzip
import io
import json
import random
import re
from functools import partial

from gputui.importers.loading import load
from gputui.reports.kernels.counters import counter_comparison_table, counter_table
from gputui.reports.kernels.json import counter_comparison_json
from tests.importers.profilers import files
from tests.importers.profilers.files import captured, event, totals, trace
from tests.support.fuzzing import damaged_text, outcome, try_seeds
from tests.support.timelines import exported


def _narrowed(raw):
    rows = list(csv.reader(io.StringIO(raw)))[:4]
    kept = [n for n, name in enumerate(rows[0]) if n < 11 or re.match("gpu__t|launch__[gw]", name)]
    return "".join(",".join(f'"{row[n]}"' for n in kept) + "\n" for row in rows)


PROFILES = (
    "".join(captured("ncu-stdout.csv").splitlines(True)[:15]),
    _narrowed(captured("ncu-raw.csv")),
    trace(
        event("user_annotation", "step", 1.5, 9),
        event("cuda_runtime", "launch", 2, 1, correlation=1),
        event("kernel", "k", 4.25, 3, correlation=1, device=0, stream=7, grid=[2, 1, 1]),
        event("gpu_memcpy", "copy", 8, 1, device=1, bytes=64),
        baseTimeNanoseconds=1790857026000000000,
        deviceProperties=[{"id": 0, "name": "H100"}],
        distributedInfo={"rank": 0},
    ),
    "Domain,Function,Start_Timestamp,End_Timestamp\nMARKER_CORE_API,step,10,20\n",
    "Name,Calls,TotalDurationNs,MinNs\nadd,2,50,20\n",
    "".join(files.ONEPROF.values()),
    *files.ONEPROF.values(),
    *(getattr(files, name) for name in dir(files) if re.match("NSYS|ROC|RCP|UNI|.*ATP", name)),
)
WORDS = (
    *("255", "9" * 18, "9" * 19, "9" * 5000, "1e29", "1e-320", "8.1097E+14", "NaN", "null", "true"),
    *("{", "}", "[", "]", "[]", "{}", ":", "\\", "\\ud800"),
    *("\x1b[2J", "== x ==", "==ERROR== x", "Kernel", "Kernel Name", "GpuTime[ns]", "compute_pct"),
    *("Invocations", "Average", "us", "%", "Gbyte/s", "{0; 0}", "NULL", "0x0", "Agent 9"),
)


def damaged(dice):
    content = damaged_text(dice, PROFILES, WORDS)
    return flipped(dice, gzip.compress(content, mtime=0)) if dice.random() < 0.05 else content


def flipped(dice, content):
    content = bytearray(content)
    for _ in range(dice.randrange(4)):
        place = dice.choice([n for n, byte in enumerate(content) if byte])
        content[place] = dice.randrange(256)
    return bytes(content)


def try_seed(seed, folder):
    dice = random.Random(seed)
    paths = [folder / f"{n}.txt" for n in range(dice.choice((1,) * 9 + (2,)))]
    for path in paths:
        path.write_bytes(damaged(dice))
    if dice.random() < 0.05:
        paths[0].unlink()
        paths[0].write_bytes(flipped(dice, files.write_database(paths[0]).read_bytes()))
    return outcome(lambda: load(*paths).timeline, partial(check_sound, folder=folder))


def check_sound(timeline, folder):
    counters = timeline.kernels.counters
    json.dumps(counter_comparison_json(counters, counters[1:]), allow_nan=False)
    for table in counter_table(counters), counter_comparison_table(counters, counters[1:]):
        assert all(len(row) == len(table.heading) for row in table.rows)
    (path := folder / "export").write_bytes(exported(timeline, "gpd", [timeline.extent]))
    again = load(path).timeline
    assert again.warnings == []
    assert totals(again) == totals(timeline)
    assert (len(again), len(again.kernels.counters)) == (len(timeline), len(counters))


if __name__ == "__main__":
    try_seeds(try_seed)
