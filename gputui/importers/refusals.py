"""Files that gputui recognises and does not read, and what to open instead."""

import re

NVPROF = (
    "it is from nvprof, which gputui does not read; profile with `nsys profile COMMAND`, and open"
    " that report"
)
_QUERY = (
    "log with `nvidia-smi --query-gpu=timestamp,index,utilization.gpu,memory.used,power.draw"
    " --format=csv -l 1`"
)
# A sign in the file's first text, what the file then is, and the remedy.
_UNREAD = (
    (r'\A\s*\{\s*"rocprofiler-sdk-tool"', "rocprofv3's JSON",
     "run rocprofv3 with --output-format csv, or open its .db"),
    (r"^=+NVSMI LOG=+|<nvidia_smi_log>", "a log of nvidia-smi -q", _QUERY),
    (r"^.{0,40}\bgpu[ ,]+pid[ ,]+type\b", "a log of nvidia-smi pmon",
     "log with `nvidia-smi dmon -o DT`; `gputui record` keeps the processes too"),
    (r"\A\n(?s:.{1,200}?)/(host|device):(CPU|GPU|TPU|metadata|CUPTI)",
     "an .xplane.pb of JAX or TensorFlow",
     "run the program under `gputui record --kernels --` or `nsys profile`"),
    (r"^ *(Time ?\(%\) +Total Time|Start ?\(\w+\) +Duration|\| *Time ?\(%\) *\| *Total Time)",
     "a text table of nsys stats", "add --format csv, or open the .sqlite"),
    (r'\A\s*\[\s*\{\s*"(Time ?\(%\)|Start \(ns\))"', "the JSON of nsys stats",
     "use --format csv, or open the .sqlite"),
    (r"=+ ROCm System Management Interface =+", "rocm-smi's text",
     "log with `date; rocm-smi --showuse --showpower --showmeminfo vram --csv` in a loop"),
    (r"\| AMD-SMI |^GPU: [0-9]+\n +[A-Z_]+:|^(TIMESTAMP +)?GPU +(XCP +)?POWER +(PWR_CAP|GPU_T)",
     "amd-smi's text", "log with `amd-smi monitor --watch 1 --csv`"),
)  # fmt: skip
_NVPROF = (
    r'^"?(==[0-9]+==|========) (NVPROF is|Profiling (result|application))'
    r'|^"?(Type"?,"?Time\(%\)|Start"?,"?Duration"?,"?Grid X)'
)


def refusal(head: str) -> str | None:
    if re.search(_NVPROF, head, re.MULTILINE):
        return NVPROF
    for sign, name, remedy in _UNREAD:
        if re.search(sign, head, re.MULTILINE):
            return f"it is {name}, which gputui does not read; {remedy}"
    return None
