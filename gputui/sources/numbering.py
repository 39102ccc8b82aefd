"""Says how a program's device numbers relate to gputui's."""

import os
from collections.abc import Sequence

from gputui.model.system import NUMBERING, Gpu

_VISIBLE = "CUDA_VISIBLE_DEVICES"
_OTHER_VARIABLES = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"


def numbering_details(gpus: Sequence[Gpu]) -> dict[str, str]:
    nvidia = [gpu for gpu in gpus if gpu.is_nvidia]
    names = [_VISIBLE] * bool(nvidia) + [*_OTHER_VARIABLES] * (len(nvidia) < len(gpus))
    details = {name: _shown(os.environ[name]) for name in names if name in os.environ}
    if note := nvidia and _cuda_note(nvidia):
        details[NUMBERING] = note
    return details


def _shown(value: str) -> str:
    """UUIDs may be cut short, and then `--anonymize` would not know them."""
    entries = ("a UUID" if _is_uuid(entry) else entry for entry in value[:1000].split(","))
    return ",".join(entries) or "empty"


def _cuda_note(gpus: Sequence[Gpu]) -> str | None:
    by_bus = os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    if (visible := os.environ.get(_VISIBLE)) is None:
        models = {gpu.name for gpu in gpus if gpu.uuid and gpu.instance is None}
        if len(models) < 2 or by_bus:
            return None
        return "as in nvidia-smi; a program's cuda:N may differ, since CUDA puts the fastest first"
    if visible.strip() in ("", "-1"):
        return f"as in nvidia-smi; {_VISIBLE} hides them all from programs"
    # CUDA does not count a GPU that it may not open, and MIG has rules of its own.
    countable = by_bus and all(gpu.uuid and gpu.instance is None for gpu in gpus)
    found = [_named(entry.strip(), gpus, by_index=countable) for entry in visible.split(",")]
    if not all(found):
        return f"as in nvidia-smi; a program's cuda:N may differ, since {_VISIBLE} is set"
    pairs = (f"cuda:{place} is GPU {gpu.tag}" for place, gpu in enumerate(filter(None, found)))
    return f"as in nvidia-smi; by {_VISIBLE}, {', '.join(pairs)}"


def _named(entry: str, gpus: Sequence[Gpu], *, by_index: bool) -> Gpu | None:
    if _is_uuid(entry):
        matches = [gpu for gpu in gpus if (gpu.uuid or "").startswith(entry)]
    else:
        matches = [gpu for gpu in gpus if by_index and str(gpu.index) == entry]
    return matches[0] if len(matches) == 1 else None


def _is_uuid(entry: str) -> bool:
    return entry.strip().startswith(("GPU-", "MIG-"))
