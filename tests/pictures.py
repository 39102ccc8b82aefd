"""Makes the pictures in docs/pictures from the real program: `python -m tests.pictures [NAME]`."""

import sys
import tempfile

from tests.reports.runs import BEFORE
from tests.support.picture import paint
from tests.support.shared import GPUTUI, REPOSITORY
from tests.support.terminal import Terminal
from tests.support.traces import H100

DEMO = [GPUTUI, "--demo"]
BUSY = REPOSITORY / "tests/standin/busy_machine.py"
SLOW = REPOSITORY / "tests/hardware/why/recordings/no_workers.gpd"
FILLS_S = 56
"""A live screen needs so long to fill its graphs."""
# The command, the size, the keys, and what is on screen once they have been obeyed.
PICTURES = {
    "why": ([GPUTUI, SLOW], (116, 30), "W", "Where the time goes"),
    "monitor": (DEMO, (140, 36), "0:60\r", "2 loader workers"),
    "eight-gpus": ([BUSY, "--", GPUTUI], (140, 36), "", "Load over"),
    "jobs": (DEMO, (140, 30), "0P", "mean loads"),
    "job-page": (DEMO, (130, 36), "0:90\rP\x1b[B\r", "Folder"),
    "workbench": (DEMO, (150, 38), "0Dh:35\r" + "." * 30, "Energy"),
    "kernels": ([GPUTUI, H100], (150, 38), ":0.75\r" + "+" * 8 + "}}", r"kernels in \d\.\d+ ms"),
    "report": ([GPUTUI, "report", BEFORE, "--label", "train"], (110, 38), "", "RAM"),
}

if __name__ == "__main__":
    for name, (command, size, keys, sign) in PICTURES.items():
        if sys.argv[1:] and name not in sys.argv[1:]:
            continue
        with tempfile.TemporaryDirectory() as home:
            env = dict.fromkeys(("XDG_CONFIG_HOME", "XDG_STATE_HOME", "GPUTUI_RUNTIME_DIR"), home)
            with Terminal(command, size, env | {"TZ": "UTC"}) as terminal:
                if keys:
                    terminal.wait_for("quit")
                    terminal.type(keys)
                terminal.wait_for(sign)
                terminal.read(FILLS_S if BUSY in command else 2)
                paint(terminal.screen, REPOSITORY / f"docs/pictures/{name}.png")
