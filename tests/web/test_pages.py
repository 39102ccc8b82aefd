"""The pages, in headless Chromium with the network off."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from gputui.importers.loading import load
from gputui.model.annotations import Event
from gputui.model.processes import Page, Process, Snapshot, Usage
from gputui.reports.compare import Comparison
from gputui.reports.run import Run
from gputui.web.comparison_page import comparison_page
from gputui.web.report_page import report_page
from tests.reports.runs import AFTER, BEFORE, NINE_LOADS, labelled, training
from tests.support.browser import chromium
from tests.support.timelines import START, make_timeline
from tests.support.traces import counted

HOSTILE = '</script><img src=x onerror="window.ran=1"><!-- <b>&amp; [/x] ${1}'
RANGES = "[...document.querySelectorAll('.plot')].map((plot) => plot.layout.xaxis.range)"
TRACES = "document.querySelector('.plot').data"


@pytest.fixture(scope="module")
def open_page(tmp_path_factory):
    """Fails a test whose page logs an error, or asks for anything but itself."""

    @contextmanager
    def opened(content, **settings):
        (path := tmp_path_factory.mktemp("page") / "page.html").write_bytes(content)
        page, faults = browser.new_page(offline=True, **settings), []
        page.on("pageerror", lambda error: faults.append(error))  # Older Playwrights need it.
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda asked: asked.url == path.as_uri() or faults.append(asked.url))
        page.goto(path.as_uri())
        yield page
        page.close()
        assert faults == []

    with chromium() as browser:
        yield opened


def run_of(path):
    return Run(path.name, load(path).timeline)


def test_the_report_shows_its_verdict_and_zooms_all_graphs_together(open_page):
    with open_page(report_page(run_of(NINE_LOADS))) as page:
        assert page.inner_text(".verdict .name") == "compute-bound"
        assert page.locator(".plot .js-line").count() >= 10
        assert page.locator(".histogram").count() == 8
        assert page.locator(".strip .label").count() == 9
        whole = page.evaluate(RANGES)

        page.click(".strip .label >> text=memory-copy")
        assert np.allclose(page.evaluate(RANGES), [49.4, 60.2], atol=0.1)
        page.hover(".plot.tall")
        assert float(page.inner_text(".legend button:has-text('DRAM') output")) > 85
        page.click("#reset")
        assert page.evaluate(RANGES) == whole

        box = page.locator(".plot.tall").bounding_box()
        page.mouse.move(box["x"] + 300, box["y"] + 50)
        page.mouse.down()
        page.mouse.move(box["x"] + 500, box["y"] + 50, steps=3)
        page.mouse.up()
        page.wait_for_selector("#reset:enabled")
        first, *others = page.evaluate(RANGES)
        assert 10 < first[0] < first[1] < 60
        assert all(other == first for other in others)
        page.mouse.dblclick(box["x"] + 400, box["y"] + 80)
        page.wait_for_selector("#reset:disabled")

        page.click("tr:has-text('power-capped')")
        assert np.allclose(page.evaluate(RANGES), [29.5, 40.3], atol=0.5)
        page.click(".legend button:has-text('Tensor')")
        assert len(page.evaluate(TRACES)) == 3


def test_outside_text_stays_text_in_dark_and_light(open_page):
    timeline = labelled(training(), (HOSTILE, 5, 95))
    usage = Usage(Process(7, HOSTILE, f"python {HOSTILE}"), "GPU-0", 900, None)
    timeline.add(Page(START, lambda: [Snapshot(START, (usage,))]))
    timeline.add(Event(START + 9, HOSTILE, HOSTILE))
    timeline.add(replace(timeline.system, host_name=HOSTILE, details={HOSTILE: HOSTILE}))
    run = Run(HOSTILE, timeline)
    colours = f"[getComputedStyle(document.body).backgroundColor, {TRACES}[0].line.color]"
    for content in (report_page(run), comparison_page(Comparison(run, run))):
        with open_page(content, color_scheme="dark") as page:
            assert HOSTILE in page.locator(".strip .label").all_text_contents()
            assert HOSTILE in page.locator("td").all_text_contents()
            assert page.title().startswith(HOSTILE)
            assert page.evaluate("[window.ran, document.images.length]") == [None, 0]
            dark = page.evaluate(colours)
            page.click("#theme")
            light = page.evaluate(colours)
            assert (dark[0], light[0]) == ("rgb(15, 18, 24)", "rgb(244, 245, 247)")
            assert dark[1] != light[1]
    assert b"python &lt;/script&gt;" in report_page(run)


@pytest.mark.parametrize("timeline", [training, counted], ids=["with graphs", "without"])
def test_a_page_follows_the_systems_theme(open_page, timeline):
    with open_page(report_page(Run("run", timeline())), color_scheme="dark") as page:
        assert page.get_attribute("html", "data-theme") == "dark"
        page.emulate_media(color_scheme="light")
        expect(page.locator("html")).to_have_attribute("data-theme", "light", timeout=30_000)


def test_a_long_run_keeps_its_spikes_and_gaps_and_each_gpu_has_a_tab(open_page):
    load_pct = np.array([[10.0], [0]]).repeat(40_000, axis=1)
    load_pct[0, 1234] = 99
    times = np.arange(40_000) + 5000 * (np.arange(40_000) >= 30_000)
    run = Run("long", make_timeline({"gpu_util_pct": load_pct}, gpus=2, times=times))
    with open_page(report_page(run), viewport={"width": 390, "height": 800}) as page:
        band, mean = page.evaluate(TRACES)
        assert len(mean["y"]) <= 200
        assert 99 in band["y"]
        gap = [x for x, y in zip(mean["x"], mean["y"], strict=True) if y is None]
        assert [gap[0], gap[-1]] == pytest.approx([30_000, 35_000], abs=500)
        page.click(".strip [data-verdict] >> nth=1")
        assert np.diff(page.evaluate(TRACES)[1]["x"]).max() < np.diff(mean["x"]).min() / 3
        page.click("#reset")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.click(".tabs >> text=GPU 1")
        assert page.locator(".strip [data-verdict]").all_text_contents() == ["idle", "idle"]
        assert page.is_visible("text=Phases of GPU 1")
        assert not page.is_visible("text=Phases of GPU 0")


def test_the_comparison_overlays_both_runs_and_lines_them_up_at_a_label(open_page):
    with open_page(comparison_page(Comparison(run_of(BEFORE), run_of(AFTER)))) as page:
        assert page.locator(".verdict .name").all_text_contents() == ["host-bound", "balanced"]
        assert [trace["x"][0] for trace in page.evaluate(TRACES)] == [0, 0]
        page.select_option("select", "train")
        starts = [trace["x"][0] for trace in page.evaluate(TRACES)]
        assert starts == pytest.approx([-14.6, -13.4], abs=0.1)
        lefts = {label.bounding_box()["x"] for label in page.locator(".strip .label").all()}
        assert len(lefts) == 1
