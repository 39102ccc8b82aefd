"""Finds the libraries that a command uses and makes all ready to trace it, before it starts."""

import ctypes
import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from gputui.errors import GputuiError, cause
from gputui.folders import cache_folder
from gputui.native.processes import output_of
from gputui.native.scratch import Scratch
from gputui.tracing import variables
from gputui.tracing.rings import Switch

SOURCES = Path(__file__).with_name("c")
# It is never unloaded, since drivers keep its callbacks.
_COMPILER_FLAGS = "-std=gnu11 -O2 -shared -fPIC -fvisibility=hidden -pthread -Wl,-z,nodelete"
_IN_A_WHEEL = "nvidia/*/lib", "torch/lib"
_IN_A_PREFIX = "extras/CUPTI/lib64", "lib64", "lib", "targets/*/lib"
_TOOLKITS = "usr/local/cuda", "opt/cuda", "usr/local/cuda-*"


def tracer_library() -> Path:
    folder = cache_folder()
    library = folder / f"tracer-{_fingerprint()}.so"
    try:
        if not library.exists():
            folder.mkdir(parents=True, exist_ok=True)
            # The ranks of a job may all build at once.
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                build(built := Path(scratch, library.name))
                built.replace(library)
    except OSError as error:
        problem = f"cannot keep the tracer in {folder}: {cause(error)}"
        raise GputuiError(f"{problem}; set XDG_CACHE_HOME to a folder of yours") from error
    try:
        ctypes.CDLL(str(library))  # The drivers would fail to load it without a word.
    except OSError as error:
        remedy = "delete it, or set XDG_CACHE_HOME to a folder that programs can run from"
        raise GputuiError(f"cannot load the tracer: {error}; {remedy}") from error
    return library


def build(library: Path, *more_flags: str) -> None:
    compiler, sources = _compiler(), map(str, sorted(SOURCES.glob("*.c")))
    flags = *_COMPILER_FLAGS.split(), *more_flags
    command = [*compiler, *flags, *sources, "-ldl", "-o", str(library)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode or not library.exists():
        lines = done.stderr.splitlines() or ["no reason given"]
        reason = next((line for line in lines if "error" in line), lines[-1])
        raise GputuiError(
            f"{compiler[0]} cannot build the tracer: {reason}; "
            "install the C library's headers (libc6-dev), or set CC to another compiler"
        )


def _compiler() -> list[str]:
    try:
        chosen = shlex.split(os.environ.get("CC", ""))
    except ValueError as error:
        raise GputuiError(f"CC is not a command: {str(error).lower()}") from error
    for command in [chosen] if chosen else (["cc"], ["gcc"], ["clang"]):
        if shutil.which(command[0]):
            return command
    if chosen:
        raise GputuiError(f"CC names {chosen[0]}, which is not installed; unset it, or correct it")
    raise GputuiError("the tracer is built on first use; install a C compiler (apt install gcc)")


def _fingerprint() -> str:
    """A home folder may be shared by machines of several kinds."""
    digest = hashlib.sha256(
        repr((_COMPILER_FLAGS, platform.machine(), platform.libc_ver())).encode()
    )
    for source in sorted(SOURCES.glob("*.[ch]")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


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
    return found + [path for path in registered_libraries() if path.name.startswith(stem)]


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
def registered_libraries() -> list[Path]:
    listed = output_of(shutil.which("ldconfig") or "/sbin/ldconfig", "-p", timeout=30) or b""
    return [Path(os.fsdecode(found)) for found in re.findall(rb"64[^)]*\) => (.+)", listed)]


_NO_CUPTI = (
    "CUDA is traced through CUPTI, and none was found; `pip install nvidia-cuda-cupti` "
    "(nvidia-cuda-cupti-cu12 for CUDA 12), or set GPUTUI_CUPTI to a libcupti.so"
)
_NO_DRIVER = "there is nothing to trace with; install NVIDIA's driver, or ocl-icd-libopencl1"
_OLD_LOADER = "OpenCL cannot be traced, since {} takes no layers; install ocl-icd 2.3 or later"


class Injection:
    def __init__(self, program: str, home: Path, *, on: bool, label: str = "") -> None:
        """`home` is a private folder, in which one is made for the rings."""
        if other := os.environ.get("CUDA_INJECTION64_PATH"):
            raise GputuiError(f"another tracer is active ({other}); unset CUDA_INJECTION64_PATH")
        cuptis = cupti_candidates(program)
        self.warnings, self.hint = _check_libraries(has_cupti=bool(cuptis))
        """The hint is for a run in which nothing was traced."""
        library = str(tracer_library())
        try:
            self._scratch = Scratch(home)
            self.folder = self._scratch.path
            self.switch = Switch.create(self.folder, on=on, label=label)
        except OSError as error:
            problem = f"cannot write in {home}: {cause(error)}"
            raise GputuiError(f"{problem}; set GPUTUI_RUNTIME_DIR") from error
        layers = [library, *filter(None, [os.environ.get("OPENCL_LAYERS")])]
        self.variables = {
            "CUDA_INJECTION64_PATH": library,
            "NVTX_INJECTION64_PATH": library,
            "OPENCL_LAYERS": os.pathsep.join(layers),
            variables.FOLDER: str(self.folder),
            variables.LIBRARY: library,
            variables.CUPTIS: "\n".join(map(str, cuptis)),
            variables.LABEL: label,
        }

    def close(self) -> None:
        self.switch.end()
        self._scratch.close()


def _check_libraries(*, has_cupti: bool) -> tuple[list[str], str | None]:
    """Which of the two the command will use is unknown, so one that works is enough."""
    has_cuda, loaders = bool(system_libraries("libcuda.so")), system_libraries("libOpenCL.so")
    old_loader = (
        _OLD_LOADER.format(loaders[0]) if loaders and not takes_layers(loaders[0]) else None
    )
    if has_cuda and has_cupti:
        return [], old_loader  # A toolkit brings a loader, which few of its users ever call.
    if loaders and not old_loader:
        return [_NO_CUPTI] * has_cuda, None
    raise GputuiError(_NO_CUPTI if has_cuda else old_loader or _NO_DRIVER)
