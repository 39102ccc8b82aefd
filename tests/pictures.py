"""Makes the pictures in docs/pictures from the real program: `python -m tests.pictures`."""

import tempfile

from tests.support.picture import paint
from tests.support.shared import GPUTUI, REPOSITORY
from tests.support.terminal import Terminal

# The size, the keys, and what is on screen once they have been obeyed.
PICTURES = {
    "monitor": ((150, 38), "0:25\r", "only 0.8% of SMs"),
    "workbench": ((150, 38), "0Dh:32\r" + "." * 14, "Energy"),
}

if __name__ == "__main__":
    for name, (size, keys, sign) in PICTURES.items():
        with tempfile.TemporaryDirectory() as home:
            env = {"XDG_CONFIG_HOME": home, "XDG_STATE_HOME": home, "TZ": "UTC"}
            with Terminal([GPUTUI, "--demo"], size, env) as terminal:
                terminal.wait_for("DEMO")
                terminal.type(keys)
                terminal.wait_for(sign)
                terminal.read(2)
                paint(terminal.screen, REPOSITORY / f"docs/pictures/{name}.png")
