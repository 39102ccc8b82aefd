"""Whether the clients of `gputui serve` disturb its sample interval.

python -m tests.benchmarks.web_clients [--clients 50] [--interval 1] [--seconds 20]
"""

import argparse
import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

from tests.support.shared import standin_variables
from tests.web.running import serving

WINDOWS = "1m", "5m", "15m", "1h"


def visit(server, paths, until, pace):
    """The seconds that each request took."""
    taken = []
    for path in itertools.cycle(paths):
        if (started := time.monotonic()) >= until:
            break
        status, body = server.get(path)
        assert status == 200, body
        taken.append(time.monotonic() - started)
        time.sleep(max(0, pace - taken[-1]))
    return taken


def measure(server, args, clients, pace):
    """Each client looks at a view of its own, and also asks for the other routes."""
    process = psutil.Process(server.process.pid)
    process.cpu_percent()
    until = time.monotonic() + args.seconds
    views = itertools.cycle(itertools.product(WINDOWS, range(args.gpus)))
    with ThreadPoolExecutor(clients or 1) as pool:
        visits = []
        for last, gpu in itertools.islice(views, clients):
            state = f"/dashboard/state?gpu={gpu}&last={last}"
            paths = state, "/gpu_metrics", state, "/metrics", state, "/history?last=1m"
            visits.append(pool.submit(visit, server, paths, until, pace))
        time.sleep(args.seconds)
    taken = [seconds for done in visits for seconds in done.result()]
    times = server.json(f"/history?last={args.seconds}&points=4000")["times"]
    errors = 1000 * np.abs(np.diff(times) - args.interval)
    slow = 1000 * np.percentile(taken, 95) if taken else np.nan
    return len(times), errors.max(), len(taken) / args.seconds, slow, process.cpu_percent()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=50)
    parser.add_argument("--gpus", type=int, default=8, help="of the stand-in driver")
    parser.add_argument("--interval", type=float, default=1)
    parser.add_argument("--seconds", type=float, default=20)
    args = parser.parse_args()
    cases = {
        "no clients": (0, 0),
        f"{args.clients}, once a second": (args.clients, 1),
        f"{args.clients}, flat out": (args.clients, 0),
    }
    heading = "samples", "worst error, ms", "requests/s", "p95 answer, ms", "CPU, %"
    print(f"{'':20}" + "".join(f"{name:>17}" for name in heading))
    with serving("-i", args.interval, env=standin_variables(args.gpus)) as server:
        time.sleep(3)
        for name, case in cases.items():
            print(f"{name:20}" + "".join(f"{n:17.0f}" for n in measure(server, args, *case)))


if __name__ == "__main__":
    main()
