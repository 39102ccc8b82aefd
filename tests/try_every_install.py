"""Installs gputui from the wheel, the sdist and a git URL, and runs the main jobs from each.

    python -m tests.try_every_install PYTHON...

It takes the last commit, not the working tree, and needs a package index, a C compiler, PoCL with
OpenCL's headers, and leave to read other processes' stacks. It takes minutes for each Python, so CI
leaves it out.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from contextlib import contextmanager
from pathlib import Path

from tests import try_installed
from tests.sampling.waiting import until
from tests.support.shared import REPOSITORY, STANDIN, standin_variables, with_gpus
from tests.support.terminal import Terminal

_JOB = """
import sys, time, gputui
assert len(gputui.status().gpus) == 2
with gputui.label("train"):
    for step in range(30):
        time.sleep(0.1)
        gputui.log(tokens=100)
sys.excepthook = lambda *_: None
1 / 0
"""
_PLANTED = "time.sleep(3 * STEP_S)"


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


class Install:
    """Runs an installed gputui in a folder and a home of its own."""

    def __init__(self, programs):
        self.gputui, self.python = programs / "gputui", programs / "python"
        self.folder = programs.parent / "work"
        self.folder.mkdir(mode=0o700)
        homes = "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "GPUTUI_RUNTIME_DIR"
        self.env = os.environ | dict.fromkeys(homes, str(self.folder))
        self.env |= standin_variables(2, hold="bf16-matmul")

    def __call__(self, *words, status=0, before=()):
        """Returns both of its outputs."""
        command, options = [*before, self.gputui, *words], {"cwd": self.folder, "env": self.env}
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
        assert done.returncode == status, done
        assert not re.search("Warning|Traceback", done.stderr), done
        return done.stdout + done.stderr

    @contextmanager
    def running(self, *command):
        with subprocess.Popen(command, cwd=self.folder, env=self.env) as process:
            try:
                yield process
            finally:
                process.terminate()


def try_recording(gputui, opencl_program):
    with Terminal([gputui.gputui], (120, 40), gputui.env, gputui.folder) as screen:
        screen.wait_for("(?s)LIVE.*H100.*compute-bound")
        screen.type("q")
        assert screen.wait_for_exit() == 0
    told = gputui("record", "-o", "run.gpd", "--", gputui.python, "-c", _JOB, status=1)
    assert "failed with status 1" in told
    report = gputui("report", "run.gpd")
    assert all(it in report for it in ("compute-bound", "train", "tokens", "ZeroDivisionError"))
    assert "train" in gputui("compare", "run.gpd", "run.gpd")
    gputui("report", "run.gpd", "-o", "run.html")
    assert "compute-bound" in (gputui.folder / "run.html").read_text()
    gputui("export", "run.gpd", "-o", "run.xlsx")
    assert zipfile.is_zipfile(gputui.folder / "run.xlsx")
    gputui("record", "-o", "traced.gpd", "--kernels", "--", opencl_program, "100", status=3)
    assert "count_up" in gputui("kernels", "traced.gpd")


def try_why(gputui):
    """Of a job in the installed Python, which py-spy must be able to read."""
    simulated = *with_gpus()[:-1], "--simulate", gputui.folder / "gpus", "--"
    job = gputui.python, STANDIN.with_name("simulated_jobs.py"), "waiting"
    assert _PLANTED in gputui("why", "--", *job, "8", before=simulated)
    with gputui.running(*simulated, *job, "100") as process:
        until(lambda: "simulated_jobs.py" in gputui("status", before=simulated))
        assert _PLANTED in gputui("why", str(process.pid), "-d", "6s", before=simulated)


def try_sharing(gputui):
    command = "sh", "-c", 'echo "given $CUDA_VISIBLE_DEVICES"'
    assert "given 1" in gputui("free", "--", *command, before=with_gpus(2, free=[1]))
    assert gputui("health", "--timeout", "20s").startswith("OK")
    gputui("record", "--notify-command", "cat > alert.json", "--notify-test")
    assert json.loads((gputui.folder / "alert.json").read_text())["text"]
    with gputui.running(gputui.gputui, "history", "run", "-i", "100ms"):
        until(lambda: any(it.stat().st_size > 5000 for it in gputui.folder.rglob("history*.gpd")))
    assert json.loads(gputui("usage", "--json"))["rows"][0]["busy_gpu_hours"] > 0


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
                programs = environment(python, place, f"gputui[notify,web,xlsx] @ {url}")
                try_installed.try_basics(programs / "gputui")
                try_recording(gputui := Install(programs), opencl_program)
                try_why(gputui)
                try_sharing(gputui)
                version = subprocess.check_output([python, "-V"], text=True).strip()
                print(f"{version}, from the {kind}: works", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or [sys.executable])
