"""Prints a report as ncu's raw page, with NVIDIA's `ncu_report` package.

It runs as a process of its own, since a damaged report can crash that package's native code.
"""

import csv
import sys
from importlib import import_module
from typing import Any

_IDENTITY = "ID", "Process ID", "Kernel Name", "Stream", "Device"
_NO_PROCESS = 0
"""The package does not tell it."""


def _cell(metric: Any) -> str:
    value = None if metric is None else metric.value()
    return "" if value is None else f"{value:f}" if isinstance(value, float) else str(value)


def main(path: str) -> None:
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_ALL)
    report = import_module("ncu_report").load_report(path)
    written: list[str] = []
    for number, action in enumerate(action for stretch in report for action in stretch):
        names = [name for name in action.metric_names() if "__" in name]
        metrics = [action.metric_by_name(name) for name in names]
        if names != written:
            writer.writerow([*_IDENTITY, *(written := names)])
            writer.writerow([""] * len(_IDENTITY) + [metric.unit() for metric in metrics])
        place = "launch__stream_id", "device__attribute_device_index"
        stream, device = (_cell(action.metric_by_name(name)).partition(".")[0] for name in place)
        name = action.name(action.NameBase_DEMANGLED)
        writer.writerow([number, _NO_PROCESS, name, stream, device, *map(_cell, metrics)])


if __name__ == "__main__":
    main(sys.argv[-1])
