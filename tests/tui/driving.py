"""Runs the screen on an emulated terminal, and presses its keys through Textual's pilot."""

import asyncio
import time
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import pyte
from textual import events
from textual.drivers.headless_driver import HeadlessDriver

from gputui.control.protocol import Options
from gputui.gpd.framing import Scanner
from gputui.importers.hints import NO_HINTS
from gputui.importers.loading import load
from gputui.live.feed import Feed
from gputui.model.recording import Recording
from gputui.model.timeline import Span, Timeline
from gputui.sampling.client import Update
from gputui.tui.app import GputuiApp
from gputui.tui.bare_terminal import BareTerminal
from gputui.tui.documents.file import File
from gputui.tui.drawing.modes import Modes
from gputui.tui.drawing.painter import Painter
from gputui.tui.launch import Choices, build_session, prepare
from gputui.tui.settings import Settings
from gputui.tui.state import ScreenState
from gputui.tui.textual_internals import shared_driver
from gputui.tui.views import ACTION_GROUPS, MainScreen, create_views
from tests.support.timelines import exported

ACTIONS = {action.id: action for group in ACTION_GROUPS.values() for action in group}


class ScriptedFeed(Feed):
    """Plays the sampler: it sends the rows of a timeline when told to, and notes its orders."""

    def __init__(self, timeline, rows):
        self._source, self._sent, self._updates = timeline, 0, []
        self.orders, self.wake = [], lambda: None
        self.sampler = SimpleNamespace(
            options=Options(),
            put_label=self.orders.append,
            record=self.orders.append,
            take_stacks=lambda *order: self.orders.append(order),
            stop_recording=lambda: self.orders.append("stop"),
        )
        self.send_rows(rows)

    def send_rows(self, count):
        times = self._source.times[self._sent : self._sent + count]
        self._sent += count
        if count:
            data = exported(self._source, "gpd", [Span(times[0], times[-1])])
            self.send(Update(frames=list(Scanner().feed(data))))

    def send(self, update):
        self._updates.append((time.monotonic(), update))
        self.wake()

    def wait(self, timeout):
        time.sleep(0.005)

    def take(self):
        taken, self._updates = self._updates, []
        return taken


def as_source(source, read_only=False):
    if isinstance(source, Timeline):
        return File(Recording.of(source, "run.csv"))
    return File(load(source), read_only=read_only) if isinstance(source, Path) else source


def make_session(source, **choices):
    settings = Settings(ACTION_GROUPS)
    source = as_source(source, choices.get("read_only", False))
    chosen = Choices(Options(), NO_HINTS, **choices)
    painter = Painter(ascii_only=chosen.ascii_only)
    session = build_session(*prepare(source, settings, chosen), painter, settings, chosen)
    session.settings = settings
    return session


def make_screen(timeline):
    return MainScreen(ScreenState(as_source(timeline), Settings(ACTION_GROUPS)), create_views())


def draw(main, width=80, height=24):
    return main.draw(width, height, colourless=False)


def screen_text(main, width=120, height=36):
    return "\n".join(draw(main, width, height).canvas.lines())


class Emulator:
    """Takes what a terminal would be sent."""

    def __init__(self, size):
        self._screen, self.unread = pyte.Screen(*size), ["\x1b[?7l"]
        self._stream = pyte.Stream(self._screen)

    @property
    def screen(self):
        self._stream.feed("".join(self.unread))
        self.unread.clear()
        return self._screen

    @property
    def rows(self):
        screen = self.screen
        return [[screen.buffer[y][x] for x in range(screen.columns)] for y in range(screen.lines)]

    def driver(emulator):
        class Emulated(HeadlessDriver):
            def write(self, data):
                emulator.unread.append(data)

        return Emulated


class User:
    def __init__(self, pilot, terminal):
        self.terminal = terminal
        self.pilot, self.app, self.session = pilot, pilot.app, pilot.app.session
        self.state = self.session.state

    @property
    def frame(self):
        return self.session.frame

    @property
    def text(self):
        """All that is on screen, dialogs too."""
        return "\n".join("".join(cell.data for cell in row) for row in self.terminal.rows)

    @property
    def panels(self):
        return self.session.main.views["gpus"].panels

    def target(self, kind, id_=None):
        return next(it for it in self.frame.targets if it.kind == kind and id_ in (None, it.id))

    async def settle(self):
        await self.pilot.pause(0)
        await self.app.keyboard.waiting.join()
        await self.app.keyboard.settle()
        await self.pilot.pause(0)

    async def press(self, *keys):
        for key in keys:
            await self.pilot.press(key)
            await self.settle()

    async def type(self, text):
        """All at once, as over a slow link."""
        for char in text:
            name = {" ": "space", "\r": "enter", "\t": "tab"}.get(char, char)
            self.app.post_message(events.Key(name, char))
        await self.settle()

    async def resize(self, width, height):
        self.terminal.screen.resize(height, width)
        await self.pilot.resize_terminal(width, height)
        await self.settle()

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self.settle()

    async def click(self, x, y, **options):
        await self.pilot.click(offset=(x, y), **options)
        await self.settle()

    async def mouse(self, kind, x, y, button=0, **modifiers):
        keys = {"shift": False, "meta": False, "ctrl": False, **modifiers}
        self.app.post_message(kind(None, x, y, 0, 0, button, **keys))
        await self.settle()

    async def drag(self, x, to, y):
        await self.mouse(events.MouseDown, x, y, 1)
        await self.mouse(events.MouseMove, to, y, 1)
        await self.mouse(events.MouseUp, to, y, 1)

    async def see(self, wanted):
        """Text on screen, or a condition."""
        deadline = time.monotonic() + 30
        while not (wanted() if callable(wanted) else wanted in self.text):
            assert time.monotonic() < deadline, f"waited in vain for {wanted}:\n{self.text}"
            await asyncio.sleep(0.02)
        await self.settle()


@asynccontextmanager
async def running(source, size=(120, 36), **choices):
    session, terminal = make_session(source, **choices), Emulator(size)
    session.start(bare := BareTerminal(session, Modes()))
    bare.write = terminal.unread.append
    app = GputuiApp(session, bare)
    app.driver_class = shared_driver(app, terminal.driver())
    try:
        async with app.run_test(size=size, headless=False, notifications=True) as pilot:
            watching = asyncio.create_task(_cancel_at_a_crash(app, asyncio.current_task()))
            try:
                await (user := User(pilot, terminal)).see(lambda: session.frontend is app)
                yield user
            finally:
                watching.cancel()
                session.exit()
    finally:
        if session.error:
            raise session.error


async def _cancel_at_a_crash(app, test):
    """Whatever the test waits for will never come. The crash is then raised."""
    while True:  # Textual swallows a cancellation here and there.
        await asyncio.sleep(0.1)
        if app.return_code or app.session.error:
            test.cancel()
