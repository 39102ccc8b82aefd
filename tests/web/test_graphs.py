"""The graphs of a run that logs much, by keyboard and on paper."""

import pytest
from playwright.sync_api import expect

from gputui.model.logged import stored_metric
from gputui.model.samples import Points
from gputui.reports.run import Run
from gputui.web.report_page import report_page
from tests.reports.runs import training
from tests.support.timelines import START
from tests.web import looks
from tests.web.looks import place_of, time_range, traces


def test_a_key_takes_the_keyboard_a_loss_outlives_its_spike_and_all_fits_a_sheet(
    open_page, tmp_path
):
    timeline, times = training(), [START + it for it in range(101)]
    for name in ("loss", *"abcdefg"):
        timeline.add(Points(stored_metric(name), "host", times, [4e7] + [2.3456] * 100))
    with open_page(report_page(Run("run", timeline))) as page:
        key = page.get_by_role("button", name="Tensor")
        key.press("Enter")
        assert traces(page, "Tensor")[0]["visible"] == "legendonly"
        assert key.get_attribute("aria-pressed") == "false"
        page.keyboard.press("Space")
        page.keyboard.press("Tab")
        page.keyboard.press("Space")
        assert [traces(page, it)[0]["visible"] for it in ("Tensor", "DRAM")] == [True, "legendonly"]

        looks.drag(page, 40, 90, "loss")
        page.wait_for_selector("#reset:enabled")
        axis = traces(page, "loss")[0]["yaxis"].replace("y", "yaxis")
        assert page.evaluate(f"figure.layout.{axis}.range[1]") == pytest.approx(2.5, abs=0.1)
        page.mouse.move(*place_of(page, 60, "loss"))
        expect(page.locator(".hovertext")).to_contain_text("loss 2.3456")
        page.mouse.down(click_count=2)  # The second of two clicks, however late the page sees it.
        page.mouse.up(click_count=2)
        assert time_range(page) == [0, 100]

        sheets = [[it[0] for it in one.words] for one in looks.printed(page, tmp_path, "Letter")]
    (sheet,) = (it for it in sheets if "Timeline" in it)
    assert ("loss" in sheet, sheet.count("10:00:30")) == (True, 2)
