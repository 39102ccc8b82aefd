"""C++ names as they were written, through the system's own C++ library."""

import ctypes
from collections.abc import Callable
from functools import cache


def demangled(name: str) -> str:
    """Unchanged if it is not a C++ name, or there is no libstdc++."""
    return _demangler()(name) if name.startswith("_Z") else name


@cache
def _demangler() -> Callable[[str], str]:
    try:
        library = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return str
    demangle, free = library["__cxa_demangle"], library["free"]
    demangle.restype, free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]

    def convert(name: str) -> str:
        if not (address := demangle(name.encode(), None, None, None)):
            return name
        text = ctypes.string_at(address).decode(errors="replace")
        free(address)
        return text

    return convert
