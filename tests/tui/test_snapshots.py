"""What a terminal receives. A snapshot has its text, and under that a letter for each cell's style.

After a deliberate change, run this file with GPUTUI_SNAPSHOTS=update, and read the diff. With
GPUTUI_SNAPSHOTS=png, each is also painted in its test's temporary folder, which needs Pillow.
"""

import os
import string
from pathlib import Path

import pytest

from gputui.tui.documents.file import Demo
from tests.support.logged import write_training
from tests.support.starved_job import starved_timeline
from tests.support.timelines import wandering_timeline
from tests.support.traces import H100
from tests.tui.driving import ScriptedFeed, running
from tests.tui.views.test_fleet import write_cluster

LETTERS = "." + string.ascii_letters + string.digits + "".join(map(chr, range(0xC0, 0x180)))
FOLDER = Path(__file__).parent / "snapshots"
SCREENS = {
    "demo-80x24": (Demo, (80, 24), "0:75\r"),
    "demo-light-histograms": (Demo, (140, 40), "0Dgh:25\r....."),
    "demo-resources": (Demo, (100, 30), "0zzwk:35\rv"),
    "demo-labels": (Demo, (80, 24), "0L"),
    "eight-gpus-200x50": (lambda: ScriptedFeed(wandering_timeline(60, gpus=8), 60), (200, 50), ""),
    "sixteen-gpus-80x24": (
        lambda: ScriptedFeed(wandering_timeline(60, gpus=16), 60),
        (80, 24),
        " ",
    ),
    "kernels-80x24": (lambda: H100, (80, 24), ""),
    "kernels-up-close": (lambda: H100, (140, 40), "}}\r--"),
    "why-80x24": (starved_timeline, (80, 24), "W"),
    "why-200x50": (starved_timeline, (200, 50), ":40\rW"),
    "logged-80x24": (lambda: write_training(Path("run.gpd")), (80, 24), ""),
    "logged-140x40": (lambda: write_training(Path("run.gpd")), (140, 40), ":30\r"),
    "help": (Demo, (140, 44), "0?"),
    "hosts": (lambda: write_cluster(Path("cluster.gpd")), (130, 16), "\t"),
    "after-a-dialog": (Demo, (80, 24), "0?q"),
}


def style_of(cell):
    """A blank's ink is not seen, so it is not sent."""
    is_inked = cell.data.strip() or cell.reverse
    manners = (name for name in ("bold", "underscore", "reverse") if getattr(cell, name))
    return " ".join([f"on {cell.bg}", *([cell.fg, *manners] if is_inked else [])])


def snapshot_of(user):
    rows = [list(map(style_of, row)) for row in user.terminal.rows]
    styles = sorted({style for row in rows for style in row}, key=lambda it: (len(it.split()), it))
    letters = dict(zip(styles, LETTERS, strict=False))
    grid = ("".join(map(letters.get, row)) for row in rows)
    key = (f"{letter} {style}" for style, letter in letters.items())
    return [*map(str.rstrip, user.text.splitlines()), "", *grid, "", *key]


@pytest.mark.parametrize("name", SCREENS)
async def test_snapshots(name):
    source, size, typed = SCREENS[name]
    async with running(source(), size) as user:
        await user.type(typed)
        await user.see(lambda: "Working…" not in user.text)
        seen, path = snapshot_of(user), FOLDER / f"{name}.txt"
        if os.environ.get("GPUTUI_SNAPSHOTS") == "update":
            path.write_text("\n".join(seen) + "\n", "utf-8")
        if os.environ.get("GPUTUI_SNAPSHOTS") == "png":
            from tests.support.picture import paint

            paint(user.terminal.screen, f"{name}.png")
    assert seen == path.read_text("utf-8").splitlines()
