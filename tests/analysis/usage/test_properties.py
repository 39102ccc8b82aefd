"""`gputui usage` against a calculation of its own, sample by sample, from what the jobs did."""

import json
import random
from collections import Counter, defaultdict
from itertools import groupby, pairwise

import pytest

from gputui.analysis.occupancy import occupancy
from gputui.analysis.usage.accounting import ledger_of
from gputui.analysis.usage.ledger import BUSY, IDLE
from gputui.model.timeline import Span
from tests.support.lab import RESTING_W, SIZE_MIB, W_PER_PCT, Stay, lab_timeline
from tests.support.timelines import START, exported

STEP, END, GPUS = 10, 2400, 3


def made_up(dice, *, shares=True):
    """Three PIDs serve all the jobs."""
    stays = []
    for pid in range(3):
        edges = sorted(dice.sample(range(0, END + 1, 5 * STEP), 8))
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            rests = [(at := dice.randrange(start, end), at + dice.choice([20, 50, 70, 300]))]
            rests += [(at + 90, at + 120)]
            gpus = tuple(dice.sample(range(GPUS), dice.choice([1, 1, 2]))) if shares else (pid,)
            stay = Stay(f"user{dice.randrange(3)}", gpus, start, end, 5000 + pid, rests=rests)
            stay.load, stay.mib = dice.choice([0, 10, 30, 30]), dice.randrange(500, 20_000)
            if dice.random() < 0.3:
                stay.user, stay.slurm = f"batch{len(stays)}", str(len(stays))
                spare = [dice.randrange(GPUS)] * shares
                stay.allocated = {*gpus, *spare}, start - 20, end + 20
            stays.append(stay)
    gaps = [(at := dice.randrange(END), at + dice.choice([15, 40, 200])) for _ in range(3)]
    times = range(0, END + 1, STEP)
    return stays, [at for at in times if at in (0, END) or not any(a < at < b for a, b in gaps)]


def divided(stays, gpu, moment):
    """For each holder: its share, whether it works, its SMs and its watts."""
    on = [it for it in stays if gpu in it.gpus and it.start < moment <= it.end]
    given = [it for it in stays if it.allocated and gpu in it.allocated[0]]
    absent = [it for it in given if it.allocated[1] < moment <= it.allocated[2] and it not in on]
    load, mib = sum(it.load_at(moment) for it in on), sum(it.mib for it in on)
    sms = round(sum(it.load_at(moment) * it.sms for it in on)) / 100
    watts, holders = RESTING_W + W_PER_PCT * load, on + absent
    works = [it.load_at(moment) / load if load and it in on else 0 for it in holders]
    rooms = [1 / len(holders) if absent else it.mib / mib for it in holders]
    if not load:
        return [(it, room, False, 0, room * watts) for it, room in zip(holders, rooms, strict=True)]
    rooms = [room * (1 if absent else mib / SIZE_MIB) for room in rooms]
    left = 1 - sum(room for room, work in zip(rooms, works, strict=True) if not work)
    return [
        (it, left * work or room, bool(work), work * sms, work * watts)
        for it, room, work in zip(holders, rooms, works, strict=True)
    ]


def expected(stays, times, first, last):
    """Seconds and joules by user and by GPU, and the seconds that were not measured."""
    samples = [(at - STEP if at - before > 25 else before, at) for before, at in pairwise(times)]
    samples = [(max(a, first), min(b, last), b) for a, b in samples if a < last and b > first]
    lanes, sums = defaultdict(list), defaultdict(Counter)
    for start, end, moment in samples:
        for gpu in range(GPUS):
            for stay, *figures in divided(stays, gpu, moment):
                lanes[stay.user, id(stay), gpu].append((start, end, *figures))
    for (user, _, gpu), lane in lanes.items():
        groups = [list(it) for _, it in groupby(lane, lambda it: it[3])]
        for place, group in enumerate(groups):
            is_between = 0 < place < len(groups) - 1 and all(
                a[1] == b[0]
                for a, b in pairwise([groups[place - 1][-1], *group, groups[place + 1][0]])
            )
            is_busy = group[0][3] or (is_between and group[-1][1] - group[0][0] < 60)
            for start, end, share, _, sms, watts in group:
                kind = "busy_gpu_hours" if is_busy else "idle_gpu_hours"
                rates = {"gpu_hours": share, kind: share, "sm_hours": sms, "energy_wh": watts}
                for key in (user, str(gpu)):
                    sums[key].update({name: it * (end - start) for name, it in rates.items()})
    return sums, last - first - sum(end - start for start, end, _ in samples)


def rotate(timeline, folder, dice):
    times = timeline.times.tolist()
    cuts = [0, *sorted(dice.sample(range(1, len(times)), 5)), len(times)]
    for number, (first, stop) in enumerate(pairwise(cuts), 1):
        part = exported(timeline, "gpd", [Span(times[first], times[stop - 1])])
        (folder / f"gpus.part{number:04}.gpd").write_bytes(part)


@pytest.mark.parametrize("seed", range(10))
def test_totals_agree_with_an_independent_calculation(gputui, tmp_path, seed):
    dice = random.Random(seed)
    stays, times = made_up(dice)
    timeline = lab_timeline(stays, times, gpus=GPUS, interval=STEP, with_jobs=seed % 2)
    (folder := tmp_path / "parts").mkdir()
    rotate(timeline, folder, dice)
    if seed % 3 == 0:
        twice = Span(START + times[40], START + times[120])
        (folder / "second-recorder.gpd").write_bytes(exported(timeline, "gpd", [twice]))
    first, last = (0, END) if seed < 5 else (dice.randrange(1, 600), dice.randrange(1800, END))
    sums, unmeasured = expected(stays, times, first, last)
    documents = {}
    for by in ("user", "gpu", "job"):  # From the second on, the parts come from the index.
        done = gputui("usage", folder, "--json", "--by", by, "--from", first, "--to", last)
        documents[by] = json.loads(done.out)
    rows = {row["key"]: row for by in ("user", "gpu") for row in documents[by]["rows"]}
    assert rows.keys() == {*sums, "0", "1", "2"}
    for key, figures in sums.items():
        for name in ("gpu_hours", "busy_gpu_hours", "idle_gpu_hours", "sm_hours", "energy_wh"):
            assert 3600 * rows[key][name] == pytest.approx(figures[name], 1e-5, 1e-3), (key, name)
    assert documents["user"]["unmeasured_s"] == unmeasured
    for row in documents["gpu"]["rows"]:
        hours = row["gpu_hours"] + row["free_gpu_hours"] + row["unmeasured_gpu_hours"]
        assert 3600 * hours == pytest.approx(last - first)
    if seed < 5:
        seen = [it for it in stays if any(divided([it], it.gpus[0], at) for at in times[1:])]
        assert len(documents["job"]["rows"]) == len(seen)


@pytest.mark.parametrize("seed", range(3))
def test_it_is_what_the_screen_says_with_hindsight(seed):
    stays, times = made_up(random.Random(seed), shares=False)
    timeline = lab_timeline(stays, times, gpus=GPUS, interval=STEP, with_jobs=False)
    runs, states = ledger_of(timeline, timeline.span).runs, set()
    for gpu in timeline.system.gpus:
        own = runs[(runs["card"] == gpu.index) & (runs["holder"] >= 0)]
        for row, moment in enumerate(timeline.times[1:], 1):
            counted = {*own["state"][(own["start"] < moment) & (moment <= own["end"])]}
            states.add(state := occupancy(timeline, gpu, row).state)
            assert (state == "free") == (not counted)
            if timeline.values(gpu.key, "gpu_util_pct")[row]:
                assert counted == {BUSY}
            elif state == "held" and timeline.values(gpu.key, "mem_used_mib")[row]:
                assert counted == {IDLE}
    assert states == {"free", "working", "held"}
