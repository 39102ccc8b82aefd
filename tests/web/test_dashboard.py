"""The live dashboard, in headless Chromium."""

import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

from gputui.model.recording import Recording
from gputui.model.samples import STATE
from gputui.model.system import State
from gputui.units import format_clock
from gputui.web.access import Access
from gputui.web.routes import create_app
from gputui.web.served import Served
from tests.reports.runs import labelled
from tests.support.jobs import busy_timeline
from tests.support.shared import standin_variables
from tests.support.timelines import START, make_timeline
from tests.web import looks
from tests.web.looks import HOSTILE, PHONE, place_of, time_range, traces
from tests.web.running import TOKEN, serving

LOAD = "Utilisation"


class Machine(Served):
    """A busy machine, which takes a sample when the test says so."""

    stalled = False

    def __init__(self):
        recording = Recording.of(labelled(busy_timeline(), ("epoch 7", 200, 260)), "trainer")
        recording.growing = True
        super().__init__(recording)
        self.turn = threading.Lock()

    def answer(self, question, work_out):
        with self.turn:
            return work_out()

    def sample(self, page, **readings):
        """Returns once the page shows it."""
        columns = {metric: [value] for metric, value in readings.items()}
        moment = self.timeline.span.end + 1
        with self.turn:
            self.timeline.add(make_timeline(columns, gpus=8, times=[moment - START]).blocks[0])
        expect(page.locator("#facts")).to_contain_text(format_clock(moment))


@contextmanager
def on_loopback(served, token=None):
    app = create_app(served, Access("127.0.0.1", "127.0.0.1", token))
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.02]).start()
    try:
        yield f"http://127.0.0.1:{server.port}/"
    finally:
        server.shutdown()


@contextmanager
def process_named(text):
    command = [sys.executable, "-c", "input()", text]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        try:
            yield process.pid
        finally:
            process.kill()


def test_a_visit_to_a_real_server(visit):
    login = {"username": "me", "password": TOKEN}
    with process_named(HOSTILE) as pid:
        env = standin_variables(2, hold="bf16-matmul", pids=[pid]) | {"GPUTUI_SERVE_TOKEN": TOKEN}
        with serving(env=env) as server, visit(server.url, http_credentials=login) as page:
            expect(page.locator("#verdict .name")).to_contain_text("compute-bound")
            expect(page.locator("#tiles")).to_contain_text("of 700 W")
            expect(page.locator("#jobs")).to_contain_text(HOSTILE)
            assert page.evaluate("[window.ran, document.images.length]") == [None, 0]
            assert 600 <= traces(page, "Power")[0]["y"][-1] <= 750
            place_of(page, 0, "CPU")
            server.process.terminate()
            expect(page.locator("#notice")).to_contain_text("These readings are old")
            expect(page.locator("#notice")).to_be_in_viewport()


def test_a_refresh_keeps_focus_selection_and_zoom_and_a_reload_the_gpu_and_theme(visit):
    with on_loopback(machine := Machine()) as url, visit(url, timezone_id="Asia/Tokyo") as page:
        expect(page.locator("#gpus h2")).to_have_text("GPUs2 free1 held idle1 faulty")
        for text in ("GPU 5: XID 79", "user2 ipykernel"):
            expect(page.locator(f"text={text}").first).to_be_in_viewport()
        assert looks.faint_text(page) == []

        page.click("#events tr:has-text('XID 79')")
        expect(page.locator("#subject")).to_contain_text("GPU 5")
        expect(page.locator("#figure")).to_contain_text("XID 79")
        assert format_clock(START + 150) in page.locator(".xtick").all_text_contents()
        expect(page.locator("#faults")).to_be_in_viewport()
        page.mouse.dblclick(*place_of(page, START + 150, LOAD))
        expect(page.locator("#pause")).to_have_text("Pause")
        page.wait_for_function(f"() => figure.layout.xaxis.range[0] === {START}")

        looks.drag(page, START + 100, START + 200, LOAD)
        expect(page.locator("#pause")).to_have_text("Follow")
        zoomed = time_range(page)
        assert zoomed == pytest.approx([START + 100, START + 200], abs=1)
        page.click("tr[data-gpu='2'] .badge")
        expect(page.locator("#verdict .name")).to_contain_text("host-bound")
        page.keyboard.press("Tab")
        page.keyboard.press("Tab")
        machine.sample(page, gpu_util_pct=77)
        assert page.evaluate("document.activeElement.dataset.gpu") == "3"
        assert time_range(page) == zoomed
        assert max(traces(page, LOAD)[0]["y"]) < 50

        page.dblclick("tr[data-gpu='0'] b")
        machine.sample(page, **{STATE: State.LOST.value})
        expect(page.locator("tr[data-gpu='0'] .badge")).to_have_text("lost")
        assert page.evaluate("getSelection().toString()").strip() == "user1"

        page.press("tr[data-gpu='6']", "Enter")
        expect(page.locator("#subject")).to_contain_text("GPU 6")
        page.click("#theme")
        assert looks.faint_text(page) == []
        page.reload()
        expect(page.locator("#subject")).to_contain_text("GPU 6")
        assert page.get_attribute("html", "data-theme") == "dark"


def test_on_a_phone_a_refresh_does_not_cut_a_swipe_short(visit):
    with on_loopback(machine := Machine()) as url, visit(url, **PHONE) as page:
        page.wait_for_selector(".nsewdrag")
        assert looks.hidden_text(page) == []
        page.touchscreen.tap(*place_of(page, START + 105, LOAD))
        expect(page.locator(".hovertext")).to_contain_text(format_clock(START + 100)[:7])
        assert page.locator(".hovertext [style*=bold]", has_text=LOAD).count() == 0
        page.evaluate("scrollTo(0, 0)")
        looks.swipe(page, (150, 700), 0, -500, lambda: machine.sample(page, gpu_util_pct=77))
        page.wait_for_function("() => scrollY > 450")
        expect(page.locator("#pause")).to_have_text("Pause")


def test_a_failed_login_ends_on_a_page_that_says_what_to_do(visit):
    wrong = {"username": "me", "password": "guess"}
    with on_loopback(Machine(), TOKEN) as url, visit(url, http_credentials=wrong) as page:
        expect(page.locator(".card")).to_contain_text("with the server's token as the password")
