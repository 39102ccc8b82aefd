"""The files that the user names, by typing or by dropping them on the terminal."""

import os
import re
import shlex
import time
from pathlib import Path
from urllib.parse import unquote

from gputui.errors import GputuiError, cause
from gputui.gpd.files import FileBusy, is_being_recorded


def suggested_name(suffix: str) -> str:
    return time.strftime("gputui-%Y%m%d-%H%M%S") + suffix


def typed_path(text: str) -> Path:
    if not text.strip() or "\0" in text:
        raise GputuiError("give a file's name")
    return Path(os.path.expanduser(text.strip())).absolute()  # noqa: PTH111 (Path's raises)


def output_path(text: str, suffix: str) -> Path:
    """A name without the extension of a format gets this one: llama-3.1 has none."""
    from gputui.exporters.saving import named_format  # Not above, since most monitors never save.

    path = typed_path(text)
    try:
        if path.is_dir() or text.strip().endswith("/"):
            raise GputuiError(f"{path} is a folder; add a file's name")
        path = path if named_format(path) else path.with_name(path.name + suffix)
        if not path.parent.is_dir():
            raise GputuiError(f"there is no folder {path.parent}")
        if path.exists() and not path.is_file():
            raise GputuiError(f"{path} is not a regular file")
    except OSError as error:
        raise GputuiError(f"cannot write {path}: {cause(error)}") from error
    if not os.access(path.parent, os.W_OK):
        raise GputuiError(f"you cannot write in {path.parent}")
    if is_being_recorded(path):
        raise FileBusy(path)
    return path


def dropped_paths(text: str) -> list[Path]:
    """Terminals paste a dropped file as it is, quoted for a shell, or as a URL."""
    text = text.strip()[:4096]
    readings = [[text], text.splitlines()]
    try:
        readings.append(shlex.split(text))
    except ValueError:
        readings.append([text.strip("'\"")])
    for words in readings:
        paths = [_dropped_path(word) for word in words if word.strip()]
        if paths and all(map(os.path.exists, paths)):
            return paths
    hint = "; over SSH, copy it here first" * ("SSH_CONNECTION" in os.environ)
    raise GputuiError(f"What was pasted is not a file on this machine{hint}")


def _dropped_path(word: str) -> Path:
    url = re.match(r"file:(?://[^/]*)?(/.*)", word)
    return typed_path(unquote(url[1]) if url else word)
