"""`gputui register`"""

import shutil
import subprocess
import sys

import click
import platformdirs

from gputui.cli import RUN_GPUTUI
from gputui.cli.output import say
from gputui.errors import GputuiError
from gputui.native import registry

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
_CLASSES = r"HKCU\Software\Classes"
_PROGRAM_ID = "gputui.recording"


@click.command()
@click.option("--undo", is_flag=True, help="Remove the registration.")
def register(undo: bool) -> None:
    """Make the desktop open .gpd files in gputui, for this user."""
    is_default = _tell_explorer(undo) if registry.EXISTS else _tell_freedesktop(undo)
    if undo:
        say(".gpd files no longer open in gputui")
    elif is_default:
        say(".gpd files now open in gputui")
    else:
        say('Another program opens .gpd files, so gputui is listed under "Open with"')


def _tell_explorer(undo: bool) -> bool:
    """It goes by the extension alone, so one that GPUProfiler has taken is left to it."""
    extension, program = rf"{_CLASSES}\.gpd", rf"{_CLASSES}\{_PROGRAM_ID}"
    owner = registry.values(extension).get("")
    owner = owner or registry.values(r"HKLM\Software\Classes\.gpd").get("")
    if undo:
        registry.remove_tree(program)
        registry.remove(rf"{extension}\OpenWithProgids", _PROGRAM_ID)
        if owner == _PROGRAM_ID:
            registry.remove(extension, "")
    else:
        python = sys.executable.replace("%", "%%")
        registry.put(program, "", "gputui recording")
        registry.put(rf"{program}\Application", "ApplicationName", "gputui")
        registry.put(rf"{program}\shell\open\command", "", f'"{python}" -c "{RUN_GPUTUI}" "%1"')
        registry.put(rf"{extension}\OpenWithProgids", _PROGRAM_ID, "")
        if not owner:
            registry.put(extension, "", _PROGRAM_ID)
    registry.announce_associations()
    return not owner or owner == _PROGRAM_ID


def _tell_freedesktop(undo: bool) -> bool:
    if not shutil.which("update-mime-database"):
        raise GputuiError("this needs update-mime-database; on Linux, install shared-mime-info")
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
    return True


def _quoted() -> str:
    """This Python's path, escaped once as an argument and once more as a desktop file's value."""
    argument = "".join(f"\\{char}" if char in '"`$\\' else char for char in sys.executable)
    return '"' + argument.replace("\\", "\\\\").replace("%", "%%") + '"'


def _run(*command: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise GputuiError(f"{command[0]} failed: {done.stderr.strip()}")
