"""Makes the pictures in docs/pictures from the real program: `python -m tests.pictures [NAME]`."""

import sys
import tempfile

from tests.reports.runs import BEFORE
from tests.support.picture import paint
from tests.support.shared import GPUTUI, REPOSITORY
from tests.support.terminal import Terminal
from tests.support.traces import H100

# The arguments, the size, the keys, and what is on screen once they have been obeyed.
PICTURES = {
    "monitor": (["--demo"], (150, 38), "0:25\r", "only 0.8% of SMs"),
    "workbench": (["--demo"], (150, 38), "0Dh:32\r" + "." * 14, "Energy"),
    "kernels": ([H100], (150, 38), ":0.75\r" + "+" * 8 + "}}", "ms in view"),
    "report": (["report", BEFORE, "--label", "train"], (110, 31), "", "RAM"),
}

if __name__ == "__main__":
    for name, (arguments, size, keys, sign) in PICTURES.items():
        if sys.argv[1:] and name not in sys.argv[1:]:
            continue
        with tempfile.TemporaryDirectory() as home:
            env = {"XDG_CONFIG_HOME": home, "XDG_STATE_HOME": home, "TZ": "UTC"}
            with Terminal([GPUTUI, *arguments], size, env) as terminal:
                if keys:
                    terminal.wait_for("quit")
                    terminal.type(keys)
                terminal.wait_for(sign)
                terminal.read(2)
                paint(terminal.screen, REPOSITORY / f"docs/pictures/{name}.png")
