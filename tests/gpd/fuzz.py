"""Fuzzes the GPD reader. Any exception but GputuiError is a fault.

A long run: `python -m tests.gpd.fuzz FIRST_SEED COUNT`
"""

import io
import random
from functools import cache, partial

import msgpack

from gputui.analysis.kernels.range import KernelRange
from gputui.api.reading import Recording
from gputui.gpd.framing import SIGNATURE, Frame, deflate, inflate, pack, unpack
from gputui.gpd.writer import scan_contents
from gputui.model import recording
from gputui.model.timeline import state_in
from gputui.reports.description import describe_recording, describe_system
from gputui.reports.kernels.json import kernels_document
from tests.gpd.building import decode, encode, frames_of, random_records, read_everything
from tests.support.fuzzing import outcome, try_seeds
from tests.support.timelines import exported
from tests.support.traces import ALLOCATE, NOTES, launches, random_rows

# fmt: off
ODD_VALUES = [
    None, True, False, 0, 1, -1, 2, 3, 9, 4096, 2**31 - 1, 2**31, 2**48, 2**33 * 10**6, -(2**63),
    2**64 - 1, 0.5, float("nan"), float("inf"), 1e308, "", "host", "state", "GPU-0", "\x1b[2J", b"",
    b"\0", [], [[]], [0], [0, 0], {}, {1: 2}, {"key": "x"}, msgpack.ExtType(1, b"x"),
    msgpack.Timestamp(1),
]
# fmt: on


@cache
def _original(number):
    records = list(random_records(number, 14))
    if number % 2:
        held = launches([(ALLOCATE, 0, 0, 512)])
        records += launches(random_rows(number, 9)), held, *NOTES
    return frames_of(encode(records, loose=number % 3 == 0))


def mutated_file(seed):
    dice = random.Random(seed)
    frames = list(_original(seed % 12))
    for _ in range(dice.choice([1, 1, 2, 5])):
        kind = dice.choice(sorted({found.kind for found in frames}))
        place = dice.choice([at for at, found in enumerate(frames) if found.kind == kind])
        frames[place : place + 1] = _mutated_frame(dice, frames[place])
        frames = frames or list(_original(0))
    data = SIGNATURE + b"".join(found.encoded() for found in frames)
    return _mutated_bytes(dice, data) if dice.random() < 0.15 else data


def _mutated_frame(dice, found):
    """Its checksums hold, so the change reaches the code behind them."""
    roll = dice.random()
    if roll < 0.1:
        return dice.choice([[], [found] * 2, [found._replace(kind=dice.randrange(11))]])
    try:
        if roll < 0.3:
            return [Frame(found.kind, 0, _mutated_bytes(dice, found.content()))]
        fields = found.fields()
        if "body" in fields and roll < 0.7:
            fields["body"] = deflate(pack(_mutated_value(dice, unpack(inflate(fields["body"])))))
        else:
            fields = _mutated_value(dice, fields)
        return [Frame(found.kind, 0, pack(fields))]
    except Exception:  # An earlier mutation has spoilt this frame already.
        return [found]


def _mutated_value(dice, value):
    if isinstance(value, dict | list) and value and dice.random() < 0.93:
        key = dice.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if dice.random() < 0.1:
            del value[key]
        else:
            value[key] = _mutated_value(dice, value[key])
        return value
    if isinstance(value, bytes) and dice.random() < 0.7:
        return deflate(_mutated_bytes(dice, inflate(value)))
    if type(value) is int and dice.random() < 0.3:
        return value + dice.choice([-1, 1, 1000])
    odd = dice.choice(ODD_VALUES)
    return odd.copy() if isinstance(odd, dict | list) else odd


def _mutated_bytes(dice, data):
    data = bytearray(data)
    for _ in range(dice.randrange(1, 4)):
        at = dice.randrange(len(data) + 1)
        data[at : at + dice.choice([0, 1, 1, 1, 9])] = dice.randbytes(dice.choice([0, 1, 1, 1, 4]))
    return bytes(data)


def used_in_full(data):
    timeline = decode(data)
    read_everything(timeline)
    scan_contents(io.BytesIO(data))
    Recording(recording.Recording.of(timeline))
    describe_recording(timeline)
    describe_system(timeline)
    if timeline.kernels:
        kernels_document(KernelRange(timeline, [timeline.span]))
        exported(timeline, "kernels", [timeline.span])
    if len(timeline):
        state_in(timeline.readings(0), "GPU-0")
        exported(timeline, "gpd", [timeline.span])
        timeline.frozen().trim(timeline.span.end)
    return timeline


def try_seed(seed, _folder):
    return outcome(partial(used_in_full, mutated_file(seed)))


if __name__ == "__main__":
    try_seeds(try_seed)
