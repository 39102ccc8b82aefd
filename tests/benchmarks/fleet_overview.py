"""How long the overview of a large fleet takes, from the real Prometheus.

python -m tests.benchmarks.fleet_overview [--gpus 4096] [--exporter dcgm|gputui]
"""

import argparse
import itertools
import statistics
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace

import psutil

from gputui.prometheus.client import Client
from gputui.prometheus.fleet import Fleet
from gputui.web.exposition import exposition
from tests.support.prometheus import (
    DCGM_BUSY,
    DCGM_IDLE,
    dcgm_series,
    eventually,
    exporters,
    page_of,
    prometheus,
)
from tests.support.timelines import wandering_timeline

GPUS_A_HOST = 8


def dcgm_pages(hosts):
    """Most GPUs are busy, and some are idle, hot or failing."""
    hot = DCGM_BUSY | {"DEV_GPU_TEMP": 88, "DEV_CLOCKS_EVENT_REASONS": 0x20, "DEV_SM_CLOCK": 1100}
    usual = DCGM_BUSY | {"DEV_CLOCKS_EVENT_REASONS": 0}
    kinds = (509, DCGM_IDLE | {"DEV_XID_ERRORS": 79}), (61, hot), (7, DCGM_IDLE), (1, usual)
    for place, host in enumerate(hosts):
        series = {}
        for index in range(GPUS_A_HOST):
            fields = next(kind for nth, kind in kinds if (place * GPUS_A_HOST + index) % nth == 0)
            series |= dcgm_series(host, index, fields)
        yield page_of(series)


def gputui_pages(hosts):
    def page(seed):
        timeline = wandering_timeline(40, gpus=GPUS_A_HOST, seed=seed)
        gpus = tuple(replace(gpu, uuid=f"GPU-trainer-{gpu.index}") for gpu in timeline.system.gpus)
        timeline.system = replace(timeline.system, gpus=gpus)
        return exposition(timeline).decode()

    for host, text in zip(hosts, itertools.cycle(map(page, range(16)))):
        yield text.replace("trainer", host)


@contextmanager
def loaded_fleet(gpus=4096, exporter="dcgm"):
    """Gives the URL of a Prometheus that has scraped every host, and goes on to, every 15 s."""
    hosts = [f"node-{n:03}" for n in range(gpus // GPUS_A_HOST)]
    made = {"dcgm": dcgm_pages, "gputui": gputui_pages}[exporter](hosts)
    with (
        tempfile.TemporaryDirectory() as folder,
        exporters(dict(zip(hosts, made, strict=True))) as targets,
        prometheus(folder, targets, interval="15s") as url,
    ):
        eventually(lambda: len(Client(url).instant("up == 1")) == len(hosts), 180)
        yield url


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpus", type=int, default=4096)
    parser.add_argument("--exporter", choices=["dcgm", "gputui"], default="dcgm")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    seconds = []
    with loaded_fleet(args.gpus, args.exporter) as url:
        (series,) = Client(url).instant("sum(scrape_samples_scraped)")
        (server,) = psutil.Process().children()
        before = time.process_time(), sum(server.cpu_times()[:2])
        for _ in range(args.runs):
            started = time.perf_counter()
            found = Fleet(url).overview()
            seconds.append(time.perf_counter() - started)
        own, servers = time.process_time() - before[0], sum(server.cpu_times()[:2]) - before[1]
    print(f"{sum(bool(one.values) for one in found):,} GPUs in {series.value:,.0f} series")
    print(f"overview: median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s")
    print(f"CPU a run: gputui {own / args.runs:.2f} s, Prometheus {servers / args.runs:.2f} s")


if __name__ == "__main__":
    main()
