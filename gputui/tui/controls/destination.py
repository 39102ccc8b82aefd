"""Where a file that the user names is to go."""

import os
import time
from pathlib import Path

from textual.app import App

from gputui.errors import GputuiError, cause
from gputui.formats.saving import named_format
from gputui.gpd.appending import FileBusy
from gputui.gpd.locking import is_being_recorded


def suggested_name(suffix: str) -> str:
    return time.strftime("gputui-%Y%m%d-%H%M%S") + suffix


def typed_path(text: str) -> Path:
    if not text.strip() or "\0" in text:
        raise GputuiError("give a file's name")
    return Path(os.path.expanduser(text.strip())).absolute()  # noqa: PTH111 (Path's raises)


def output_path(text: str, suffix: str) -> Path:
    """A name without the extension of a format gets this one: llama-3.1 has none."""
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


async def may_write(app: App[None], path: Path) -> bool:
    from gputui.tui.dialogs.choices import Question

    if not path.exists():
        return True
    question = Question("Replace the file?", f"{path} exists.", ["No", "Yes"])
    return await app.push_screen_wait(question) == "Yes"
