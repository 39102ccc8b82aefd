"""C++ names as they were written, through the system's own C++ library and c++filt."""

import ctypes
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache

_MANGLED = re.compile(r"_Z[\w$.]{1,16384}", re.ASCII)
_OF_A_TYPE = "typeinfo name for "
"""SYCL names a kernel by its type."""
_FILTER = "c++filt", "--no-verbose", "--no-recurse-limit"
_PATIENCE_S, _MOST_MEMORY, _MOST_OUTPUT = 3, 256 << 20, 64 << 20


def demangled(name: str) -> str:
    """For a name of the user's own program. Unchanged if it is not a C++ name."""
    if not _MANGLED.fullmatch(name):
        return name
    # The library refuses over 1,024 characters, which CUTLASS's names exceed.
    return _demangler()(name) or all_demangled([name]).get(name, name)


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
                process.communicate("\n".join([*mangled, ""]).encode(), _PATIENCE_S)
            process.kill()
        output.seek(0)
        lines = output.read().decode(errors="replace").split("\n")[:-1]
    return {name: it.removeprefix(_OF_A_TYPE) for name, it in zip(mangled, lines, strict=False)}


@cache
def _demangler() -> Callable[[str], str | None]:
    try:
        library = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return lambda _: None
    demangle, free = library["__cxa_demangle"], library["free"]
    demangle.restype, free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]

    def convert(name: str) -> str | None:
        if not (address := demangle(name.encode(), None, None, None)):
            return None
        text = ctypes.string_at(address).decode(errors="replace")
        free(address)
        return text.removeprefix(_OF_A_TYPE)

    return convert
