"""Runs the APIs' own tools, so that a driver that crashes or hangs takes only them with it."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import IO, NamedTuple

from gputui.errors import cause
from gputui.sources.apis.devices import Device
from gputui.sources.apis.opencl import read_clinfo
from gputui.sources.apis.vulkan import read_vulkaninfo

PATIENCE_S = 30.0
_MOST_BYTES = 16 << 20


class _Api(NamedTuple):
    name: str
    command: tuple[str, ...]
    package: str
    read: Callable[[str], list[Device]]


_APIS = (
    _Api("Vulkan", ("vulkaninfo",), "vulkan-tools", read_vulkaninfo),
    _Api("OpenCL", ("clinfo", "--raw"), "clinfo", read_clinfo),
)


class Probe(NamedTuple):
    api: str
    devices: list[Device]
    problem: str | None = None
    """Why there are none, or may be more."""


def probe_apis() -> list[Probe]:
    with ThreadPoolExecutor() as pool:
        return list(pool.map(_probe, _APIS))


def _probe(api: _Api) -> Probe:
    tool, *arguments = api.command
    if not (program := shutil.which(tool)):
        return Probe(api.name, [], f"{tool} is not installed; install the package {api.package}")
    try:
        # Files, since a pipe's end never comes while a process is stuck in a driver.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            failure = _run([program, *arguments], output, errors)
            devices, last_words = api.read(_text(output)), _text(errors).strip().splitlines()[-1:]
    except OSError as error:
        return Probe(api.name, [], f"cannot run {tool}: {cause(error)}")
    if failure:
        said = "".join(f" ({line[-200:]})" for line in last_words)
        return Probe(api.name, devices, f"{tool} {failure}{said}; a driver is missing or broken")
    return Probe(api.name, devices, None if devices else f"no {api.name} driver has a device")


def _run(command: list[str], output: IO[bytes], errors: IO[bytes]) -> str | None:
    """How it failed, if it did."""
    # With a display, vulkaninfo opens a window on it, and gives up altogether if it cannot.
    displays = "DISPLAY", "WAYLAND_DISPLAY"
    environment = {name: value for name, value in os.environ.items() if name not in displays}
    process = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, env=environment
    )
    try:
        status = process.wait(PATIENCE_S)
    except subprocess.TimeoutExpired:
        process.kill()  # And no waiting for it, which could be for ever.
        return f"did not finish in {PATIENCE_S:g} s"
    return f"crashed with signal {-status}" if status < 0 else "failed" if status else None


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read(_MOST_BYTES).decode(errors="replace").replace("\r\n", "\n")
