"""The start-up hook, which a job must not be able to tell from none."""

import os
import subprocess
import sys

import pytest

from gputui.startup import HOOK, ptracer, with_hook

STATE = """import sys
print(sys.path, getattr(sys.modules.get("sitecustomize"), "__file__", None))
print(sorted(it for it in sys.modules if "ctypes" not in it))
"""


def run(environment, *options, code=STATE):
    command = [sys.executable, "-X", "dev", *options, "-c", code]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


def hooked(environment):
    sampler = ptracer.identity(os.getpid()) if sys.platform == "linux" else "1:1"
    return with_hook({**environment, ptracer.VARIABLE: sampler})


@pytest.mark.parametrize("own", [None, "print('mine')", "import absent", "1 / 0"])
def test_a_job_sees_what_it_would_without_it_and_keeps_its_own_sitecustomize(tmp_path, own):
    if own:
        (tmp_path / "sitecustomize.py").write_text(own)
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    assert run(hooked(environment)) == run(environment)


@pytest.mark.parametrize("option", ["-I", "-S"])
def test_a_python_that_skips_it_runs_as_usual(option):
    assert run(hooked(os.environ), option, code="print(1)") == (0, "1\n", "")


def test_a_module_that_fails_does_not_reach_the_job():
    assert run(with_hook({**os.environ, ptracer.VARIABLE: "?"}), code="print(1)") == (0, "1\n", "")


def test_the_path_gains_the_folder_once_and_never_the_working_folder():
    assert with_hook({}) == with_hook({"PYTHONPATH": ""}) == {"PYTHONPATH": HOOK}
    twice = with_hook(with_hook({"PYTHONPATH": "a"}))
    assert twice["PYTHONPATH"].split(os.pathsep) == [HOOK, "a"]
