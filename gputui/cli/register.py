"""`gputui register`"""

import shutil
import subprocess
import sys

import click
import platformdirs

from gputui.cli.output import say
from gputui.errors import GputuiError

_TYPE = "application/x-gputui-recording"
# By content, since GPUProfiler and printer drivers use the extension too.
_DEFINITION = rf"""<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="{_TYPE}">
    <comment>gputui recording</comment>
    <magic priority="80"><match type="string" offset="0" value="\x89GPD\r\n\x1a\n"/></magic>
    <glob pattern="*.gpd"/>
  </mime-type>
</mime-info>
"""
_LAUNCHER = """[Desktop Entry]
Type=Application
Name=gputui
Comment=Watch GPUs, and open their recordings
Exec={python} -m gputui %F
Terminal=true
Icon=utilities-system-monitor
Categories=System;Monitor;
MimeType={type};
"""


@click.command()
@click.option("--undo", is_flag=True, help="Remove the registration.")
def register(undo: bool) -> None:
    """Make the desktop open .gpd files in gputui, for this user."""
    if not shutil.which("update-mime-database"):
        raise GputuiError("this needs update-mime-database; install shared-mime-info")
    data = platformdirs.user_data_path()
    files = {
        data / "mime/packages/gputui.xml": _DEFINITION,
        data / "applications/gputui.desktop": _LAUNCHER.format(python=_quoted(), type=_TYPE),
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        if undo:
            path.unlink(missing_ok=True)
        else:
            path.write_text(text, encoding="utf-8")
    _run("update-mime-database", str(data / "mime"))
    if shutil.which("update-desktop-database"):
        _run("update-desktop-database", str(data / "applications"))
    say(".gpd files no longer open in gputui" if undo else ".gpd files now open in gputui")


def _quoted() -> str:
    """This Python's path, escaped once as an argument and once more as a desktop file's value."""
    argument = "".join(f"\\{char}" if char in '"`$\\' else char for char in sys.executable)
    return '"' + argument.replace("\\", "\\\\").replace("%", "%%") + '"'


def _run(*command: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise GputuiError(f"{command[0]} failed: {done.stderr.strip()}")
