from contextlib import contextmanager

import pytest

from gputui.web.access import TOKEN_VARIABLE
from tests.support.browser import chromium

PATIENCE_MS = 120_000


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)


@pytest.fixture(scope="package")
def visit():
    """Opens a URL in the one browser. Fails a test whose page has an error, or asks elsewhere."""
    from playwright.sync_api import expect

    @contextmanager
    def visited(url, **settings):
        page, faults = browser.new_page(**settings), []
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: faults.append(error))  # Older Playwrights need it.
        page.on("console", lambda said: is_fault(said) and faults.append(said.text))
        page.on("request", lambda asked: asked.url.startswith(url) or faults.append(asked.url))
        try:
            page.goto(url)
            yield page
        finally:
            page.close()
        assert faults == []

    def is_fault(said):
        return said.type == "error" and not said.text.startswith("Failed to load resource")

    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as browser:
        yield visited


@pytest.fixture
def open_page(visit, tmp_path):
    """The same for a page's bytes, with the network off."""

    def opened(content, **settings):
        (path := tmp_path / "page.html").write_bytes(content)
        return visit(path.as_uri(), offline=True, **settings)

    return opened
