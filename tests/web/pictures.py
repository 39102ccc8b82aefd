"""Makes the dashboard's picture in docs/pictures: `python -m tests.web.pictures`."""

from tests.support.browser import chromium
from tests.support.shared import REPOSITORY
from tests.web.test_dashboard import Machine, on_loopback

if __name__ == "__main__":
    with on_loopback(Machine()) as url, chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 960}, color_scheme="dark")
        page.goto(url, timeout=0)
        page.wait_for_selector(".nsewdrag")
        page.screenshot(path=REPOSITORY / "docs/pictures/dashboard.png")
