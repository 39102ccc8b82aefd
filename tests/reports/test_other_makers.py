"""How reports treat AMD and Intel GPUs: modest verdicts, marked estimates, no diluted totals."""

import re

import pytest

from gputui.analysis.diagnosis import diagnose
from tests.reports.runs import labelled, saved
from tests.support.timelines import described, make_timeline, save


@pytest.mark.parametrize(
    ("load_pct", "controller", "watts", "video", "verdict"),
    [
        (1, 0, 10, 0, "idle"),
        (1, 0, 10, 40, "busy"),
        (11, 2, 41, 0, "busy"),  # A desktop, which NVIDIA's rules would call launch-bound.
        (99, 10, 155, 0, "busy"),
        (99, 85, 120, 0, "memory-bound"),
    ],
)
def test_verdicts_claim_little(load_pct, controller, watts, video, verdict):
    metrics = "gpu_util_pct", "mem_util_pct", "power_w", "dec_util_pct", "power_limit_w"
    levels = zip(metrics, (load_pct, controller, watts, video, 155), strict=True)
    timeline = described(make_timeline({m: [v] * 20 for m, v in levels}), {"vendor": "amd"})
    assert diagnose(timeline, *timeline.system.gpus, timeline.span).title == f"{verdict} (estimate)"


def test_the_evidence_has_only_what_was_measured():
    levels = {"gpu_util_pct": 40, "dec_util_pct": 12, "power_w": 30, "power_limit_w": 190}
    timeline = make_timeline({metric: [level] * 20 for metric, level in levels.items()})
    described(timeline, {"vendor": "intel", "estimates": {"gpu_util_pct": "a guess"}})
    found = diagnose(timeline, *timeline.system.gpus, timeline.span)
    assert found.evidence == "busy about 40%, video engines 12%, power 30/190 W"


@pytest.mark.parametrize("gpus", [1, 2])
def test_sums_and_means_of_estimates_are_marked(gputui, tmp_path, gpus):
    levels = {"gpu_util_pct": 70, "mem_used_mib": 300, "power_w": 180 / gpus}
    timeline = make_timeline({metric: [level] * 21 for metric, level in levels.items()}, gpus=gpus)
    fields = {"estimates": dict.fromkeys(levels, "a guess")}
    run = saved(labelled(described(timeline, *[fields] * gpus), ("all day", 0, 20)), tmp_path)
    figures = "~70%", "~300 MiB", "~1.00 Wh"
    for command in ("report", run), ("compare", run, run):
        row = re.search("^all day.*", gputui(*command).out, re.MULTILINE)[0]
        page = gputui(*command, "-o", "-").out
        tiles = re.search('class="tiles">.*?<section>', page)[0]
        assert [figure for figure in figures if figure not in row or figure not in tiles] == []
    assert "GPU 0: ~Util is a guess." in gputui("report", run, "-o", "-").out


def test_an_integrated_gpu_beside_a_card_is_in_no_total_or_condition(gputui, tmp_path):
    timeline = make_timeline({"gpu_util_pct": [[90] * 20, [10] * 20]}, gpus=2)
    path = save(
        described(timeline, {}, {"vendor": "intel", "integrated": True}), tmp_path / "a.gpd"
    )
    report = ("report", path, "--fail-if", "mean(gpu_util_pct) < 50")
    status, out, _ = gputui(*report)
    assert status == 0
    assert next(line for line in out.splitlines() if line.startswith("all")).split()[1] == "90%"
    assert gputui(*report, "--gpus", "1").status
