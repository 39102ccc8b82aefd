"""The live dashboard, in headless Chromium."""

import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.prometheus import eventually
from tests.support.shared import standin_variables
from tests.web.running import TOKEN, serving

HOSTILE = '</td><img src=x onerror="window.ran=1"><b>&amp;'
LINE = "document.querySelector('.plot').data[0]"
POINTS = f"{LINE}.y.length"
PATIENCE_MS = 30_000


@contextmanager
def process_named(text):
    command = [sys.executable, "-c", "input()", text]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        try:
            yield process.pid
        finally:
            process.kill()


@pytest.fixture
def page():
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as browser:
        login = {"username": "me", "password": TOKEN}
        yield browser.new_page(color_scheme="dark", http_credentials=login)


def test_a_visit(page):
    """One test, since starting the browser and the server is most of its time."""
    faults, asked = [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda request: asked.append(request.url))
    with process_named(HOSTILE) as pid:
        env = standin_variables(2, hold="bf16-matmul", pids=[pid]) | {"GPUTUI_SERVE_TOKEN": TOKEN}
        with serving("-i", "200ms", env=env) as server:
            page.goto(server.url)
            shows_readings(page)
            keeps_outside_text_as_text(page)
            follows_until_zoomed(page)
            changes_gpu_and_theme(page)
            assert faults == []
            assert [url for url in asked if not url.startswith(server.url)] == []
    expect(page.locator("#notice")).to_contain_text("These readings are old")


def shows_readings(page):
    expect(page.locator("#verdict .name")).to_have_text("compute-bound")
    expect(page.locator("#tiles")).to_contain_text("of 700 W")
    titles = ["Load", "GPU memory", "Power", "Temperature", "Host CPU"]
    expect(page.locator(".legend b")).to_contain_text(titles)
    plotted = "[...document.querySelectorAll('.plot')].map(it => it.data.at(-1).y.at(-1))"
    load, _, power, *_ = page.evaluate(plotted)
    assert 90 <= load <= 100
    assert 600 <= power <= 750


def keeps_outside_text_as_text(page):
    expect(page.locator("#processes")).to_contain_text(HOSTILE)
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]


def follows_until_zoomed(page):
    points = page.evaluate(POINTS)
    eventually(lambda: page.evaluate(POINTS) > points)
    plot = page.locator(".plot").first
    plot.scroll_into_view_if_needed()
    x, y = (plot.bounding_box()[axis] for axis in "xy")
    page.mouse.move(x + 400, y + 100)
    page.mouse.down()
    page.mouse.move(x + 900, y + 100, steps=2)
    page.mouse.up()
    expect(page.locator("#pause")).to_have_text("Follow")
    points, clock = page.evaluate(POINTS), page.text_content("#facts")
    expect(page.locator("#facts")).not_to_have_text(clock)
    assert page.evaluate(POINTS) == points
    page.mouse.dblclick(x + 400, y + 100)
    expect(page.locator("#pause")).to_have_text("Pause")
    eventually(lambda: page.evaluate(POINTS) > points)


def changes_gpu_and_theme(page):
    page.click("[data-gpu='1']")
    expect(page.locator("#subject")).to_have_text("Timeline of GPU 1")
    colours = f"[getComputedStyle(document.body).color, {LINE}.line.color]"
    dark = page.evaluate(colours)
    page.click("#theme")
    assert not set(page.evaluate(colours)) & set(dark)
