"""Runs an installed gputui from another folder: what it needs must all be in the wheel.

python -m tests.try_installed PATH_OF_GPUTUI
"""

import os
import subprocess
import sys
import tempfile

from tests.support.shared import standin_variables
from tests.support.terminal import Terminal


def try_basics(gputui):
    with tempfile.TemporaryDirectory() as folder:
        env = dict.fromkeys(("XDG_CONFIG_HOME", "XDG_STATE_HOME", "GPUTUI_RUNTIME_DIR"), folder)
        with Terminal([gputui, "--demo", "--theme", "colour-blind"], env=env, cwd=folder) as screen:
            screen.wait_for("(?s)DEMO.*H200")
            screen.type("Sdemo\r")
            screen.wait_for("Saved")
            screen.type("q")
            assert screen.wait_for_exit() == 0
        variables = os.environ | env | standin_variables(hold="bf16-matmul")
        for arguments, expected in (
            ("status", "compute-bound"),
            ("record -d 1s -o run.gpd", ""),
            ("export run.gpd", "gpu_util_pct"),
            ("report demo.gpd", "fine-tuning"),
        ):
            command = [gputui, *arguments.split()]
            assert expected in subprocess.check_output(
                command, cwd=folder, env=variables, text=True
            )


if __name__ == "__main__":
    try_basics(sys.argv[1])
    print("the installed wheel works")
