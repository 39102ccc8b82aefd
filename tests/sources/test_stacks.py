"""Whose code a frame is, what may be quoted of it, and what is said of a refusal."""

import os
import sys
import time

import pytest

from gputui.model.stacks import FAILED, REFUSED
from gputui.sources.stacks import access, pyspy
from gputui.sources.stacks.frames import FrameReader, is_own, masked_source
from gputui.startup import ptracer

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@pytest.mark.parametrize(
    ("file", "own"),
    [
        ("/home/user1/train.py", True),
        ("train.py", True),
        ("/home/user1/lib/models.py", True),
        ("/home/user1/bin/train.py", True),
        ("/tmp/ipykernel_12/345.py", True),
        ("<ipython-input-3-ab>", True),
        (r"C:\work\train.py", True),
        ("/home/user1/.venv/lib/python3.12/site-packages/torch/nn/modules/module.py", False),
        ("/usr/lib/python3/dist-packages/numpy/core.py", False),
        ("/usr/lib64/python3.13t/threading.py", False),
        (r"C:\Python312\Lib\threading.py", False),
        ("/opt/conda/bin/torchrun", False),
        ("/tmp/torchinductor_user1/ab/cab.py", False),
        ("/home/user1/.cache/huggingface/modules/m.py", False),
        ("<frozen importlib._bootstrap>", False),
        ("<eval_with_key>.3", False),
    ],
)
def test_the_users_code_is_what_nobody_installed_or_generated(file, own):
    assert is_own(file) is own


@pytest.mark.parametrize(
    ("line", "quoted"),
    [
        ("    token = logits.argmax(-1).item()", "token = logits.argmax(-1).item()"),
        ('x = batch["token"].cpu()  # slow', 'x = batch["token"].cpu()  # ***'),
        (
            "log({'loss': loss.item()}, \"it's\")  # slow",
            "log({'loss': loss.item()}, \"it's\")  # slow",
        ),
        ('login(token="hunter2")', 'login(token="***")'),
        ("os.environ['API_KEY'] = 'a\\'b'", "os.environ['API_KEY'] = '***'"),
        ('post(url, json={"password": "a b"})', 'post(url, json={"password": "***"})'),
        ('connect("postgres://me:hunter2@db/x")', 'connect("postgres://me:***@db/x")'),
        ('login("hf_abcdefghijklmnopqrstuvwx")', 'login("***")'),
        ('run("a --password hunter2', 'run("a --password ***'),
        ('secret = """hunter2"""', 'secret = """***"""'),
        ("f()  # password: hunter2", "f()  # password: ***"),
        ("f('\x1b[2J')", "f('?[2J')"),
    ],
)
def test_a_quoted_line_loses_its_secrets_and_keeps_its_code(line, quoted):
    assert masked_source(line) == quoted


def test_a_line_is_quoted_only_from_a_python_file_that_is_as_the_job_read_it(tmp_path):
    for name in ("a.py", "a.txt"):
        (tmp_path / name).write_text("first()\n    second()\n")
    (tmp_path / "link.py").symlink_to(tmp_path / "a.txt")
    (tmp_path / "folder.py").mkdir()

    def source(name, line=2, started=0):
        reader = FrameReader(time.time() + started)
        return reader.frame(os.getpid(), (str(tmp_path / name), line, "f")).source

    assert source("a.py") == "second()"
    assert source("a.py", started=-60) is None
    assert {source("a.py", 0), source("a.py", 3)} == {None}
    assert {source(name) for name in ("a.txt", "link.py", "folder.py", "gone.py")} == {None}


@pytest.fixture
def scope(tmp_path, monkeypatch):
    """Of Yama, for an ordinary user."""
    (folder := tmp_path / "sys/kernel/yama").mkdir(parents=True)
    monkeypatch.setenv("GPUTUI_PROCFS", str(tmp_path))
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr(access, "is_ours", lambda pid: pid == 70)
    return lambda value: (folder / "ptrace_scope").write_text(f"{value}\n")


@on_linux
@pytest.mark.parametrize(
    ("value", "pid", "is_wrapped", "remedy"),
    [
        (1, 70, False, "`sudo sysctl kernel.yama.ptrace_scope=0`"),
        (1, 70, True, "PYTHONPATH"),
        (2, 70, True, 'only root read a process; run `sudo "$(which gputui)" why 70`'),
        (3, 70, False, "nobody"),
        (0, 71, False, "another user's"),
    ],
)
def test_a_refusal_comes_with_its_remedy(scope, value, pid, is_wrapped, remedy):
    scope(value)
    problem, text = access.problem_of(pid, "Permission Denied: Try", is_wrapped=is_wrapped)
    assert (problem, remedy in text) == (REFUSED, True), text
    assert access.problem_of(pid, "odd", is_wrapped=is_wrapped) == (FAILED, "odd")


@on_linux
def test_leave_is_given_only_where_it_is_needed_and_enough(scope):
    granted = [(scope(value), access.grant_variables(os.getpid()))[1] for value in range(3)]
    assert granted == [{}, {ptracer.VARIABLE: ptracer.identity(os.getpid())}, {}]


@on_linux
@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo '[{}]'", "py-spy failed: 'thread_id'"),
        ("kill -9 $$", "py-spy failed: status -9"),
        (r"printf 'Error: No\n\nCaused by:\n    0: way\n' >&2; exit 1", "py-spy failed: No: way"),
    ],
)
def test_a_failure_of_py_spy_has_a_reason(tmp_path, monkeypatch, script, reason):
    (fake := tmp_path / "py-spy").write_text(f"#!/bin/sh\n{script}\n")
    fake.chmod(0o700)
    monkeypatch.setattr(pyspy, "program", lambda: str(fake))
    with pytest.raises(pyspy.Unreadable) as caught:
        pyspy.dump(os.getpid())
    assert str(caught.value) == reason


def test_py_spy_is_found_beside_python_though_that_is_not_on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert pyspy.program.__wrapped__()
