"""Finds the CUPTI and the OpenCL loader that a command is likely to use, without loading them."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from gputui.errors import GputuiError

_IN_A_WHEEL = "nvidia/*/lib", "torch/lib"
_IN_A_PREFIX = "extras/CUPTI/lib64", "lib64", "lib", "targets/*/lib"
_TOOLKITS = "usr/local/cuda", "opt/cuda", "usr/local/cuda-*"


def cupti_candidates(program: str) -> list[Path]:
    """Best first. The tracer takes one that the program has loaded, else the first that works."""
    if chosen := os.environ.get("GPUTUI_CUPTI"):
        path = Path(chosen).absolute()
        if not (found := [path] if path.is_file() else _cuptis_in(path, "", *_IN_A_PREFIX)):
            raise GputuiError(f"GPUTUI_CUPTI names {chosen}, where there is no libcupti.so")
        return found
    found = []
    # A program that loads its own later would get ours by that name, so its own come first.
    for prefix in _environments(program):
        wheels = (f"lib/python3*/*-packages/{place}" for place in _IN_A_WHEEL)
        found += _cuptis_in(prefix, *wheels, "lib")
    for folder in filter(os.path.isabs, sys.path):
        found += _cuptis_in(Path(folder), *_IN_A_WHEEL)
    for toolkit in _toolkits():
        found += _cuptis_in(toolkit, *_IN_A_PREFIX)
    found += system_libraries("libcupti.so")
    return list(dict.fromkeys(path.resolve() for path in found))


def system_libraries(stem: str) -> list[Path]:
    """In the order in which the dynamic loader would look."""
    folders = filter(os.path.isabs, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    found = [path for folder in folders for path in _matches(Path(folder), f"{stem}*")]
    return found + [path for path in _registered() if path.name.startswith(stem)]


def takes_layers(opencl_loader: Path) -> bool:
    with suppress(OSError):
        return b"OPENCL_LAYERS" in opencl_loader.read_bytes()
    return False


def _environments(program: str) -> Iterator[Path]:
    # Links are not followed: a virtual environment's Python is one.
    yield Path(program).absolute().parent.parent
    if Path(program).name == "uv":
        yield Path(os.environ.get("UV_PROJECT_ENVIRONMENT", ".venv")).absolute()
    yield from _named_by("VIRTUAL_ENV", "CONDA_PREFIX")
    yield from _prefixes_of("python3", "python")
    yield Path(os.path.expanduser("~/.local"))  # noqa: PTH111 (there may be no home)


def _toolkits() -> Iterator[Path]:
    yield from _named_by("CUDA_HOME", "CUDA_PATH")
    yield from _prefixes_of("nvcc")
    for pattern in _TOOLKITS:
        yield from _matches(Path("/"), pattern)


def _named_by(*variables: str) -> list[Path]:
    return [Path(value) for value in map(os.environ.get, variables) if value]


def _prefixes_of(*programs: str) -> list[Path]:
    return [Path(found).parent.parent for found in map(shutil.which, programs) if found]


def _cuptis_in(prefix: Path, *folders: str) -> list[Path]:
    patterns = (str(Path(folder, "libcupti.so*")) for folder in folders)
    return [path for pattern in patterns for path in _matches(prefix, pattern)]


def _matches(folder: Path, pattern: str) -> list[Path]:
    """The newest version first."""
    with suppress(OSError):
        found = [path for path in folder.glob(pattern) if path.exists()]
        return sorted(found, key=_version, reverse=True)
    return []


def _version(path: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", path.name)]


@cache
def _registered() -> list[Path]:
    with suppress(OSError):
        program = shutil.which("ldconfig") or "/sbin/ldconfig"
        listed = subprocess.run([program, "-p"], capture_output=True, check=False).stdout
        return [Path(os.fsdecode(found)) for found in re.findall(rb"64[^)]*\) => (.+)", listed)]
    return []
