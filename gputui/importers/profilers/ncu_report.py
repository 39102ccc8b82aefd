"""Nsight Compute's `.ncu-rep`, whose format is NVIDIA's own, and so is converted by its tools."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from gputui.errors import GputuiError
from gputui.importers.profilers import limits, ncu
from gputui.importers.profilers.numerals import Numerals
from gputui.importers.profilers.profile import Profile
from gputui.importers.profilers.source import Source
from gputui.text import plain

_MAGIC = b"NVR\0"
_INSTALLED = (
    "usr/local/cuda/bin/ncu",
    "usr/local/cuda-*/bin/ncu",
    "opt/nvidia/nsight-compute/*/ncu",
    "usr/local/NVIDIA-Nsight-Compute*/ncu",
)
_AS_CSV = "--csv", "--page", "raw", "--print-units", "base"
# The first entry of the path is the current folder, which may hold anything.
_READER = "import runpy, sys; del sys.path[0]; runpy.run_path(sys.argv[1], run_name='__main__')"


def recognises(source: Source) -> bool:
    return source.magic.startswith(_MAGIC)


def read(source: Source) -> Profile:
    problem = (
        "a report of Nsight Compute is read through NVIDIA's reader; `pip install ncu-report`, put"
        " ncu on PATH, or open what `ncu --import FILE --csv` prints"
    )
    with tempfile.TemporaryDirectory(prefix="gputui-") as folder:
        table = Path(folder, "report.csv")
        # Each reads only reports up to its own version, so the second may succeed.
        for command in _converters(str(source.path.resolve())):
            if (failure := _convert(command, table)) is None:
                return ncu.read(Source(table, Numerals("point")))
            problem = f"{failure}; it may be damaged, or from a newer Nsight Compute"
    raise GputuiError(problem)


def find_ncu() -> Path | None:
    """On PATH, else in the toolkit that the environment names, else the newest installed."""
    homes = filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")))
    places = ["ncu", *(str(Path(home, "bin", "ncu")) for home in homes)]
    for pattern in _INSTALLED:
        places += sorted(map(str, Path("/").glob(pattern)), key=_version, reverse=True)
    return next((Path(found) for found in map(shutil.which, places) if found), None)


def _version(path: str) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]+", path)]


def _converters(report: str) -> Iterator[list[str]]:
    if find_spec("ncu_report"):
        script = str(Path(__file__).with_name("ncu_report_script.py"))
        yield [sys.executable, "-c", _READER, script, report]
    if tool := find_ncu():
        yield [str(tool), "--import", report, *_AS_CSV]


def _convert(command: list[str], table: Path) -> str | None:
    """Why it failed, if it did."""
    try:
        with table.open("wb") as output:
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
    if not done.returncode:
        return None if table.stat().st_size else "NVIDIA's reader found no kernels in it"
    said = f"{Source(table, Numerals(None)).head}\n{done.stderr.decode(errors='replace')}".strip()
    reason = said.rpartition("\n")[2].removeprefix("==ERROR== ")[:200].rstrip(".")
    return f"NVIDIA's reader failed: {plain(reason) or f'status {done.returncode}'}"
