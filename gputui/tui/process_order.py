"""How the process list is sorted and filtered, and the text of its cells."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from gputui.model.processes import Usage
from gputui.units import MISSING, format_value

# What is unknown comes last.
_SORT_KEYS: dict[str, Callable[[Usage], tuple[bool, int | str]]] = {
    "Memory": lambda it: (it.mem_used_mib is None, -(it.mem_used_mib or 0)),
    "Load": lambda it: (it.gpu_util_pct is None, -(it.gpu_util_pct or 0)),
    "GPU": lambda _: (False, 0),
    "PID": lambda it: (False, it.process.pid),
    "User": lambda it: (not it.process.user, it.process.user or ""),
    "Job": lambda it: (not it.process.group, it.process.group or ""),
    "Command": lambda it: (not it.process.command, it.process.command or ""),
}
SORT_COLUMNS = tuple(_SORT_KEYS)

NUMBER_COLUMNS = "PID", "Memory", "Load"


def process_cells(usage: Usage, tags: Mapping[str, str]) -> dict[str, str]:
    process = usage.process
    return {
        "GPU": tags[usage.gpu],
        "PID": str(process.pid),
        "User": process.user or MISSING,
        "Memory": format_value(usage.mem_used_mib, "MiB"),
        "Load": format_value(usage.gpu_util_pct, "%"),
        "Job": process.group or "",
        "Command": "▸ " * process.own + process.description,
    }


@dataclass
class ProcessOrder:
    column: str = SORT_COLUMNS[0]
    filter: str = ""

    def apply(self, usages: Iterable[Usage], tags: Mapping[str, str]) -> list[Usage]:
        """`tags` names the GPUs to include, in their order."""
        places = {key: place for place, key in enumerate(tags)}
        words = self.filter.casefold().split()
        kept = [it for it in usages if it.gpu in tags and all(w in _text(it) for w in words)]
        return sorted(kept, key=lambda it: (_SORT_KEYS[self.column](it), places[it.gpu]))


def _text(usage: Usage) -> str:
    process = usage.process
    return (
        f"{process.pid} {process.user or ''} {process.group or ''} {process.description}".casefold()
    )
