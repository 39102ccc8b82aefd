"""Reports and comparisons, in headless Chromium with the network off."""

import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from playwright.sync_api import expect

from gputui.importers.loading import load
from gputui.model.annotations import Event
from gputui.model.logged import stored_metric
from gputui.model.processes import Page, Process, Snapshot, Usage
from gputui.model.samples import Points
from gputui.reports.compare import Comparison
from gputui.reports.run import Run
from gputui.units import format_clock
from gputui.web.comparison_page import comparison_page
from gputui.web.report_page import report_page
from tests.reports.runs import AFTER, BEFORE, NINE_LOADS, labelled, training
from tests.support.shared import CAPTURES
from tests.support.timelines import START, make_timeline
from tests.support.traces import counted
from tests.web import looks
from tests.web.looks import HOSTILE, PHONE, place_of, time_range, traces

LOG = CAPTURES / "h100/query-gpu.csv"
LOAD = "Utilisation"


def run_of(path):
    return Run(path.name, load(path).timeline)


def readout(page):
    return expect(page.locator(".hovertext"))


def test_the_report_zooms_and_sums_up_what_is_chosen(open_page):
    with open_page(report_page(run_of(NINE_LOADS))) as page:
        summary, whole = page.locator(".summary:visible"), time_range(page)
        assert page.inner_text(".verdict .name").startswith("compute-bound")
        assert page.locator(".histogram").count() == 8
        assert len(traces(page, "Labels")[0]["x"]) == 9

        page.mouse.click(*place_of(page, 55, "Labels"))
        expect(summary).to_contain_text("Label memory-copy")
        expect(summary).to_contain_text("memory-bound")
        expect(summary).to_contain_text("Move fewer bytes")
        assert summary.locator(".value").all_inner_texts()[:2] == ["10s", "100%"]
        assert time_range(page) == pytest.approx([49.4, 60.2], abs=0.1)
        page.click("#reset")
        assert (time_range(page), summary.count()) == (whole, 0)

        looks.drag(page, 20, 40, LOAD)
        page.wait_for_selector("#reset:enabled")
        assert time_range(page) == pytest.approx([20, 40], abs=0.2)
        page.mouse.dblclick(*place_of(page, 30, LOAD))
        page.wait_for_selector("#reset:disabled")

        page.click("tr:has-text('power-capped')")
        assert time_range(page) == pytest.approx([29.5, 40.3], abs=0.5)
        page.keyboard.press("Tab")
        assert page.evaluate("document.activeElement.textContent.includes('power-capped')") is False
        page.press("[data-view] tr:has-text('underfilled')", "Enter")
        expect(summary).to_contain_text("Give each kernel more work")

        key = page.locator(".traces:has-text('Tensor')")
        place_of(page, 0, LOAD)
        before = key.bounding_box()
        key.hover()
        assert key.bounding_box() == before
        key.click()
        page.wait_for_function("() => figure.data.some((it) => it.visible === 'legendonly')")
        assert [traces(page, it)[0]["visible"] for it in ("Tensor", "SM")] == ["legendonly", True]


def test_the_readout_is_of_the_nearest_sample_and_the_log_gets_no_invented_figure(open_page):
    with open_page(report_page(run_of(LOG)), timezone_id="Asia/Tokyo") as page:
        clock = format_clock(load(LOG).timeline.origin + 12.06)
        for time, text in ((11.7, "65%"), (12.8, "0%"), (12.4, "65%")):
            page.mouse.move(*place_of(page, time, LOAD), steps=2)
            readout(page).to_contain_text(f"Utilisation {text}")
        readout(page).to_contain_text(f"0:12.1 {clock}")
        power = page.inner_text(".histogram:has-text('Power')")
        assert power.endswith(f"peak {max(traces(page, 'Power')[0]['y']):.0f} W")
        expect(page.locator("main > .tiles .card:has-text('Throttled')")).to_contain_text(
            "not measured"
        )


def test_on_a_phone_a_swipe_scrolls_a_tap_reads_and_no_text_is_out_of_sight(open_page):
    with open_page(report_page(Run("run", training())), **PHONE) as page:
        page.touchscreen.tap(*place_of(page, 80, LOAD))
        readout(page).to_contain_text("Power 630 W")
        page.tap("[aria-label='Zoom in']")
        assert time_range(page) == pytest.approx([40, 90], abs=1)
        expect(page.locator("#figure")).to_contain_text("saved")  # A mark's text.
        page.touchscreen.tap(*place_of(page, 80, "Labels"))
        expect(page.locator(".summary:visible h3")).to_contain_text("Label epoch 1:00-1:40")
        assert looks.hidden_text(page) == []
        zoomed, start = time_range(page), place_of(page, 70, LOAD)
        top = page.evaluate("scrollY")
        looks.swipe(page, start, -90, 0)
        looks.swipe(page, start, 20, -150)
        page.wait_for_function(f"() => scrollY > {top + 100}")
        assert time_range(page) == zoomed
    with open_page(report_page(run_of(CAPTURES / "h100/torch-trace.json")), **PHONE) as page:
        assert page.locator(".kernels td").count() > 20
        assert looks.hidden_text(page) == []


def test_a_dark_page_in_a_wide_window_prints_light_whole_and_true(open_page, tmp_path):
    load_pct = np.where(np.isin(np.arange(181), (119, 120, 121)), 0, 100)
    run = Run("dip", make_timeline({"gpu_util_pct": load_pct, "power_w": [300] * 181}))
    with open_page(report_page(run), color_scheme="dark") as page:
        sheets = looks.printed(page, tmp_path)
        assert page.evaluate(
            "[figure.layout.width === figure.clientWidth, document.querySelector('[open]')]"
        ) == [True, None]
        assert page.get_attribute("html", "data-theme") == "dark"
        headings = {it.split()[-1] for it in page.locator("h2, summary").all_inner_texts()}
    assert min(sheet.pixels.mean() for sheet in sheets) > 230
    assert {"Median", "multiprocessor,"} <= {word for it in sheets for word, _, _ in it.words}
    assert not headings & {max(it.words, key=lambda word: word[2])[0] for it in sheets}
    (sheet,) = (it for it in sheets if any(word == "2:00" for word, _, _ in it.words))
    at = {word: (x, y) for word, x, y in reversed(sheet.words)}
    red, green, blue = sheet.pixels.astype(int).transpose(2, 0, 1)
    is_line = (green - red > 40) & (green - blue > 25)
    rows, columns = np.nonzero(is_line[int(at["Load"][1]) + 8 : int(at["Power"][1])])
    assert columns[rows == rows.max()].mean() == pytest.approx(at["2:00"][0], abs=2)
    assert columns.max() == pytest.approx(2 * at["2:00"][0] - at["1:00"][0], abs=2)


def test_outside_text_stays_text_and_all_text_can_be_read_in_dark_and_light(open_page):
    timeline = labelled(training(), (HOSTILE, 5, 95))
    usage = Usage(Process(7, HOSTILE, f"python {HOSTILE}"), "GPU-0", 900, None)
    timeline.add(Page(START, lambda: [Snapshot(START, (usage,))]))
    timeline.add(Event(START + 9, HOSTILE, HOSTILE))
    timeline.add(replace(timeline.system, host_name=HOSTILE, details={HOSTILE: HOSTILE}))
    timeline.add(Points(stored_metric(HOSTILE), "host", [START + 5, START + 9], [-1e-7, 3e-7]))
    run = Run(HOSTILE, timeline)
    colours = "[getComputedStyle(document.body).backgroundColor, figure.layout.font.color]"
    for content in (report_page(run), comparison_page(Comparison(run, run))):
        with open_page(content, color_scheme="dark") as page:
            assert HOSTILE in page.locator(".bartext").all_text_contents()
            assert HOSTILE in page.locator(".textpoint").all_text_contents()
            assert HOSTILE in page.locator("td").all_text_contents()
            assert HOSTILE[:60] in " ".join(page.locator(".annotation-text").all_text_contents())
            assert page.title().startswith(HOSTILE)
            page.mouse.move(*place_of(page, 9, "Events"))
            readout(page).to_contain_text("</script></td><img src=x")
            assert page.evaluate("[window.ran, document.images.length]") == [None, 0]
            dark, faint = page.evaluate(colours), looks.faint_text(page)
            page.click("#theme")
            light = page.evaluate(colours)
            assert (dark[0], light[0]) == ("rgb(15, 18, 24)", "rgb(244, 245, 247)")
            assert dark[1] != light[1]
            assert faint + looks.faint_text(page) == []


@pytest.fixture
def served(tmp_path):
    """The address of `tmp_path`. What a browser remembers for a file is left undefined."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_a_page_follows_the_systems_theme_until_its_own_is_chosen(visit, served, tmp_path):
    (tmp_path / "index.html").write_bytes(report_page(Run("run", counted())))
    with visit(served, color_scheme="dark") as page:
        theme = expect(page.locator("html"))
        theme.to_have_attribute("data-theme", "dark")
        page.emulate_media(color_scheme="light")
        theme.to_have_attribute("data-theme", "light")
        page.click("#theme")
        theme.to_have_attribute("data-theme", "dark")
        page.reload()
        theme.to_have_attribute("data-theme", "dark")


def test_a_long_run_keeps_its_spikes_gaps_and_lone_samples_and_each_gpu_has_a_tab(
    visit, served, tmp_path
):
    load_pct = np.array([[10.0], [0]]).repeat(40_000, axis=1)
    load_pct[0, [1234, 30_000]] = 99, 42
    times = np.arange(40_000) + 2500 * np.searchsorted([30_000, 30_001], np.arange(40_000), "right")
    run = Run("long", make_timeline({"gpu_util_pct": load_pct}, gpus=2, times=times))
    (tmp_path / "index.html").write_bytes(report_page(run))
    with visit(served, **PHONE) as page:
        (mean,) = traces(page, LOAD)
        assert len(mean["y"]) <= 200
        gap = [x for x, y in zip(mean["x"], mean["y"], strict=True) if y is None]
        assert [gap[0], gap[-1]] == pytest.approx([30_000, 35_000], abs=500)
        dot = page.locator(".scatterlayer .point").bounding_box()
        assert dot["x"] + dot["width"] / 2 == pytest.approx(place_of(page, 32_500, LOAD)[0], abs=2)
        for time, text in ((1270, "(10 to 99)"), (31_200, "not measured"), (32_500, "42%")):
            page.mouse.move(*place_of(page, time, LOAD))
            readout(page).to_contain_text(text)
        page.tap("[aria-label='Zoom in']")
        zoomed = time_range(page)
        assert np.diff(traces(page, LOAD)[0]["x"]).max() < np.diff(mean["x"]).max() / 1.5
        page.tap(".tabs >> text=GPU 1")
        assert time_range(page) == zoomed
        page.reload()
        assert {it["text"] for it in traces(page, "Phases")[0]["customdata"]} == {"idle"}
        assert page.is_visible("text=Phases of GPU 1")
        assert not page.is_visible("text=Phases of GPU 0")


def test_the_comparison_overlays_both_runs_and_lines_them_up_at_a_label(open_page):
    with open_page(comparison_page(Comparison(run_of(BEFORE), run_of(AFTER)))) as page:
        names = [it.split()[0] for it in page.locator(".verdict .name:visible").all_inner_texts()]
        assert names == ["host-bound", "balanced"]
        assert [traces(page, side)[0]["x"][0] for side in "AB"] == [0, 0]
        page.select_option("select", "train")
        starts = [traces(page, side)[0]["x"][0] for side in "AB"]
        assert starts == pytest.approx([-13.4, -14.6], abs=0.1)
        assert [it["base"] for it in traces(page, "Labels")] == [[0], [0]]
        page.mouse.move(*place_of(page, 5, "A"))
        for side in "AB":
            readout(page).to_contain_text(f"Power, {side}")
