"""`gputui usage` in each of its forms."""

import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import pytest

from gputui.importers.loading import load
from gputui.reports.usage import Usage
from gputui.reports.usage.reading import book_of_recording
from gputui.reports.usage.text import fitted
from gputui.text import aligned
from tests.support.lab import Stay, lab_timeline, shared_day
from tests.support.shared import REPOSITORY
from tests.support.timelines import save


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    return save(shared_day(), tmp_path_factory.mktemp("usage") / "day.gpd")


def rows(done):
    return {row["key"]: row for row in json.loads(done.out)["rows"]}


def test_the_table_the_waste_and_the_gap(gputui, day):
    lines = [" ".join(line.split()) for line in gputui("usage", day).out.splitlines()]
    assert lines[3].startswith("Jobs held 72% of the 69.0 GPU-hours measured, and left 60% of that")
    assert "user2 1 23.0 h 2.0 h 21.0 h 91% 8% 1.6 h 19.5 GiB 3.38 kWh 1 running" in lines
    assert "user1 1 18.0 h 9.0 h 9.0 h 50% 45% 7.3 h 19.5 GiB 6.66 kWh 1 finished" in lines
    assert lines[lines.index("Waste") + 1].startswith("21.0 GPU-hours user2's ipykernel (job 2)")
    assert lines[-1].endswith("counted nowhere: 3.0 GPU-hours (1h from 2026-01-02 06:00).")


def test_a_job_that_is_always_busy_and_mostly_pauses_shows_its_load(gputui):
    rests = [(at + 20, at + 60) for at in range(0, 540, 60)]
    stay = Stay("user1", (0,), 0, 560, 1, load=70, rests=rests)
    path = save(lab_timeline([stay], range(0, 561, 10), gpus=1, interval=10), Path("duty.gpd"))
    row = rows(gputui("usage", path, "--json"))["user1"]
    assert (row["idle_gpu_hours"], row["load_pct"]) == (0, pytest.approx(25))
    assert "While held, the mean load was 25%." in " ".join(gputui("usage", path).out.split())


def test_a_narrow_terminal_keeps_who_how_much_and_how_it_ended(day):
    table = fitted(Usage("", book_of_recording(load(day))).table("job"), 80)
    assert max(map(len, aligned([table.heading, *table.rows]))) <= 80
    assert {"Job", "User", "Held", "Idle", "Ended"} <= {*table.heading}


@pytest.mark.parametrize("choice", [("--user", "user1"), ("--job", "77"), ("--pid", "1")])
def test_other_jobs_time_is_neither_held_nor_free(gputui, day, choice):
    found = rows(gputui("usage", day, "--json", "--by", "gpu", *choice))
    assert [found[gpu]["gpu_hours"] for gpu in "012"] == pytest.approx([9, 9, 0], 0.02)
    assert found["2"]["free_gpu_hours"] == 0


def test_several_hosts_from_many_files(gputui, day):
    other = shared_day()
    other.system = replace(other.system, host_name="second")
    files = day, save(other, Path("second.gpd"))
    by_host = rows(gputui("usage", *files, "--json", "--by", "host"))
    assert {key: row["gpu_hours"] for key, row in by_host.items()} == {"trainer": 50, "second": 50}
    assert rows(gputui("usage", *files, "--json", "--by", "job"))["77"]["gpu_count"] == 4
    assert [*rows(gputui("usage", *files, "--json", "--by", "gpu", "--host", "second"))] == [*"012"]


def test_a_spreadsheet_gets_text_as_text_and_times_that_it_can_read(gputui):
    names = "=1+1", "12e45", "mar1", "größe, x;=y", "train.py"
    stays = [Stay(it, (0,), 600 * n, 600 * n + 600, n + 1) for n, it in enumerate(names)]
    save(shared_day(stays), Path("odd.gpd"))
    done = gputui("usage", "odd.gpd", "--by", "job", "-o", "out.csv")
    assert "Not measured" in done.err
    content = Path("out.csv").read_bytes()
    assert content.startswith(b"\xef\xbb\xbfkey,gpu_hours,")
    found = list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))
    found.sort(key=lambda it: it["key"])
    assert [it["user"] for it in found] == ["'=1+1", "'12e45", "'mar1", "größe, x;'=y", "train.py"]
    assert (found[0]["start"], found[0]["gpu_hours"]) == ("2026-01-01 10:00:00", "0.166667")


@pytest.mark.parametrize(
    "name", ["tests/golden/v1.gpd", "tests/captures/h100/query-gpu.csv", "gputui/demo.gpd"]
)
def test_the_energy_of_a_released_recording_and_of_a_log_is_the_reports(gputui, name):
    total = json.loads(gputui("usage", REPOSITORY / name, "--json").out)["total"]
    report = json.loads(gputui("report", REPOSITORY / name, "--json").out)
    energy = sum(gpu["energy_wh"] or 0 for gpu in report["gpus"])
    assert total["energy_wh"] + total["free_energy_wh"] == pytest.approx(energy, 1e-3)


def test_it_says_how_little_of_the_range_was_recorded(gputui, day):
    assert "covers only 1d of the last 7d" in gputui("usage", day, "--last", "7d").out


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (["-o", "out.xlsx"], ".html or .csv"),
        (["-o", "out.csv", "--json"], "either --json or -o"),
        (["--host", "other"], "there is no host 'other'"),
        (["--from", "3d"], "no samples lie in that range"),
    ],
)
def test_mistakes(gputui, day, words, told):
    done = gputui("usage", day, *words)
    assert done.status
    assert told in done.err


def test_stacks_name_the_line_in_place_of_general_advice(gputui):
    path = REPOSITORY / "tests/hardware/why/recordings/frequent_checkpoints.gpd"
    watched, other = json.loads(gputui("usage", path, "--json").out)["waste"]
    assert watched["advice"].startswith("It writes checkpoints (torch_host.py:94 in frequent_")
    assert other["advice"] == "Find the line that it waits for, with `gputui why`."
