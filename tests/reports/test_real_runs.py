"""What the other commands and the screen say of real runs must agree with `why`."""

import json
import re
from pathlib import Path

import pytest

from gputui.importers.loading import load
from tests.tui.driving import running

RECORDINGS = Path(__file__).parents[1] / "hardware/why/recordings"


@pytest.fixture
def said(gputui):
    def run(command, *words):
        files = [it if it.startswith("-") else str(RECORDINGS / f"{it}.gpd") for it in words]
        return " ".join(gputui(command, *files)[1].split())

    return run


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [
        ("full_precision", 98, 100),
        ("shared_card", 88, 92),
        ("stuck_collective", 89, 93),
        ("slow_augmentation", 34, 37),  # Its burst began while the GPU really stood idle.
    ],
)
def test_kernels_that_were_queued_before_a_burst_are_no_idle_time(said, name, least, most):
    busy = re.search(r"Between 0 ([\d.]+)%", said("kernels", name))
    assert least <= float(busy[1]) <= most


def test_totals_of_bursts_say_how_little_was_traced(said):
    assert "in the 1.00 s traced" in said("kernels", "slow_augmentation")
    assert "may hold different work" in said("compare", "full_precision", "odd_vocabulary")


def test_a_healthy_job_is_not_advised_on_its_start_up(said, gputui):
    gputui("report", str(RECORDINGS / "healthy_trainer.gpd"), "-o", "page.html")
    told = "huggingface_jobs.py kept it 92% busy"
    document = json.loads(said("report", "healthy_trainer", "--json"))
    assert told in document["gpus"][0]["advice"]
    assert document["sizing"]["recommendation"] == "Needs 1 GPU, used 28% of the time."
    assert told in said("compare", "healthy_trainer", "no_workers")
    assert told in Path("page.html").read_text(encoding="utf-8")
    report = said("report", "healthy_trainer")
    assert told in report
    assert "Find the line" not in report


def test_sizing_gives_way_to_a_cause(said):
    report = said("report", "shared_card")
    assert "Remove the cause first: that gains about 2.0x." in report
    assert "any other jobs. The cause is that of 0:3" in report
    assert "waits for launches" not in report
    assert "waits for launches" not in said("report", "cuda_pageable_frames")
    assert "waits for launches" in said("report", "tiny_batches")
    assert "The cause is that of" in said("report", "two_cores")
    assert "give it more" not in said("report", "slow_augmentation")


async def test_the_screen_judges_the_same_time_as_the_causes_and_doubts_no_python():
    async with running(load(RECORDINGS / "lightning_one_worker.gpd").timeline, (200, 50)) as user:
        await user.press("W")
        await user.see("GPU 0 waits 91% of the time")
        assert re.search(r"(?s)over the 7s judged: host-bound.*Because  waits 9[01]%", user.text)
        assert "not a Python program" not in user.text


async def test_a_thread_without_frames_gets_no_empty_graph():
    async with running(load(RECORDINGS / "slow_augmentation.gpd").timeline, (200, 50)) as user:
        await user.press("W")
        await user.see("10 loader workers  98%")
        assert "thread unnamed" not in user.text


def test_why_does_not_pass_over_a_crash(gputui):
    _, _, err = gputui("why", str(RECORDINGS / "healthy_vision.gpd"))
    assert err == ""
    _, _, err = gputui("why", str(RECORDINGS / "healthy_trainer.gpd"), "--job", "8375")
    assert "torch_host.py was killed by SIGKILL; `gputui report` says more" in err


async def test_a_long_line_of_source_gets_a_row_of_its_own():
    source = 'photo = Image.open(io.BytesIO(self.jpeg)).convert("RGB")'
    async with running(load(RECORDINGS / "lightning_one_worker.gpd").timeline, (80, 24)) as user:
        await user.press("W")
        await user.see(source)
