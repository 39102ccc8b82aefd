"""Installs gputui from the wheel, the sdist and a git URL, and runs the main jobs from each.

    python -m tests.try_every_install PYTHON...

It takes the last commit, not the working tree, and needs a package index, the folder `shared`, a C
compiler, and PoCL with OpenCL's headers. It takes minutes for each Python, so CI leaves it out.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests import try_installed
from tests.support.shared import REPOSITORY, standin_variables
from tests.support.terminal import Terminal

_JOB = """
import sys, time, gputui
with gputui.label("train"):
    time.sleep(1)
sys.exit(7)
"""


def run(*command, **options):
    subprocess.run(command, check=True, **options)


def environment(python, folder, requirement):
    run(python, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "-q", "--no-compile", requirement, cwd=folder)
    return folder / "bin"


def build(folder):
    """What `pip install` can be given, by kind."""
    run("git", "clone", "-q", REPOSITORY, clone := folder / "clone")
    tools = environment(sys.executable, folder / "build", "build")
    run(tools / "python", "-m", "build", "-o", folder, clone, stdout=subprocess.DEVNULL)
    return {
        "wheel": next(folder.glob("*.whl")).as_uri(),
        "sdist": next(folder.glob("*.tar.gz")).as_uri(),
        "git URL": f"git+file://localhost{clone}",  # Older pips insist on a host.
    }


def try_jobs(programs, opencl_program):
    (folder := programs.parent / "work").mkdir(mode=0o700)
    homes = "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "GPUTUI_RUNTIME_DIR"
    env = os.environ | dict.fromkeys(homes, str(folder)) | standin_variables(2, hold="bf16-matmul")

    def gputui(*words, status=0):
        command = [programs / "gputui", *words]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == status, done
        assert "Warning" not in done.stderr, done
        return done.stdout

    with Terminal([programs / "gputui"], (120, 40), env, folder) as screen:
        screen.wait_for("(?s)LIVE.*H100.*compute-bound")
        screen.type("q")
        assert screen.wait_for_exit() == 0
    gputui("record", "-o", "run.gpd", "--", programs / "python", "-c", _JOB, status=7)
    assert "compute-bound" in gputui("report", "run.gpd", "--label", "train")
    gputui("report", "run.gpd", "-o", "run.html")
    assert "compute-bound" in (folder / "run.html").read_text()
    gputui("record", "-o", "traced.gpd", "--kernels", "--", opencl_program, "100", status=3)
    assert "count_up" in gputui("kernels", "traced.gpd")


def main(pythons):
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # A socket's path must be short.
        folder = Path(name)
        opencl_program = folder / "opencl_program"
        run("cc", REPOSITORY / "tests/tracing/opencl_program.c", "-lOpenCL", "-o", opencl_program)
        sources = build(folder)
        for number, python in enumerate(pythons):
            for kind, url in sources.items():
                place = folder / f"{kind.split()[0]}{number}"
                programs = environment(python, place, f"gputui[web] @ {url}")
                try_installed.try_basics(programs / "gputui")
                try_jobs(programs, opencl_program)
                version = subprocess.check_output([python, "-V"], text=True).strip()
                print(f"{version}, from the {kind}: works", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or [sys.executable])
