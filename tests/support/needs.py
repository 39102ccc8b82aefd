"""What a test needs from its machine. Without it the test is skipped, except in CI."""

import os
import shutil

import pytest


def lacking(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def program(*names):
    """The path of the first that is installed."""
    paths = (shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") for name in names)
    return next(filter(None, paths), None) or lacking(f"the program {names[0]}")
