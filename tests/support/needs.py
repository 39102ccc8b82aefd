"""What a test needs from its machine. Without it the test is skipped, except in CI."""

import os
import shutil
import sys
from pathlib import Path

import pytest


def lacking(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def program(*names):
    """The path of the first that is installed."""
    paths = (shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") for name in names)
    return next(filter(None, paths), None) or lacking(f"the program {names[0]}")


def readable_stacks():
    """Of a process that is no descendant of py-spy, and has given it no leave."""
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if sys.platform != "linux" or (os.geteuid() and scope.exists() and int(scope.read_text())):
        pytest.skip("it needs Linux, and root or kernel.yama.ptrace_scope=0")
