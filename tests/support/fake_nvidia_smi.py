"""`nvidia-smi --query-gpu=... --format=csv -lms N`, replaying a capture on several GPUs.

Its first arguments are the capture, the number of GPUs, and the seconds that its clock is ahead.
"""

import itertools
import sys
import time
from datetime import datetime
from pathlib import Path

_LONG_NAMES = {"clocks.sm": "clocks.current.sm", "clocks.mem": "clocks.current.memory"}


def main(capture, gpus, ahead, query, _format, _flag, milliseconds):
    header, *rows = (line.split(", ") for line in Path(capture).read_text().splitlines())
    names = [title.split(" [")[0] for title in header]
    titles = dict(zip(names, header, strict=True))
    asked = [_LONG_NAMES.get(name, name) for name in query.partition("=")[2].split(",")]
    print(", ".join(titles.get(name, name) for name in asked))
    for row in itertools.cycle(rows):
        now = datetime.fromtimestamp(time.time() + float(ahead)).astimezone()
        for index in range(int(gpus)):
            cells = dict(zip(names, row, strict=True)) | {
                "timestamp": f"{now:%Y/%m/%d %H:%M:%S.%f}"[:-3],
                "index": str(index),
                "pci.bus_id": f"00000000:{index:02X}:06.0",
            }
            print(", ".join(cells.get(name, "[N/A]") for name in asked), flush=True)
        time.sleep(int(milliseconds) / 1000)


if __name__ == "__main__":
    main(*sys.argv[1:])
