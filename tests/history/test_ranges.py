"""What is read through a range equals what opening everything gives."""

import json
import random
import shutil
from pathlib import Path

import pytest

from gputui.gpd.files import append_labels, part_path
from gputui.history.series import Series
from gputui.importers.loading import load
from gputui.model.annotations import Label
from gputui.model.timeline import Span
from gputui.units import format_iso
from tests.history.building import INTERVAL_S, PART_ROWS, write_series
from tests.support.timelines import START

BASE = Path("parts/run.gpd")


def rounded(text):
    """Sums taken in another order differ in their last digits."""
    return json.loads(text, parse_float=lambda number: pytest.approx(float(number), abs=2e-3))


@pytest.fixture
def both(gputui, monkeypatch):
    """A command's result, once it has been seen to equal that of opening every part."""

    def run(*words):
        status, out, err = gputui(*words)
        with monkeypatch.context() as patch:
            patch.setattr("gputui.history.series.FEW_PARTS", 10**6)
            whole = gputui(*words)
        assert status == whole.status != 2, (words, err, whole.err)
        if status:
            assert err.splitlines()[-1] == whole.err.splitlines()[-1], words
        elif "--json" in words:
            ours, theirs = json.loads(out), rounded(whole.out)
            # Those of the parts that were not opened are left out.
            assert set(ours.pop("warnings", ())) <= set(theirs.pop("warnings", ()))
            for waste in (*ours.get("waste", ()), *theirs.get("waste", ())):
                for name in "verdict", "evidence", "advice":  # A job is judged in each part.
                    waste.pop(name, None)
            for document in ours, theirs:
                document.get("rows", []).sort(key=lambda row: row["key"])
            assert ours == theirs, words
        else:
            assert out == whole.out, words
        return out

    return run


def random_range(dice, times):
    start = dice.choice([dice.choice(times), dice.uniform(times[0] - 99, times[-1])])
    end = start + dice.choice([30, 700, 2500])
    return dice.choice(
        [
            ("--from", format_iso(start), "--to", format_iso(end)),
            ("--from", f"{max(0, start - times[0]):.3f}", "--to", f"{end - times[0] + 99:.3f}"),
            ("--to", format_iso(times[0] + 900)),
            ("--last", dice.choice(["1m", "40m"])),
            ("--label", dice.choice(["train", "eval", "step"])),
            ("--job", dice.choice(["500", "501", "511"])),
        ]
    )


@pytest.mark.parametrize("seed", range(6))
def test_a_range_gives_what_all_parts_give(both, seed):
    dice, times = random.Random(seed), write_series(BASE, seed)
    if seed % 3 == 2:
        write_series(BASE.with_name("other.gpd"), -seed, 8, "other", START + 2000)
    for _ in range(3):
        chosen = random_range(dice, times)
        both("report", "parts", "--json", *chosen)
        both("export", "parts", "--format", dice.choice(["csv", "jsonl"]), *chosen)
        both("usage", "parts", "--json", "--by", "job", *chosen)


def test_only_the_parts_around_a_range_are_read(gputui):
    times = write_series(BASE, is_calm=True)
    middle = times[6 * PART_ROWS + PART_ROWS // 2]
    timeline = Series([BASE]).open([Span(middle, middle + 60)]).timeline
    assert timeline.span == (times[0], times[-1])
    assert timeline.times[timeline.rows(Span(times[2 * PART_ROWS], times[-2 * PART_ROWS]))].size < (
        2 * PART_ROWS
    )
    assert (
        timeline.rows(Span(middle, middle + 60)).stop - timeline.rows(Span(middle, middle)).start
        == 4
    )


def test_a_label_that_was_added_later_is_found(both):
    write_series(BASE, is_calm=True)
    append_labels(part_path(BASE, 12), [Label("night", START + 3000, START + 3100)])
    assert both("export", BASE, "--label", "night").count("night") == 12


def test_damage_inside_a_part_is_the_same_either_way(both):
    times = write_series(BASE, is_calm=True)
    for number, share in (1, 0.3), (5, 0.5), (6, 0.97), (12, 0.9):
        data = bytearray((path := part_path(BASE, number)).read_bytes())
        data[int(share * len(data))] ^= 0xFF
        path.write_bytes(data)
    part_path(BASE, 8).write_bytes(bytes(500))
    for start in times[::100]:
        both("export", BASE, "--from", format_iso(start), "--to", format_iso(start + 900))
    both("usage", BASE, "--json")


def test_copies_count_once(gputui, both):
    write_series(BASE, is_calm=True)
    before = gputui("usage", "parts", "--json").out
    shutil.copy(part_path(BASE, 4), "parts/copy.gpd")
    gputui("export", BASE, "--from", "1h", "--to", "80m", "--anonymize", "-o", "parts/shared.gpd")
    assert json.loads(both("usage", "parts", "--json"))["rows"] == rounded(before)["rows"]


def test_last_counts_back_from_the_end_of_files(gputui):
    write_series(BASE, is_calm=True)
    assert json.loads(gputui("report", BASE, "--last", "10m", "--json").out)["duration_s"] == 600


def test_a_job_is_the_latest_of_its_id_on_its_own_gpus(gputui):
    write_series(BASE, is_calm=True, parts=24)
    shots = list(load(BASE).timeline.jobs.between(0, 2 * START))
    runs = {}
    for time, activities in shots:
        for job in (it.job for it in activities if it.job.id == "511"):
            runs.setdefault(job.started, []).append(time)
    assert len(runs) > 1
    seen = runs[max(runs)]
    report = json.loads(gputui("report", BASE, "--job", "511", "--json").out)
    assert report["start"] == format_iso(seen[0])
    assert report["duration_s"] == min(seen[-1] + INTERVAL_S, shots[-1].time) - seen[0]
    assert [gpu["index"] for gpu in report["gpus"]] == [1]


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (("--job", "7"), "there is no job '7' in run.gpd; the latest are 5"),
        (("--last", "1h", "--from", "5m"), "give either --last or --from, not both"),
        (("--job", "7", "--label", "x"), "give either --job or --label, not both"),
        (("--last", "soon"), "'soon' is not a duration"),
        (("--from", "2h", "--to", "1h"), "--from 2h is later than --to 1h"),
        (("--from", "9d"), "the samples run from 2026-01-01 10:00:00 to 2026-01-01 12:39:40"),
    ],
)
def test_a_bad_range_is_refused(gputui, words, reason):
    write_series(BASE, is_calm=True)
    status, _, err = gputui("report", BASE, *words)
    assert status
    assert reason in err
