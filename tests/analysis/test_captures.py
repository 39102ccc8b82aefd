"""The verdicts on real runs from an H100."""

import json

import pytest

from gputui.analysis.diagnosis import current_diagnosis, diagnose
from gputui.analysis.findings import find_findings
from gputui.analysis.phases import find_phases
from gputui.importers.loading import load
from gputui.model.catalogue import BUILT_IN
from gputui.model.timeline import Span
from tests.analysis.expected_verdicts import DEVELOPMENT, HELD_OUT, NINE_PHASES
from tests.analysis.loads import RECORDINGS, first_gpu, recording, stripped
from tests.support.shared import CAPTURES
from tests.support.timelines import START, make_timeline

FROM_GPM = {m for m in BUILT_IN.gpu if "active" in m or "occupancy" in m or m == "dram_bw_pct"}
PCIE = {"pcie_rx_mib_s", "pcie_tx_mib_s"}
# Without SM activity, waiting for launches cannot be told from waiting for data.
CLOSE_ENOUGH = {"launch-bound": {"host-bound"}}


def read_phases(path):
    return {p["phase"]: Span(p["start"], p["end"]) for p in json.loads(path.read_text())}


def trace_timeline():
    lines = (CAPTURES / "h100/trace.jsonl").read_text().splitlines()
    rows = [row | row["gpm"] for row in map(json.loads, lines)]
    fields = {
        "gpu_util_pct": "util_gpu",
        "mem_util_pct": "util_memory",
        "sm_active_pct": "SM_UTIL",
        "tensor_active_pct": "ANY_TENSOR_UTIL",
        "fp32_active_pct": "FP32_UTIL",
        "dram_bw_pct": "DRAM_BW_UTIL",
        "pcie_rx_mib_s": "PCIE_RX_PER_SEC",
    }
    columns = {metric: [row[field] for row in rows] for metric, field in fields.items()}
    columns["power_w"] = [row["power_mw"] / 1000 for row in rows]
    columns["power_limit_w"] = [700] * len(rows)
    return make_timeline(columns, interval=0.25, times=[row["time"] - START for row in rows])


@pytest.fixture(params=["trace", "nine-100ms", "nine-1s"])
def nine_phases(request):
    if request.param == "trace":
        return trace_timeline(), read_phases(CAPTURES / "h100/phases.json")
    return recording(request.param), read_phases(RECORDINGS / "nine-phases.json")


def test_each_of_the_nine_phases_gets_its_verdict(nine_phases):
    timeline, spans = nine_phases
    found = {name: diagnose(timeline, first_gpu(timeline), span) for name, span in spans.items()}
    assert {name: one.verdict for name, one in found.items()} == NINE_PHASES
    assert not any(one.estimate for one in found.values())


def test_automatic_phases_match_the_real_ones(nine_phases):
    timeline, spans = nine_phases
    phases = find_phases(timeline, first_gpu(timeline), timeline.span)
    assert [phase.diagnosis.verdict for phase in phases] == list(NINE_PHASES.values())
    for phase, span in list(zip(phases, spans.values(), strict=True))[1:]:
        assert phase.span.start == pytest.approx(span.start, abs=1.5)


def test_the_live_verdict_follows_within_five_seconds_and_holds(nine_phases):
    timeline, spans = nine_phases
    for name, span in list(spans.items())[1:]:
        rows = timeline.rows(Span(span.start + 5, span.end))
        seen = {
            current_diagnosis(timeline, first_gpu(timeline), row).verdict
            for row in range(rows.start, rows.stop)
        }
        assert seen == {NINE_PHASES[name]}, name


@pytest.mark.parametrize(
    "removed",
    [FROM_GPM, FROM_GPM | PCIE, FROM_GPM | PCIE | {"power_limit_w"}, {"gpu_util_pct"}],
    ids=["no GPM", "nor PCIe", "nor a power limit", "as under MIG"],
)
def test_with_columns_removed_no_verdict_is_wrong(nine_phases, removed):
    timeline, spans = stripped(nine_phases[0], removed), nine_phases[1]
    for name, span in spans.items():
        found = diagnose(timeline, first_gpu(timeline), span)
        assert found.estimate
        # Kernels that use under half a percent of the SMs leave no trace but utilisation.
        unseen = "gpu_util_pct" in removed and name == "tiny-kernels"
        assert found.verdict in {NINE_PHASES[name], "idle" if unseen else "busy"}, name


@pytest.mark.parametrize("log", ["query-gpu.csv", "dmon.txt"])
def test_logs_of_nvidia_smi_get_estimates(log):
    timeline = load(CAPTURES / f"h100/{log}").timeline
    for name, span in read_phases(CAPTURES / "h100/phases.json").items():
        found = diagnose(timeline, first_gpu(timeline), span)
        assert found.estimate
        assert found.verdict in {NINE_PHASES[name], "busy"}, name


@pytest.mark.parametrize("rate", ["100ms", "1s", "no-gpm"])
@pytest.mark.parametrize(
    ("name", "expected"), [("development", DEVELOPMENT), ("held-out", HELD_OUT)]
)
def test_training_and_inference(name, expected, rate):
    timeline = recording(f"{name}-{rate}")
    assert {label.name for label in timeline.labels.values()} == set(expected)
    for label in timeline.labels.values():
        found = diagnose(timeline, first_gpu(timeline), timeline.label_span(label))
        allowed = set(expected[label.name])
        if rate == "no-gpm":
            allowed |= {"busy"}.union(*(CLOSE_ENOUGH.get(verdict, ()) for verdict in allowed))
            # Each reading of utilisation fell between this job's steps, which come a second apart.
            allowed |= {"idle"} if label.name == "resnet50-loader-0" else set()
        assert found.verdict in allowed, label.name
        assert found.estimate == (rate == "no-gpm")


@pytest.mark.parametrize("rate", ["100ms", "1s"])
def test_a_steady_workload_is_one_phase_and_a_checkpoint_is_its_own(rate):
    timeline = recording(f"development-{rate}")
    for label in timeline.labels.values():
        phases = find_phases(timeline, first_gpu(timeline), timeline.label_span(label))
        idle = [phase.diagnosis.verdict == "idle" for phase in phases]
        assert idle == ([False, True, False] if "checkpoint" in label.name else [False]), label.name


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("nine-1s", ["thermal", "memory-growth"]),
        ("development-100ms", ["power-capped", "memory-growth"]),
        ("before", []),
        ("after", []),
    ],
)
def test_findings(name, expected):
    timeline = recording(name)
    assert [f.kind for f in find_findings(timeline, first_gpu(timeline), timeline.span)] == expected


@pytest.mark.parametrize("rate", ["100ms", "1s", "no-gpm"])
def test_of_the_labels_only_the_leak_has_a_finding_about_memory(rate):
    timeline = recording(f"development-{rate}")
    found = [
        (label.name, finding.kind)
        for label in timeline.labels.values()
        for finding in find_findings(timeline, first_gpu(timeline), timeline.label_span(label))
        if "memory" in finding.kind
    ]
    assert found == [("resnet50-leak", "memory-growth")]
