"""C++ names as they were written, through binutils' c++filt."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress

_MANGLED = re.compile(r"_Z[\w$.]{1,16384}", re.ASCII)
_OF_A_TYPE = "typeinfo name for "
"""SYCL names a kernel by its type."""
_FILTER = "c++filt", "--no-verbose", "--no-recurse-limit"
TIMEOUT_S = 3
_MOST_MEMORY, _MOST_OUTPUT = 256 << 20, 64 << 20


def all_demangled(names: Iterable[str]) -> dict[str, str]:
    """Those that can be. A short name can unfold into terabytes, so it runs apart, with limits."""
    mangled = sorted(filter(_MANGLED.fullmatch, set(names)), key=len)
    if sys.platform != "linux" or not mangled:
        return {}
    import resource

    limits = (
        (resource.RLIMIT_AS, _MOST_MEMORY),
        (resource.RLIMIT_FSIZE, _MOST_OUTPUT),
        (resource.RLIMIT_CORE, 0),
    )
    lines = []
    with suppress(OSError), tempfile.TemporaryFile() as output:
        with subprocess.Popen(
            _FILTER, stdin=subprocess.PIPE, stdout=output, stderr=subprocess.DEVNULL
        ) as process:
            for kind, most in limits:
                resource.prlimit(process.pid, kind, (most, most))
            with suppress(subprocess.TimeoutExpired):
                process.communicate("\n".join([*mangled, ""]).encode(), TIMEOUT_S)
            process.kill()
        output.seek(0)
        lines = output.read().decode(errors="replace").split("\n")[:-1]
    return {name: it.removeprefix(_OF_A_TYPE) for name, it in zip(mangled, lines, strict=False)}
