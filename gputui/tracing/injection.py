"""Makes all ready to trace a command, or says what is missing, before it starts."""

import os
import shutil
import tempfile
from pathlib import Path

from gputui.errors import GputuiError, cause
from gputui.tracing import variables
from gputui.tracing.libraries import (
    cupti_candidates,
    system_libraries,
    takes_layers,
    tracer_library,
)
from gputui.tracing.rings import Switch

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
            self.folder = Path(tempfile.mkdtemp(prefix="trace-", dir=home)).absolute()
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
        shutil.rmtree(self.folder, ignore_errors=True)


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
