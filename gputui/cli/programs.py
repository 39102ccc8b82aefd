"""Finds the program of a command that gputui is to run, or says why it cannot be run."""

import os
import re
import shutil
import sys
from pathlib import Path
from typing import NoReturn

from gputui.cli.output import say

_NOT_FOUND, _NOT_RUNNABLE = 127, 126


def find_program(name: str) -> str:
    """Where there is none, it says why and exits as a shell would."""
    if not (program := shutil.which(name)):
        exists = os.sep in name and Path(name).exists()
        problem = "not an executable file" if exists else "command not found"
        cannot_run(name, problem + _remedy(name), _NOT_RUNNABLE if exists else _NOT_FOUND)
    if reason := _script_problem(program):
        cannot_run(name, reason)
    return program


def cannot_run(name: str, reason: str, status: int = _NOT_RUNNABLE) -> NoReturn:
    say(f"gputui: cannot run {name}: {reason}")
    sys.exit(status)


def _script_problem(program: str) -> str | None:
    """The system would blame the script itself, or `env` would fail once all had begun."""
    try:
        with Path(program).open("rb") as file:
            line = os.fsdecode(file.readline(256)).removesuffix("\n")
    except (OSError, UnicodeError):
        return None
    if sys.platform == "win32" or not line.startswith("#!"):
        return None
    # The options of these three end at a carriage return.
    if line.endswith("\r") and not re.search(r"(perl|ruby|env) +-", line):
        return "it has Windows line endings (CRLF); save it with LF, or run `dos2unix` on it"
    words = line[2:].split()
    if words and not os.access(words[0], os.F_OK):
        return f"its first line names {words[0]}, which does not exist"
    named = re.fullmatch(r"#!\s*\S*/env\s+(\w[\w.+-]*)\s*", line)
    if named and not shutil.which(named[1]):
        return f"its first line names {named[1]}, which is not on PATH"
    return None


def _remedy(name: str) -> str:
    if name.lower().endswith(".gpd"):
        return "; to record to that file, put -o before it"
    if re.match(r"\w+=", name):
        return "; set the variable before `gputui`, or put `env` before it"
    if os.access(name, os.F_OK):
        is_program = shutil.which(nearby := f".{os.sep}{name}")
        return f"; write {nearby}" if is_program else "; if it is a script, name its interpreter"
    if " " in name:
        return "; leave out the quotes, or put `sh -c` before them"
    return ""
