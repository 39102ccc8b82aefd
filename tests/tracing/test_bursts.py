"""`gputui why -- COMMAND` traces a second at a time, once the job loads a GPU."""

import asyncio
from types import SimpleNamespace

import pytest

from gputui.model.processes import Process, Usage
from gputui.sampling import bursts
from tests.sampling.waiting import until
from tests.support.shared import with_gpus
from tests.support.shell import finish, timeline_of
from tests.tracing.running import cuda_program

JOB = """
with open("pids", "w") as file:
    print(os.getpid(), file=file)
cuda.cuInit(0)
while not os.path.exists("done"):
    launch("gemm"), time.sleep(0.01)"""


async def test_a_pause_passes_only_while_the_job_works_and_doubles(monkeypatch):
    now, switches = [0.0], []

    async def sleep(seconds):
        now[0] += seconds
        if len(switches) == 6:
            raise asyncio.CancelledError

    monkeypatch.setattr(bursts, "asyncio", SimpleNamespace(sleep=sleep))
    with pytest.raises(asyncio.CancelledError):
        await bursts.trace_in_bursts(
            lambda: 4 < now[0] <= 8 or now[0] > 30,
            lambda _: switches.append(now[0]),
            lambda _: None,
        )
    assert switches == [5.5, 6.5, 31.5, 32.5, 38.5, 39.5]


@pytest.mark.parametrize(
    ("process", "counts"),
    [(Process(7, own=True), True), (Process(7), False), (Process(7, warning="not here"), True)],
)
def test_a_load_counts_unless_it_is_known_to_be_another_jobs(process, counts):
    readings = {"GPU-0": {"gpu_util_pct": 90}, "GPU-1": {"gpu_util_pct": 0}}
    assert bursts.loads_a_gpu([Usage(process, "GPU-0", 500, None)], readings) is counts


@pytest.mark.usefixtures("fake_cuda")
def test_kernels_are_traced_only_within_a_burst(shell, tmp_path):
    def switches():
        return [it for it in timeline_of().events if it.kind.startswith("tracing-")]

    standin = [*with_gpus(hold="bf16-matmul")[:-1], "--pid-file", str(tmp_path / "pids"), "--"]
    why = shell.start("why", "-o", "run.gpd", "--", *cuda_program(JOB), before=standin)
    until(lambda: len(switches()) >= 3)
    (tmp_path / "done").touch()
    status, _, err = finish(why)
    assert (status, "No kernels were traced" in err) == (0, False), err
    first, on, off, *_ = switches()
    assert [it.kind for it in (first, on, off)] == ["tracing-off", "tracing-on", "tracing-off"]
    assert off.time - on.time >= bursts.BURST_S - 0.01
    assert on.time - 0.01 <= timeline_of().kernels.extent[0] / 1e9 <= off.time
