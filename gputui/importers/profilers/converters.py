"""Finds and runs NVIDIA's own tools, which alone can read its binary reports."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from gputui.errors import GputuiError, cause
from gputui.importers import limits
from gputui.importers.profilers.tables import Source
from gputui.text import plain


def find_tool(name: str, locations: Sequence[str]) -> Path | None:
    """On PATH, else in the toolkit that the environment names, else the newest installed."""
    homes = filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")))
    places = [name, *(str(Path(home, "bin", name)) for home in homes)]
    for pattern in locations:
        places += sorted(map(str, Path("/").glob(pattern)), key=_version, reverse=True)
    return next((Path(found) for found in map(shutil.which, places) if found), None)


def _version(path: str) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]+", path)]


def convert(command: Sequence[str], printed: Path) -> str | None:
    """Keeps what the command prints in a file. Why it failed, if it did."""
    try:
        with printed.open("wb") as output:
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.PIPE,
                env={**os.environ, "LC_ALL": "C", "PYTHONUTF8": "1"},
                timeout=limits.CONVERSION_S,
                check=False,
            )
    except subprocess.TimeoutExpired:
        raise GputuiError(f"converting it took over {limits.CONVERSION_S} s") from None
    except OSError as error:
        return cause(error)
    if not done.returncode:
        return None
    said = f"{Source(printed).head}\n{done.stderr.decode(errors='replace')}".strip()
    reason = said.rpartition("\n")[2].removeprefix("==ERROR== ")[:200].rstrip(".")
    return plain(reason) or f"status {done.returncode}"
