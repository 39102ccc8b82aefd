"""The real Prometheus on loopback, and made-up exporters for it to scrape."""

import json
import re
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from gputui.errors import GputuiError
from gputui.prometheus.client import Client
from tests.support.needs import program

H100 = "NVIDIA H100 80GB HBM3"
DCGM_BUSY = {
    "DEV_GPU_UTIL": 100,
    "DEV_MEM_COPY_UTIL": 31,
    "DEV_ENC_UTIL": 0,
    "DEV_DEC_UTIL": 0,
    "DEV_FB_USED": 60000,
    "DEV_FB_FREE": 21000,
    "DEV_FB_RESERVED": 559,
    "DEV_POWER_USAGE": 688.412,
    "DEV_POWER_MGMT_LIMIT": 700,
    "DEV_GPU_TEMP": 71,
    "DEV_SM_CLOCK": 1755,
    "DEV_MEM_CLOCK": 2619,
    "DEV_CLOCKS_EVENT_REASONS": 4,
    "DEV_XID_ERRORS": 0,
    "PROF_GR_ENGINE_ACTIVE": 0.99,
    "PROF_SM_ACTIVE": 0.963,
    "PROF_PIPE_TENSOR_ACTIVE": 0.91,
    "PROF_DRAM_ACTIVE": 0.22,
    "PROF_PCIE_RX_BYTES": 50 << 20,
    "PROF_PCIE_TX_BYTES": 10 << 20,
}
DCGM_IDLE = DCGM_BUSY | {
    **{name: 0 for name in DCGM_BUSY if "UTIL" in name or "PROF" in name},
    **{"DEV_FB_USED": 0, "DEV_FB_FREE": 81000, "DEV_POWER_USAGE": 70.5, "DEV_GPU_TEMP": 33},
    "DEV_CLOCKS_EVENT_REASONS": 1,
}


def eventually(find, timeout=60):
    """The first true result. Prometheus refuses queries while it starts."""
    deadline, last = time.monotonic() + timeout, None
    while time.monotonic() < deadline:
        try:
            if last := find():
                return last
        except GputuiError as error:
            last = error
        time.sleep(0.1)
    raise AssertionError(f"it never happened; the last result was {last!r}")


def dcgm_series(host, gpu, fields, **more):
    """Each field's series and value, labelled as dcgm-exporter does. None leaves a label out."""
    labels = {
        "gpu": gpu,
        "UUID": f"GPU-{host}-{gpu}",
        "pci_bus_id": f"00000000:{0x18 + gpu:02X}:00.0",
        "device": f"nvidia{gpu}",
        "modelName": H100,
        "Hostname": host,
        "DCGM_FI_DRIVER_VERSION": "550.144.03",
    } | more
    written = ",".join(
        f"{name}={json.dumps(str(value), ensure_ascii=False)}"
        for name, value in labels.items()
        if value is not None
    )
    return {f"DCGM_FI_{field}{{{written}}}": value for field, value in fields.items()}


def page_of(series):
    return "".join(f"{name} {value}\n" for name, value in sorted(series.items()))


@contextmanager
def web_server(answer):
    """Gives its URL. `answer` takes the request, and gives a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answer(self)
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def exporters(pages):
    """Gives a target for each page, by instance name. One that is taken out of `pages` fails."""

    def answer(request):
        page = pages.get(request.path[1:])
        return 200 if page else 503, {"Content-Type": "text/plain"}, (page or "").encode()

    with web_server(answer) as url:
        yield [target(url, instance=name, __metrics_path__=f"/{name}") for name in pages]


def target(url, **labels):
    return {"targets": [url.removeprefix("http://").rstrip("/")], "labels": labels}


def backfill(folder, samples):
    """Stores (series, time, value) where `prometheus` will find them."""
    lines = [f"{series} {value} {moment:.3f}\n" for series, moment, value in sorted(samples)]
    (source := Path(folder, "past.txt")).write_text("".join(lines) + "# EOF\n", encoding="utf-8")
    command = [program("promtool"), "tsdb", "create-blocks-from", "openmetrics"]
    command += ["--max-block-duration=200h", source, Path(folder, "data")]
    subprocess.run(command, check=True, capture_output=True)


@contextmanager
def prometheus(folder, targets=(), *, interval="2s", flags=(), prefix="", **job):
    """Gives its URL, once it answers. A scrape that outlasts the interval ends all its series."""
    scrape = {"job_name": "gpus", "scrape_interval": interval, "static_configs": list(targets)}
    config, log = Path(folder, "prometheus.yml"), Path(folder, "prometheus.log")
    config.write_text(json.dumps({"scrape_configs": [scrape | job]}))
    command = [
        program("prometheus"),
        f"--config.file={config}",
        f"--storage.tsdb.path={Path(folder, 'data')}",
        "--storage.tsdb.retention.time=10y",
        "--web.listen-address=127.0.0.1:0",
        f"--web.external-url=http://127.0.0.1{prefix}",
        "--scrape.discovery-reload-interval=100ms",
        *flags,
    ]
    with log.open("w") as errors, subprocess.Popen(command, stderr=errors) as process:
        try:

            def port():
                assert process.poll() is None, log.read_text()
                return re.search(r"Listening on.*127\.0\.0\.1:([1-9]\d*)", log.read_text())

            url = f"http://127.0.0.1:{eventually(port)[1]}{prefix}"
            eventually(lambda: Client(url).instant("vector(1)"))
            yield url
        finally:
            process.kill()


def promtool(*words, given=b""):
    done = subprocess.run([program("promtool"), *words], input=given, capture_output=True)
    return done.returncode, (done.stdout + done.stderr).decode()
