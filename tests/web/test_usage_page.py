"""The usage page, in a browser."""

import pytest

from gputui.model.recording import Recording
from gputui.reports.usage import Usage
from gputui.reports.usage.reading import book_of_recording
from gputui.web.usage_page import usage_page
from tests.support.lab import Stay, shared_day
from tests.web.looks import HOSTILE, PHONE, faint_text

PLACES = """(all) => all.map((it) => {
  const [own, track] = [it, it.closest(".track")].map((one) => one.getBoundingClientRect());
  return [own.left, own.right].map((x) => Math.round((24 * (x - track.left)) / track.width));
})"""


def page_of(timeline):
    return usage_page(Usage("day", book_of_recording(Recording.of(timeline))), "user")


@pytest.mark.parametrize("settings", [PHONE, {"color_scheme": "dark"}])
def test_bars_lie_at_their_hours(open_page, settings):
    content = page_of(shared_day())
    assert b"/private/set" not in content
    with open_page(content, **settings) as page:
        places = {
            it: page.eval_on_selector_all(f".track {it}", PLACES) for it in ("div", ".idle", ".gap")
        }
        assert places == {
            "div": [[0, 9], [10, 19], [0, 9], [0, 20], [21, 24]],
            ".idle": [[0, 9], [2, 20], [21, 24]],
            ".gap": [[20, 21]] * 3,
        }
        assert page.locator(".waste code").nth(1).inner_text() == "--gres=gpu:1"
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert faint_text(page) == []


def test_names_stay_text(open_page):
    stay = Stay(HOSTILE, (0,), 0, 36000, 1, load=0, name=HOSTILE)
    with open_page(page_of(shared_day([stay]))) as page:
        assert page.locator(".users span").first.text_content() == HOSTILE
        assert page.locator("img").count() == 0
