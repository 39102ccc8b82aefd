"""The calls of the Windows API that Python does not wrap."""

import ctypes
import msvcrt
import os
import sys
from collections.abc import Callable
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPVOID

assert sys.platform == "win32"  # Elsewhere, mypy reads no further.

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateFileW.restype = HANDLE

_GENERIC_READ, _GENERIC_WRITE = 0x80000000, 0x40000000
_SHARE_READ_WRITE_DELETE = 7
_CREATE_NEW, _OPEN_EXISTING, _OPEN_ALWAYS = 1, 3, 4
_ATTRIBUTE_NORMAL = 0x80
_LOCK_AT_ONCE, _LOCK_EXCLUSIVE = 1, 2
_ERROR_LOCK_VIOLATION = 33
_ASSOCIATIONS_CHANGED = 0x08000000
_CURRENT_SESSION = DWORD(0xFFFFFFFF)
_SESSION_NUMBER, _STATION_NAME, _CLIENT_DISPLAY = 4, 6, 15
_handlers: list[object] = []
"""Windows keeps only their addresses."""


class _Overlapped(ctypes.Structure):
    _fields_ = (("unused", LPVOID * 2), ("low", DWORD), ("high", DWORD), ("event", HANDLE))


def open_shared(path: str | os.PathLike[str], flags: int) -> int:
    """Like `os.open`, but the file can be renamed or deleted meanwhile."""
    access = _GENERIC_READ | (_GENERIC_WRITE if flags & (os.O_RDWR | os.O_WRONLY) else 0)
    creation = _OPEN_ALWAYS if flags & os.O_CREAT else _OPEN_EXISTING
    handle = _kernel.CreateFileW(
        os.fspath(path),
        DWORD(access),
        _SHARE_READ_WRITE_DELETE,
        None,
        _CREATE_NEW if flags & os.O_EXCL else creation,
        _ATTRIBUTE_NORMAL,
        None,
    )
    if handle == HANDLE(-1).value:
        error = ctypes.WinError(ctypes.get_last_error())
        error.filename = os.fspath(path)
        raise error
    return msvcrt.open_osfhandle(handle, flags & os.O_APPEND | os.O_NOINHERIT)


def lock(descriptor: int, *, exclusive: bool) -> None:
    """Locked bytes cannot be read by others, so it locks one far past the end of any file."""
    flags = _LOCK_AT_ONCE | _LOCK_EXCLUSIVE * exclusive
    place = _Overlapped(high=1 << 30)
    if not _kernel.LockFileEx(_handle(descriptor), flags, 0, 1, 0, ctypes.byref(place)):
        number = ctypes.get_last_error()
        raise BlockingIOError if number == _ERROR_LOCK_VIOLATION else ctypes.WinError(number)


def console_mode(descriptor: int) -> int:
    mode = DWORD()
    if not _kernel.GetConsoleMode(_handle(descriptor), ctypes.byref(mode)):
        raise ctypes.WinError(ctypes.get_last_error())
    return mode.value


def set_console_mode(descriptor: int, mode: int) -> None:
    _kernel.SetConsoleMode(_handle(descriptor), mode)


def on_console_event(react: Callable[[int], bool]) -> None:
    """`react` gets a thread of its own. After a closed window, the process ends when it returns."""
    _handlers.append(handler := ctypes.WINFUNCTYPE(BOOL, DWORD)(react))
    _kernel.SetConsoleCtrlHandler(handler, True)


def announce_associations() -> None:
    ctypes.WinDLL("shell32").SHChangeNotify(_ASSOCIATIONS_CHANGED, 0, None, None)


def session() -> tuple[int, str, int, int]:
    name = _session_fact(_STATION_NAME).decode("utf-16-le", "replace").rstrip("\0")
    display = _session_fact(_CLIENT_DISPLAY)
    number, width, height = (
        int.from_bytes(part, "little")
        for part in (_session_fact(_SESSION_NUMBER), display[:4], display[4:8])
    )
    return number, name, width, height


def _session_fact(kind: int) -> bytes:
    services, answer, size = ctypes.WinDLL("wtsapi32"), LPVOID(), DWORD()
    found = ctypes.byref(answer), ctypes.byref(size)
    if not services.WTSQuerySessionInformationW(None, _CURRENT_SESSION, kind, *found):
        return b""
    try:
        return ctypes.string_at(answer, size.value)
    finally:
        services.WTSFreeMemory(answer)


def _handle(descriptor: int) -> HANDLE:
    return HANDLE(msvcrt.get_osfhandle(descriptor))
