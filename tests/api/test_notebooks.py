"""`gputui.status`, reports as values, and a notebook run by a real kernel."""

import html
import json
import os
import re
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

import gputui
from gputui.model.annotations import Label
from tests.support.logged import training_timeline
from tests.support.shared import standin_variables
from tests.support.timelines import START, save

DEMO = Path(gputui.__file__).with_name("demo.gpd")
KERNELS = Path(__file__).parents[1] / "golden" / "v1-kernels.gpd"


def test_the_status_has_readings_jobs_and_free_gpus(monkeypatch):
    variables = standin_variables(2, hold="bf16-matmul", pids=[f"{os.getpid()}@0"], free=[1])
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    status = gputui.status()
    assert (status.free, status.problem) == ([1], None)
    assert (status.gpus[0].verdict, status.gpus[0].metrics["gpu_util_pct"]) == (
        "compute-bound",
        100,
    )
    assert [(os.getpid() in job.pids, job.gpus) for job in status.jobs] == [(True, [0])]
    assert "compute-bound" in str(status)
    assert status.to_dict()["host"]["metrics"] == status.metrics


@pytest.mark.parametrize("path", [DEMO, KERNELS])
def test_typed_values_agree_with_the_json(path):
    run = gputui.open(path)
    document = json.loads(json.dumps(run.report().to_dict()))
    assert run.jobs or run.kernels
    assert [(it.id, it.end_s) for it in run.jobs] == [
        (j["id"], j["end_s"]) for j in document["jobs"]
    ]
    assert [it.verdict for it in run.verdicts] == [
        v for g in document["gpus"] if (v := g["verdict"])
    ]
    assert [it.kind for it in run.causes] == [it["kind"] for it in document["causes"]]
    listed = document["trace"]["kernels"] if document["trace"] else []
    assert [(it.name, it.count) for it in run.kernels] == [(k["name"], k["count"]) for k in listed]


def test_a_report_of_a_label_and_outside_text_in_a_notebook(tmp_path, monkeypatch):
    timeline, name = training_timeline(), '"></iframe><script>alert(1)</script>'
    timeline.add(Label(name, START + 10, START + 20))
    timeline.add(Label("brief", START + 30.1, START + 30.6))
    save(timeline, tmp_path / "run.gpd")
    run = gputui.open(tmp_path / "run.gpd")
    assert (run.report(name).duration_s, run.report(name).throughput["steps"].total) == (10, 20)
    assert run.report("brief").throughput["tokens"].total == 1000
    with pytest.raises(gputui.GputuiError, match="label"):
        run.report("absent")
    (page,) = re.fullmatch(
        r'<iframe [^<>]*srcdoc="([^"<]*)"[^<>]*></iframe>', run._repr_html_()
    ).groups()
    assert html.unescape(page) == run.report().to_html()
    monkeypatch.setitem(sys.modules, "plotly.offline", None)
    assert re.fullmatch(r"<pre [^<>]*>[^<]*tokens[^<]*pip install plotly`</pre>", run._repr_html_())


def test_a_real_kernel_shows_what_it_has_just_recorded(tmp_path):
    first = """
import gputui
with gputui.record(interval=0.1) as run:
    print(run)
    for step in range(3):
        gputui.log(tokens=100)
run
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(first)])
    nbclient.execute(notebook, cwd=str(tmp_path), kernel_name="python3", startup_timeout=150)
    printed, shown = notebook.cells[0].outputs
    assert "can be read once its `with` block is left" in printed.text
    assert re.search(r"\ntokens +300 ", shown.data["text/plain"])
    assert shown.data["text/html"].startswith('<iframe sandbox="allow-scripts"')
    assert list(tmp_path.iterdir()) == []
