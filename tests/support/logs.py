"""Small logs as nvidia-smi writes them, and timelines as plain lists."""

from datetime import datetime, timezone

import numpy as np

from gputui.model.catalogue import BUILT_IN
from gputui.model.system import HOST

START = 1_768_471_200.0  # 2026-01-15 10:00:00 UTC
MODIFIED = START + 3600
CENTRAL_EUROPE = "CET-1CEST,M3.5.0,M10.5.0/3"

QUERY = """\
timestamp, index, name, utilization.gpu [%], memory.used [MiB], power.draw [W], temperature.gpu
2026/01/15 10:00:00.100, 0, NVIDIA H100, 10 %, 1200 MiB, 71.72 W, 35
2026/01/15 10:00:00.123, 1, NVIDIA H100, 90 %, 70000 MiB, 650.10 W, 70
2026/01/15 10:00:01.104, 0, NVIDIA H100, 20 %, 1200 MiB, 80.00 W, 36
2026/01/15 10:00:01.127, 1, NVIDIA H100, 95 %, 70001 MiB, [N/A], 71
2026/01/15 10:00:02.108, 0, NVIDIA H100, 30 %, 1300 MiB, 99.50 W, 37
2026/01/15 10:00:02.131, 1, NVIDIA H100, 100 %, 70002 MiB, 699.99 W, 72
"""
DMON = """\
#Date        Time         gpu    pwr  gtemp  mtemp     sm    mem   mclk   pclk     fb
#YYYYMMDD    HH:MM:SS     Idx      W      C      C      %      %    MHz    MHz     MB
 20260115    10:00:00       0     71     35      -     10      1   2619    345   1200
 20260115    10:00:00       1    650     70      -     90     40   2619   1980  70000
 20260115    10:00:01       0     80     36      -     20      2   2619    345   1200
 20260115    10:00:01       1      -     71      -     95     41   2619   1980  70001
 20260115    10:00:02       0     99     37      -     30      3   2619    345   1300
 20260115    10:00:02       1    699     72      -    100     42   2619   1980  70002
"""
OWN = """\
time,elapsed_s,gpu,label,gpu_util_pct,mem_used_mib,power_w,cpu_pct
2026-01-15T10:00:00.100+00:00,0.0,0,,10,1200,71.72,5.5
2026-01-15T10:00:00.100+00:00,0.0,1,,90,70000,650.1,5.5
2026-01-15T10:00:01.104+00:00,1.004,0,train,20,1200,80,6
2026-01-15T10:00:01.104+00:00,1.004,1,train,95,70001,,6
2026-01-15T10:00:02.108+00:00,2.008,0,train,30,1300,99.5,7
2026-01-15T10:00:02.108+00:00,2.008,1,train,100,70002,699.99,7
"""
LOADS = [[10, 20, 30], [90, 95, 100]]
"""Of each GPU, in all three."""


def stamp(seconds, form="%Y/%m/%d %H:%M:%S.%f"):
    text = datetime.fromtimestamp(START + seconds, timezone.utc).strftime(form)
    return text[:-3] if form.endswith("%f") else text


def table(header, rows, separator=", "):
    return "".join(f"{line}\n" for line in (header, *(separator.join(map(str, r)) for r in rows)))


def without_header(log):
    return log.split("\n", 2 if log.startswith("#") else 1)[-1]


def series(timeline, metric="gpu_util_pct"):
    """A list for each GPU, or the host's list. Missing is None."""

    def values(key):
        exact = timeline.values(key, metric).astype(float).round(timeline.decimals(metric))
        return [None if np.isnan(value) else value for value in exact.tolist()]

    if metric in BUILT_IN.host:
        return values(HOST)
    return [values(gpu.key) for gpu in timeline.system.gpus]


def seconds(timeline):
    return (timeline.times - START).round(3).tolist()


def contents(timeline):
    metrics = timeline.blocks[0].layout.places
    labels = [(label.name, label.start, label.end) for label in timeline.labels.values()]
    return seconds(timeline), {m: series(timeline, m) for m in metrics}, labels, timeline.warnings
