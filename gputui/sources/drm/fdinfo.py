"""What the kernel says about one open handle to a GPU."""

import re
from collections.abc import Mapping
from typing import NamedTuple

_AMOUNT = re.compile(r"(\d{1,20})\s*(KiB|MiB|ns)?")
_SIZES = {"KiB": 2**10, "MiB": 2**20}
# They describe the same buffers, so only the best that a region has counts.
_MEMORY_KEYS = "drm-total-", "drm-memory-", "drm-resident-"


class Engine(NamedTuple):
    busy: int
    """Nanoseconds, or cycles where there is a `clock`."""
    clock: int | None
    """Cycles that have passed, busy or not."""
    capacity: int


class Client(NamedTuple):
    driver: str
    bus_id: str | None
    id: str | None
    """The same for all handles that were duplicated, inherited or passed on."""
    engines: Mapping[str, Engine]
    memory: Mapping[str, int]
    """Bytes by region."""


def parse_fdinfo(text: str) -> Client | None:
    pairs = (line.partition(":")[::2] for line in text.splitlines() if line.startswith("drm-"))
    fields = {key: value.strip() for key, value in pairs}
    if "drm-driver" not in fields:
        return None
    amounts = {
        key: int(found[1]) * _SIZES.get(found[2], 1)
        for key, value in fields.items()
        if (found := _AMOUNT.fullmatch(value))
    }

    def take(prefix: str) -> dict[str, int]:
        keys = [key for key in amounts if key.startswith(prefix)]
        return {key.removeprefix(prefix): amounts.pop(key) for key in keys}

    # The longer prefixes go first.
    capacities, clocks = take("drm-engine-capacity-"), take("drm-total-cycles-")
    cycles = {name: count for name, count in take("drm-cycles-").items() if name in clocks}
    engines = {
        name: Engine(busy, clocks[name] if name in cycles else None, capacities.get(name) or 1)
        for name, busy in (take("drm-engine-") | cycles).items()
    }
    memory = {region: size for key in _MEMORY_KEYS for region, size in take(key).items()}
    return Client(
        fields["drm-driver"], fields.get("drm-pdev"), fields.get("drm-client-id"), engines, memory
    )
