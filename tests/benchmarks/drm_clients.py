"""What finding AMD and Intel GPU clients costs among 5,000 processes, on the real /proc.

It starts them, each with 20 open files, and ends them. None holds a GPU.
"""

import argparse
import os
import statistics
import subprocess
import time
from unittest.mock import patch

from gputui.sources.drm import scanner
from gputui.sources.drm.scanner import FdScanner

ROUNDS = 200


def milliseconds(call):
    start = time.process_time()
    call()
    return 1000 * (time.process_time() - start)


def measure(title):
    finder = FdScanner()
    first = milliseconds(finder.find)
    costs, tours = [], 0
    for _ in range(ROUNDS):
        tours += not finder._unswept
        costs.append(milliseconds(finder.find))
    print(
        f"{title}: first search {first:.0f} ms; then {statistics.mean(costs):.1f} ms a round "
        f"(most {max(costs):.1f}); every process is looked at within {ROUNDS / tours:.0f} rounds"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=5000)
    count = parser.parse_args().processes
    files = [os.open(os.devnull, os.O_RDONLY) for _ in range(17)]
    children = []
    try:
        children.extend(subprocess.Popen(["sleep", "300"], pass_fds=files) for _ in range(count))
        with patch.object(scanner, "FRESH_FOR_S", 0):
            measure("This kernel")
            with patch.object(FdScanner, "count_open_files", lambda *_: 0):
                measure("As before Linux 6.2")
    finally:
        for child in children:
            child.kill()
        for child in children:
            child.wait()


if __name__ == "__main__":
    main()
