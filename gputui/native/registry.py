"""The Windows registry, by paths such as `HKLM\\SOFTWARE`. Elsewhere it is empty."""

import sys
from contextlib import suppress
from itertools import count
from typing import NamedTuple

EXISTS = sys.platform == "win32"


class Session(NamedTuple):
    """The Windows login that this process belongs to."""

    number: int = 0
    station: str = ""
    """Such as `Console` or `RDP-Tcp#0`."""
    width: int = 0
    height: int = 0
    """Of the client's screen."""


if sys.platform == "win32":
    import winreg

    from gputui.native import win32

    _ROOTS = {
        "HKLM": winreg.HKEY_LOCAL_MACHINE,
        "HKCU": winreg.HKEY_CURRENT_USER,
        "HKU": winreg.HKEY_USERS,
    }

    def _split(path: str) -> tuple[int, str]:
        root, _, rest = path.partition("\\")
        return _ROOTS[root], rest


def values(path: str) -> dict[str, str]:
    """Empty where the key is missing, or closed to this user."""
    found: dict[str, str] = {}
    if sys.platform == "win32":
        with suppress(OSError), winreg.OpenKey(*_split(path)) as key:
            for place in count():
                name, value, _ = winreg.EnumValue(key, place)
                found[name] = str(value)
    return found


def subkeys(path: str) -> list[str]:
    """Their whole paths."""
    found: list[str] = []
    if sys.platform == "win32":
        with suppress(OSError), winreg.OpenKey(*_split(path)) as key:
            for place in count():
                found.append(rf"{path}\{winreg.EnumKey(key, place)}")
    return found


def put(path: str, name: str, text: str) -> None:
    if sys.platform == "win32":
        with winreg.CreateKey(*_split(path)) as key:
            winreg.SetValueEx(key, name, 0, winreg.REG_SZ, text)


def remove(path: str, name: str) -> None:
    if sys.platform == "win32":
        with winreg.CreateKey(*_split(path)) as key, suppress(FileNotFoundError):
            winreg.DeleteValue(key, name)


def remove_tree(path: str) -> None:
    if sys.platform == "win32":
        for subkey in subkeys(path):
            remove_tree(subkey)
        with suppress(FileNotFoundError):
            winreg.DeleteKey(*_split(path))


def announce_associations() -> None:
    if sys.platform == "win32":
        win32.announce_associations()


def session() -> Session:
    if sys.platform == "win32":
        return Session(*win32.session())
    return Session()
