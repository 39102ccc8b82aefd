"""Health on `/metrics`, and the example rules for it."""

import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from gputui.web.exposition import exposition
from tests.analysis.test_health import machine
from tests.support.prometheus import promtool
from tests.support.shared import REPOSITORY


def series(page):
    families = text_string_to_metric_families(page.decode())
    return [sample for family in families for sample in family.samples]


def test_status_problems_and_counters_are_exported():
    page = exposition(machine(2, remap_pending=1, pcie_replays=7, nvlink_errors=None))
    last = [it for it in series(page) if it.labels.get("gpu") == "1"]
    values = {it.name: it.value for it in last}
    assert [it.labels["status"] for it in last if it.name == "gputui_gpu_health" and it.value] == [
        "critical"
    ]
    (problem,) = (it.labels for it in last if it.name == "gputui_gpu_health_problem")
    assert [problem[it] for it in ("kind", "severity", "action")] == [
        "remap",
        "critical",
        "reset the GPU",
    ]
    assert (values["gputui_gpu_pcie_replays_total"], values["gputui_gpu_remap_pending"]) == (7, 1)
    assert "gputui_gpu_nvlink_errors_total" not in values
    assert promtool("check", "metrics", given=page) == (0, "")


def test_readings_that_have_stopped_are_not_healthy():
    assert b"gputui_gpu_health" not in exposition(machine(), stalled=True)


def test_the_example_rules_fire_on_series_that_we_export():
    status, said = promtool("test", "rules", Path(__file__).with_name("health-rules-test.yml"))
    assert status == 0, said
    used = re.findall(r"gputui_\w+", (REPOSITORY / "docs/health-rules.yml").read_text())
    assert set() < set(used) <= {it.name for it in series(exposition(machine(remap_pending=1)))}
