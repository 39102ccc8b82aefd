"""Holds the tracer's own declarations against the vendors' headers, by compiling both together.

    python -m tests.tracing.check_layouts INCLUDE_FOLDER...

The folders are those of a CUDA toolkit, or of NVIDIA's wheels for CUPTI, the runtime and crt.
"""

import re
import subprocess
import sys
from pathlib import Path

from gputui.tracing.injection import SOURCES

_SPAN = "start=start end=end device=deviceId stream=streamId"
_RECORDS = {
    "Kernel": ("kernel_record", f"{_SPAN} grid=gridX block=blockX name=name"),
    "Memcpy": ("copy_record", f"{_SPAN} bytes=bytes direction=copyKind"),
    "MemcpyPtoP": ("copy_record", f"{_SPAN} bytes=bytes direction=copyKind"),
    "Memset": ("copy_record", f"{_SPAN} bytes=bytes"),
}


def cupti_facts(folders):
    theirs = "".join(it.read_text() for f in folders for it in Path(f).glob("cupti_activity*.h"))
    for record, (ours, fields) in _RECORDS.items():
        newest = max(map(int, re.findall(rf"}} CUpti_Activity{record}(\d+);", theirs)))
        for own, its in (pair.split("=") for pair in fields.split()):
            yield (
                f"offsetof(struct {ours}, {own})",
                f"offsetof(CUpti_Activity{record}{newest}, {its})",
            )
    for kind in set(re.findall(r"KIND_\w+", (SOURCES / "cupti.h").read_text())):
        yield kind, f"CUPTI_ACTIVITY_{kind}"
    yield "FLUSH_FORCED", "CUPTI_ACTIVITY_FLAG_FLUSH_FORCED"


def opencl_facts():
    for name in re.findall(r"\b((?:cl|CL_)\w+)_ =", (SOURCES / "opencl.h").read_text()):
        place = f"offsetof(cl_icd_dispatch, {name}) / sizeof(void *)"
        yield f"{name}_", name if name.isupper() else place


def agree(headers, facts, folders=()):
    lines = ["#define CL_TARGET_OPENCL_VERSION 300", *(f"#include <{it}>" for it in headers)]
    lines += (f'_Static_assert((long)({ours}) == (long)({its}), "{ours}");' for ours, its in facts)
    command = ["cc", "-fsyntax-only", "-xc", "-", *(f"-I{folder}" for folder in folders)]
    return not subprocess.run(command, input="\n".join(lines), text=True).returncode


if __name__ == "__main__":
    folders = sys.argv[1:]
    facts = list(cupti_facts(folders))
    if not agree(["cupti_activity.h", SOURCES / "cupti.h"], facts, folders):
        sys.exit(1)
    print(f"{len(facts)} offsets and constants agree")
