"""The type and licence of a virtual GPU, seen from its guest or from its host."""

from collections import Counter
from typing import Any, NamedTuple

import pynvml as nvml

from gputui.sources.nvidia.calls import Handle, attempt

_MODES = {1: "passed through", 2: "vGPU guest", 3: "vGPU host", 4: "vSGA host"}
_GUEST, _HOST = 2, 3
_EXPIRY_IS_VALID = 2


class Virtualisation(NamedTuple):
    details: dict[str, str]
    licence_warning: str | None
    has_licences: bool


def virtualisation(handle: Handle) -> Virtualisation:
    mode = attempt(nvml.nvmlDeviceGetVirtualizationMode, handle)
    features = attempt(_licensable_features, handle) or []
    licence = "; ".join(map(_feature, features))
    details = {
        "Virtualisation": _MODES.get(mode or 0),
        # In a guest, the GPU is named after its type.
        "vGPU type": attempt(nvml.nvmlDeviceGetName, handle) if mode == _GUEST else None,
        "vGPUs": attempt(_guests, handle) if mode == _HOST else None,
        "Licence": licence,
    }
    return Virtualisation(
        {name: text for name, text in details.items() if text},
        licence_warning=None if all(it.featureState for it in features) else licence,
        has_licences=bool(features) or mode in (_GUEST, _HOST),
    )


def _licensable_features(handle: Handle) -> list[Any]:
    answer = nvml.nvmlDeviceGetGridLicensableFeatures(handle)
    features = answer.gridLicensableFeatures[: answer.licensableFeaturesCount]
    return [it for it in features if answer.isGridLicenseSupported and it.featureEnabled]


def _feature(feature: Any) -> str:
    if not feature.featureState:
        return f"{feature.productName}: unlicensed, so the driver may limit its speed"
    expiry = feature.licenseExpiry
    until = f" until {expiry.year}-{expiry.month:02}-{expiry.day:02}"
    return f"{feature.productName}: licensed{until if expiry.status == _EXPIRY_IS_VALID else ''}"


def _guests(handle: Handle) -> str:
    kinds: Counter[str] = Counter()
    for guest in nvml.nvmlDeviceGetActiveVgpus(handle):
        name = nvml.nvmlVgpuTypeGetName(nvml.nvmlVgpuInstanceGetType(guest))
        licence = attempt(nvml.nvmlVgpuInstanceGetLicenseInfo, guest)
        state = "" if licence is None else " (licensed)" if licence.isLicensed else " (unlicensed)"
        kinds[name + state] += 1
    return ", ".join(f"{count} x {kind}" for kind, count in kinds.items()) or "none running"
