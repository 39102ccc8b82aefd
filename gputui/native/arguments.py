"""This process's own command line, as other users see it."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

_START = 45
"""Of the fields after the name in /proc/self/stat, that of the arguments' address."""


def hide_arguments(secrets: Sequence[str]) -> None:
    """Overwrites each with stars, on Linux. Python has copies of its own."""
    if sys.platform != "linux" or not secrets:
        return
    with suppress(OSError, ValueError):
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
        start, end = map(int, fields[_START : _START + 2])
        with Path("/proc/self/mem").open("r+b", buffering=0) as memory:
            memory.seek(start)
            line = memory.read(end - start)
            for secret in sorted(map(os.fsencode, secrets), key=len, reverse=True):
                for before in b"\0", b"=":
                    line = line.replace(
                        before + secret + b"\0", before + b"*" * len(secret) + b"\0"
                    )
            memory.seek(start)
            memory.write(line)
