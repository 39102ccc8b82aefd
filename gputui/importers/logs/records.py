"""Logs that are no tables. Each reader turns lines into records: rows with named cells."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from gputui.importers.limits import MAX_LEADING_LINES, MAX_PROFILE_LINE_LENGTH, check_limit
from gputui.importers.logs.headers import SMI_ERROR, find_header
from gputui.model.processes import BOTH, COMPUTE, GRAPHICS, Process, Usage
from gputui.sources.secrets import masked_text
from gputui.text import plain

Record = dict[str, str]
Lines = Iterable[tuple[int, str]]
Items = Iterator[tuple[int, Record | tuple[Usage, ...] | str]]
"""By line: a row, all processes by their GPUs' indices, or perhaps a date, an error or noise."""

_SMI_TITLE = re.compile(r"\| NVIDIA-SMI [0-9.]+ +(?:(?:Driver|KMD) Version: ([0-9.]+))?")
_SMI_DATE = re.compile(r"[A-Z][a-z]{2} [A-Z][a-z]{2} +\d\d? \d\d:\d\d:\d\d \d{4}")
_SMI_GPU = re.compile(r"(\d{1,3})\.? +(.*?)(?: (?:On|Off|N/A|TCC|WDDM|MCDM))?")
_SMI_BUS = re.compile(r"\w{4,8}:\w\w:\w\w\.\d")
_SMI_POWER = re.compile(r"(\S+) (\S+)(?: \S+)? (\S+) / (\S+)")
_SMI_MEMORY = re.compile(r"(?:\d+% )?(.*?)(?: / (.*))?")
_SMI_LOAD = re.compile(r"Not Supported|\S*")
_SMI_PROCESS = re.compile(
    r"(\d{1,3}) (?:(?:N/A|\d+) (?:N/A|\d+) )?(\d{1,10}) (?:([CGMO](?:\+[CGMO])*) )?(.*?)"
    r" (?:(\d{1,9})Mi?B|N/A)"
)
_KINDS = {"C": COMPUTE, "M+C": COMPUTE, "G": GRAPHICS, "C+G": BOTH}
_LONGEST_CELL = 200

_TEGRA_RAM = re.compile(r"\bRAM (\d+)/(\d+)(MB|kB) \(lfb ")
_TEGRA_DATE = re.compile(r"(\d\d)-(\d\d)-(\d{4}) ")
_TEGRA_CORES = re.compile(r"\b(?:CPU|cpu) \[([^\[\]]*)\]")
_TEGRA_CELLS = {
    "{} load": re.compile(r"\b([A-Z]\w*?)(?:_FREQ)? (\d+)%"),
    "{} clock": re.compile(r"\b(GR3D|EMC)(?:_FREQ)? (?:\d+%)?@\[?(\d+)[ ,\]]"),
    "{} temperature": re.compile(r"\b(\w+)@(-?[\d.]+)C"),
    "{}": re.compile(r"\b([A-Z]\w*) (\d+)(?:mW)?/\d"),
}
_POWERED_OFF = "-256"

_JSON_TEXT = re.compile(r'"(?:[^"\\]|\\.)*"?')
_CARD = re.compile(r"card\d+")
_DEEPEST = 8


def _smi_tables(lines: Lines) -> Items:
    """A GPU takes two lines: who it is, and then its readings."""
    about: Record = {}
    gpu: Record = {}
    listed: list[Usage] | None = None
    above = ""
    for number, line in lines:
        cells = [" ".join(cell.split())[:_LONGEST_CELL] for cell in line.split("|")[1:-1]]
        named, gpu = gpu, {}
        if title := _SMI_TITLE.search(line):
            facts = {"timestamp": above, "driver_version": title[1]}
            about, listed, above = {name: it for name, it in facts.items() if it}, None, ""
        elif len(cells) == 3 and named:
            yield number, {**about, **named, **_readings(cells)}
        elif len(cells) == 3 and (bus := _SMI_BUS.match(cells[1])):
            if who := _SMI_GPU.fullmatch(cells[0]):
                gpu = {"index": who[1], "name": who[2], "pci.bus_id": bus[0]}
        elif len(cells) == 1 and cells[0].startswith(("Processes:", "Compute processes:")):
            listed = []
        elif listed is not None and len(cells) == 1 and (it := _SMI_PROCESS.fullmatch(cells[0])):
            listed.append(_usage(*it.groups()))
        elif len(cells) == 1 and cells[0].endswith("Not Supported"):
            listed = None  # Unknown, which is not empty.
        elif listed is not None and line.rstrip().endswith("---+"):
            yield number, tuple(listed)
            listed = None
        elif not cells and (found := _SMI_DATE.search(line)):
            above = found[0]
        elif SMI_ERROR.match(line):
            yield number, line


@lru_cache(4096)
def _usage(gpu: str, pid: str, kind: str, name: str, memory: str | None) -> Usage:
    process = Process(int(pid), command=masked_text(plain(name)))
    return Usage(process, gpu, int(memory) if memory else None, None, _KINDS.get(kind))


def _readings(cells: list[str]) -> Record:
    names = "fan.speed", "temperature.gpu", "power.draw", "power.limit"
    power, memory = _SMI_POWER.fullmatch(cells[0]), _SMI_MEMORY.fullmatch(cells[1])
    load = _SMI_LOAD.match(cells[2])
    # What does not fit is left whole, to be told as unreadable.
    found = dict(zip(names, power.groups() if power else [cells[0]] * 4, strict=True))
    sizes = memory.groups("") if memory else ("", "")
    found |= {"memory.used": sizes[0], "memory.total": sizes[1]}
    return found | {"utilization.gpu": load[0] if load else ""}


def _tegrastats(lines: Lines) -> Items:
    for number, line in lines:
        if not (ram := _TEGRA_RAM.search(line)) or not (cores := _TEGRA_CORES.search(line)):
            yield number, line
            continue
        when = _TEGRA_DATE.sub(r"\3-\1-\2 ", line[: ram.start()]).strip(" \t[]|,:")
        record = {"timestamp": when} if when else {}
        record |= {"index": "0", "RAM used": ram[1] + ram[3], "RAM total": ram[2] + ram[3]}
        loads = [int(it) for it in re.findall(r"\b(\d{1,3})%", cores[1])]
        record["CPU load"] = f"{sum(loads) / len(loads):.1f}" if loads else ""
        record["CPU busiest"] = str(max(loads, default=""))
        for form, pattern in _TEGRA_CELLS.items():
            for name, value in pattern.findall(line, ram.end()):
                # AGX Xavier calls a rail just GPU.
                column = form.format(name.upper()) + " power" * (form == "{}" and name == "GPU")
                record[column] = "" if value == _POWERED_OFF else value
        yield number, record


def _json_documents(lines: Lines) -> Items:
    """One after another or in a list, each on one line or on many."""
    held: list[str] = []
    first = depth = size = 0
    for number, line in lines:
        if held and line.startswith(("{", "[")):  # The last was cut off.
            yield first, held[0]
            yield number - 1, held[-1] if '"' not in held[-1] and len(held) > 1 else ""  # A date?
            held = []
        if not held:
            first, depth, size = number, 0, 0
            if "{" not in line:
                yield number, line
                continue
        held.append(line)
        check_limit(size := size + len(line), MAX_PROFILE_LINE_LENGTH, "characters in a sample")
        bare = _JSON_TEXT.sub("", line) if "{" in line or "}" in line else ""
        if (depth := depth + bare.count("{") - bare.count("}")) <= 0:
            yield from ((first, it) for it in _decoded("\n".join(held)) or held[:1])
            held = []
    yield from ((first, line) for line in held[:1])


def _decoded(text: str) -> list[Record]:
    before = text[: text.index("{")].strip(" \t[],:")
    documents = None
    with suppress(ValueError, RecursionError):
        documents = json.loads(f"[{text[text.index('{') : text.rindex('}') + 1]}]", parse_float=str)
    return list(_gpus_in(documents, {"timestamp": before} if before else {}, _DEEPEST))


def _gpus_in(value: Any, outer: Record, depth: int) -> Iterator[Record]:
    """amd-smi's have the key `gpu`, and rocm-smi's are under `card0` and so on."""
    if depth and type(value) is list:
        for item in value:
            yield from _gpus_in(item, outer, depth - 1)
    elif depth and type(value) is dict:
        if type(value.get("gpu")) is int:
            yield outer | dict(_flattened(value))
            return
        outer = outer | {key: str(value[key]) for key in ("timestamp", "time") if key in value}
        for key, item in value.items():
            if _CARD.fullmatch(key) and type(item) is dict:
                yield {**outer, "device": key, **dict(_flattened(item))}
            else:
                yield from _gpus_in(item, outer, depth - 1)


def _flattened(section: dict[str, Any], *path: str) -> Iterator[tuple[str, str]]:
    """Under the names that amd-smi's CSV has: `clock.gfx_0.clk` is `gfx_0_clk`."""
    for key, value in section.items():
        name = "_".join((*path[1:], key))
        if type(value) is dict and "value" in value:
            is_missing = value["value"] == "N/A"
            yield name, "" if is_missing else f"{value['value']} {value.get('unit', '')}"
        elif type(value) is dict and len(path) < 2:
            yield from _flattened(value, *path, key)
        elif type(value) in (str, int):
            yield name, str(value)


_READERS: dict[re.Pattern[str], Callable[[Lines], Items]] = {
    _TEGRA_RAM: _tegrastats,
    re.compile(r'"gpu": ?\d+,|"card\d+": ?\{'): _json_documents,
    _SMI_TITLE: _smi_tables,
}
"""By a sign in the log's first text."""


def reader_for(head: str) -> Callable[[Lines], Items] | None:
    """None for a table with a header, which a job's output may have among anything else."""
    readers = [(found.start(), it) for sign, it in _READERS.items() if (found := sign.search(head))]
    if not readers:
        return None
    lines = head.split("\n")[:MAX_LEADING_LINES]
    others = (it for it in lines if not re.search(r'\||": |\(lfb ', it))
    return None if any(map(find_header, others)) else min(readers, key=lambda it: it[0])[1]
