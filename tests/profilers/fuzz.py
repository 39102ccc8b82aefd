"""Damages profiles at random. Each must give a sound timeline, or a `GputuiError` of one line.

A long run: `python -m tests.profilers.fuzz FIRST_SEED COUNT`
"""

import csv
import gzip
import io
import json
import random
import re

from gputui.formats.loading import load
from gputui.formats.saving import ENCODERS
from gputui.reports.counter_json import counter_comparison_json
from gputui.reports.counter_tables import counter_comparison_table, counter_table
from tests.profilers import files
from tests.profilers.files import captured, event, totals, trace
from tests.support.fuzzing import opens, try_seeds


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
    *(getattr(files, name) for name in dir(files) if re.match("ROC|RCP|UNI|.*ATP", name)),
)
WORDS = (
    *("", " ", "0", "1", "-1", "255", "9" * 18, "9" * 19, "9" * 30, "9" * 5000, "1e29", "1e999"),
    *("1e-320", "8.1097E+14", "nan", "NaN", "1.234", "1,234", '"1,5"', "²", "٣", "null", "true"),
    *('"', "\0", "\r", "\n", "\t", ";", ",", "{", "}", "[", "]", "[]", "{}", ":", "\\", "\\ud800"),
    *("\x1b[2J", "== x ==", "==ERROR== x", "Kernel", "Kernel Name", "GpuTime[ns]", "compute_pct"),
    *("Invocations", "Average", "us", "%", "Gbyte/s", "{0; 0}", "NULL", "0x0", "Agent 9"),
)


def damaged(chance):
    text = chance.choice(PROFILES)
    for _ in range(chance.randint(1, 4)):
        cuts = r"(?<=\n)", r'([,;:"\s]+)', r'([,;:"\s]+)', r"([0-9.]+)", r"([0-9.]+)", ""
        pieces = re.split(chance.choice(cuts), text)
        here, there = (chance.randrange(len(pieces)) for _ in range(2))
        word = chance.choice(WORDS)
        match chance.randrange(8):
            case 0 | 1 | 2:
                pieces[here] = word
            case 3:
                pieces = [word[:99] if piece == pieces[here] else piece for piece in pieces]
            case 4:
                del pieces[here]
            case 5:
                pieces[here], pieces[there] = pieces[there], pieces[here]
            case 6:
                pieces.insert(here, chance.choice((pieces[there], chance.choice(PROFILES))))
            case _:
                pieces = pieces[:here]
        text = "".join(pieces)
    content = text.encode(chance.choice(("utf-8",) * 6 + ("utf-16", "latin-1")), "replace")
    return flipped(chance, gzip.compress(content, mtime=0)) if chance.random() < 0.05 else content


def flipped(chance, content):
    content = bytearray(content)
    for _ in range(chance.randrange(4)):
        place = chance.choice([n for n, byte in enumerate(content) if byte])
        content[place] = chance.randrange(256)
    return bytes(content)


def try_seed(seed, folder):
    """Whether the damaged profile opened."""
    chance = random.Random(seed)
    paths = [folder / f"{n}.txt" for n in range(chance.choice((1,) * 9 + (2,)))]
    for path in paths:
        path.write_bytes(damaged(chance))
    if chance.random() < 0.05:
        paths[0].unlink()
        paths[0].write_bytes(flipped(chance, files.write_database(paths[0]).read_bytes()))
    return opens(paths, check_sound)


def check_sound(timeline, folder):
    counters = timeline.kernels.counters
    json.dumps(counter_comparison_json(counters, counters[1:]), allow_nan=False)
    for table in counter_table(counters), counter_comparison_table(counters, counters[1:]):
        assert all(len(row) == len(table.heading) for row in table.rows)
    (path := folder / "export").write_bytes(b"".join(ENCODERS["gpd"](timeline, [timeline.extent])))
    again = load(path).timeline
    assert again.warnings == []
    assert totals(again) == totals(timeline)
    assert (len(again), len(again.kernels.counters)) == (len(timeline), len(counters))


if __name__ == "__main__":
    try_seeds(try_seed)
