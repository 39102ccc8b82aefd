"""The machine's own Chromium, headless."""

from contextlib import closing, contextmanager

from tests.support.needs import program

_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@contextmanager
def chromium():
    """Playwright keeps an event loop running on this thread, which no other test may meet."""
    from playwright.sync_api import sync_playwright

    path = program("chromium", "chromium-browser")
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=path, args=_FLAGS)) as browser,
    ):
        yield browser
