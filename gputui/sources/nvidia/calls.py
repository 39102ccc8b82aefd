"""What NVML's errors mean, in one place."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import pynvml as nvml

from gputui.model.system import State
from gputui.sources.protocol import Unavailable

T = TypeVar("T")
Handle = Any
Reader = Callable[[], Mapping[str, float]]
MIB = 2**20

_LASTING = {
    nvml.NVML_ERROR_NOT_SUPPORTED: "not supported by this GPU",
    nvml.NVML_ERROR_INVALID_ARGUMENT: "not supported by this GPU",
    nvml.NVML_ERROR_FUNCTION_NOT_FOUND: "the driver is too old",
    nvml.NVML_ERROR_ARGUMENT_VERSION_MISMATCH: "the driver is too old",
    nvml.NVML_ERROR_NO_PERMISSION: "no permission",
}
_MEMBERS = {1: "uiVal", 2: "ulVal", 3: "ullVal", 4: "sllVal", 5: "siVal", 6: "usVal"}
"""Of a field's value, by its type."""
_GONE = {
    nvml.NVML_ERROR_GPU_IS_LOST,
    nvml.NVML_ERROR_DRIVER_NOT_LOADED,
    nvml.NVML_ERROR_RESET_REQUIRED,
}


def attempt(call: Callable[..., T], *arguments: Any) -> T | None:
    """The answer, or None where there is none. Raises `Unavailable` if the GPU is gone."""
    try:
        return call(*arguments)
    except nvml.NVMLError as error:
        _raise_if_gone(error)
    except UnicodeDecodeError:
        pass  # Some drivers answer with junk, which the bindings decode strictly.
    return None


def first_supported(candidates: Sequence[Callable[[], T]]) -> Callable[[], T] | str:
    """The first call that this GPU and driver have, or why there is none."""
    reasons = []
    for call in candidates:
        try:
            call()
        except nvml.NVMLError as error:
            _raise_if_gone(error)
            if error.value in _LASTING:
                reasons.append(_LASTING[error.value])
                continue
        return call
    return reasons[-1]


def field_values(gpu: Handle, asked: Sequence[tuple[int, int]]) -> dict[tuple[int, int], int]:
    """Of whole numbers, by field and scope. The call can succeed while a field fails."""
    answers = attempt(nvml.nvmlDeviceGetFieldValues, gpu, list(asked)) or ()
    return {
        field: getattr(answer.value, _MEMBERS[answer.valueType])
        for field, answer in zip(asked, answers, strict=False)
        if not answer.nvmlReturn and answer.valueType in _MEMBERS
    }


def read_all(readers: Iterable[Reader]) -> dict[str, float]:
    values: dict[str, float] = {}
    for reader in readers:
        values.update(attempt(reader) or {})
    return values


def _raise_if_gone(error: nvml.NVMLError) -> None:
    if error.value in _GONE:
        raise Unavailable(State.LOST) from error
