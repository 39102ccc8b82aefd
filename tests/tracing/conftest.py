import os
import subprocess
from importlib import metadata
from pathlib import Path

import pytest

from gputui.tracing.injection import SOURCES
from tests.support.needs import lacking, program

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def built(tmp_path_factory, worker_id):
    """A folder for what is compiled, which all workers share."""
    own = tmp_path_factory.getbasetemp()
    (folder := (own if worker_id == "master" else own.parent) / "built").mkdir(exist_ok=True)
    return folder


@pytest.fixture(autouse=True)
def _one_cache(own_home, built, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(built))


def compiled(target, *arguments):
    if not target.exists():
        own = target.with_name(f"{os.getpid()}.new")
        subprocess.run([program("cc"), *arguments, "-o", own], check=True)
        own.replace(target)
    return target


@pytest.fixture
def fake_cuda(built, monkeypatch):
    """One file under both names, so that the driver and CUPTI share their state."""
    (folder := built / "cuda").mkdir(exist_ok=True)
    flags = "-shared", "-fPIC", "-pthread", "-Wl,-soname,libcuda.so.1", f"-I{SOURCES}"
    driver = compiled(folder / "libcuda.so.1", HERE / "fake_cuda.c", *flags, "-ldl")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
    monkeypatch.setenv("GPUTUI_CUPTI", str(driver))
    return driver


@pytest.fixture
def nvtx(monkeypatch):
    """NVIDIA's own library."""
    try:
        files = metadata.files("nvidia-nvtx-cu12")
    except metadata.PackageNotFoundError:
        lacking("nvidia-nvtx-cu12 from PyPI")
    library = next(file for file in files if file.name.endswith(".so.1"))
    monkeypatch.setenv("NVTX_LIBRARY", str(library.locate()))


@pytest.fixture
def opencl_program(built):
    if not all(map(os.path.exists, ("/etc/OpenCL/vendors/pocl.icd", "/usr/include/CL/cl.h"))):
        lacking("pocl-opencl-icd and ocl-icd-opencl-dev")
    return str(compiled(built / "opencl_program", HERE / "opencl_program.c", "-lOpenCL", "-ldl"))
