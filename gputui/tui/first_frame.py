"""Draws the screen once before Textual is imported, which takes as long as all else together."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from gputui.native import terminal
from gputui.tui.drawing.painter import Painter
from gputui.tui.drawing.palette import Palette, colour_system
from gputui.tui.panels.layout import draw_screen
from gputui.tui.panels.scene import Scene
from gputui.tui.themes import Theme
from gputui.tui.workbench import Workbench

ENTER_SCREEN = "\x1b[?1049h"
LEAVE_SCREEN = "\x1b[0m\x1b[?7h\x1b[?1049l\x1b[?25h"


@contextmanager
def first_frame(bench: Workbench, theme: Theme, *, ascii_only: bool) -> Iterator[Painter]:
    """Keys that are typed meanwhile wait, unseen. The screen stays entered, unless it fails."""
    palette, size = Palette(theme, colour_system()), shutil.get_terminal_size()
    draw_screen(scene := Scene(bench, *size, colourless=ascii_only or palette.colourless))
    painter = Painter(ascii_only=ascii_only)
    text = painter.paint(scene.canvas, palette)
    with terminal.raw():
        try:
            _write(f"{ENTER_SCREEN}\x1b[?25l\x1b[?7l{text}")
            yield painter
        except BaseException:
            _write(LEAVE_SCREEN)
            raise


def _write(text: str) -> None:
    sys.stderr.write(text)
    sys.stderr.flush()
