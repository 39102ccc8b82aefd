"""Compiles the tracer on first use, and keeps it."""

import ctypes
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from gputui.errors import GputuiError, cause
from gputui.folders import cache_folder

SOURCES = Path(__file__).with_name("c")
# It is never unloaded, since drivers keep its callbacks.
_FLAGS = "-std=gnu11 -O2 -shared -fPIC -fvisibility=hidden -pthread -Wl,-z,nodelete"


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
    command = [*compiler, *_FLAGS.split(), *more_flags, *sources, "-ldl", "-o", str(library)]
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
    digest = hashlib.sha256(repr((_FLAGS, platform.machine(), platform.libc_ver())).encode())
    for source in sorted(SOURCES.glob("*.[ch]")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]
