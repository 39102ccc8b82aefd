"""Recordings and single frames to read, good and bad."""

import random

import numpy as np

from gputui.analysis.kernels.totals import totals
from gputui.control.protocol import Options
from gputui.gpd.decoder import Decoder
from gputui.gpd.encoder import Encoder
from gputui.gpd.framing import SIGNATURE, Frame, Scanner
from gputui.hosts.intake import Intake
from gputui.model.annotations import Event, Label, LabelRemoval
from gputui.model.processes import Process, Snapshot, Usage, Workload
from gputui.model.samples import Layout, Sample
from gputui.model.system import ClockOffset, System
from gputui.sampling.clock import Clock
from tests.support.timelines import START, make_gpus

SYSTEM = System("trainer", make_gpus(1))
LAYOUT = Layout.for_gpus(SYSTEM.gpus)


def steady_sample(second, interval=1.0):
    """Its GPU load is its second."""
    return Sample(
        START + second, interval, LAYOUT, LAYOUT.arrange({"GPU-0": {"gpu_util_pct": second}})
    )


def steady_records(rows):
    return [SYSTEM, *map(steady_sample, range(rows))]


def random_records(seed, rows):
    """Every kind of record, with gaps, missing values, and changes of interval and layout."""
    dice = random.Random(seed)
    records, labels = [], []
    moment, gpus, interval, layout = START, dice.randrange(3), 1.0, None
    for _ in range(rows):
        if layout is None or dice.random() < 0.02:
            gpus += layout is not None
            records.append(System("höst 名", make_gpus(gpus), {"OS": "Linux"}))
            layout = Layout.for_gpus(records[-1].gpus)
        if dice.random() < 0.03:
            interval = dice.choice([0.1, 0.25, 1.0, 3600.0])
        step = dice.choices([interval, 0.001, 50 * interval, 3e6], [90, 3, 5, 2])[0]
        moment = round(moment + step, 3)
        if gpus and dice.random() < 0.3:
            usages = tuple(_random_usage(dice, gpus) for _ in range(dice.randrange(4)))
            records.append(Snapshot(moment, usages))
        values = [_random_value(dice, scale) for scale in layout.scales]
        records.append(Sample(moment, interval, layout, values))
        if dice.random() < 0.2:
            id_ = dice.choice([*labels, f"{dice.getrandbits(32):x}"])
            labels.append(id_)
            end = dice.choice([None, moment, moment + 2])
            label = Label(f"step {dice.randrange(99)} 🚀", moment, end, id_)
            records.append(LabelRemoval(id_) if dice.random() < 0.2 else label)
        if dice.random() < 0.1:
            records.append(Event(moment, "xid", "XID 31", dice.choice([None, "GPU-0"]), 31))
    return records


def _random_value(dice, scale):
    steps = dice.choice([0, dice.randrange(1000), dice.randrange(-(2**23), 2**23)])
    return None if dice.random() < 0.15 else steps / scale


def _random_usage(dice, gpus):
    pid = dice.randrange(1, 6)
    process = Process(
        pid, *dice.choice([(), ("alice", "python train.py", START, Workload("slurm", "7"), True)])
    )
    return Usage(
        process, f"GPU-{dice.randrange(gpus)}", dice.choice([None, 0, 81559]), pid % 2 or None
    )


def encode(records, *, loose=False):
    """`loose` gives a frame for each sample, as a running recorder writes them."""
    encoder, parts = Encoder(), [SIGNATURE]
    for record in records:
        encoder.add(record)
        parts.append(encoder.flush() if loose else encoder.take())
    return b"".join([*parts, encoder.finish()])


def decode(data):
    decoder = Decoder()
    decoder.feed(Scanner().feed(data, last=True))
    decoder.name_unknown_gpus()
    decoder.settle()
    return decoder.timeline


def frames_of(data):
    return [item for item in Scanner().feed(data, last=True) if isinstance(item, Frame)]


def frame_spans(data):
    """Each frame of an undamaged file, with where it starts and ends."""
    at = len(SIGNATURE)
    for found in frames_of(data):
        start, at = at, at + len(found.encoded())
        yield found, start, at


def read_everything(timeline):
    """Columns and process lists are decoded on first use, so opening alone proves little."""
    columns = {column for block in timeline.blocks for column in block.layout.columns}
    values = {column: timeline.values(*column) for column in columns}
    if len(timeline):
        timeline.readings(len(timeline) - 1)
    totals(timeline.kernels)
    return values, list(timeline.processes.between(0, np.inf))


OFFSET = ClockOffset(100.0, 0.001)


def taken_in(reports, now=START, **options):
    """The records, as they are relayed from another host."""
    intake = Intake("a", Options(**options), Clock(lambda: now, lambda: 0.0))
    return [record for report in reports for record in intake.records(report, OFFSET, "gputui")]
