"""`gputui.log`, through a real recorder."""

import sys
from textwrap import dedent
from types import SimpleNamespace

import numpy as np
import pytest

import gputui
from tests.support.shell import finish, python

pytestmark = pytest.mark.usefixtures("shell")


class OnGpu:
    """As much of a CUDA tensor, and of its event, as `log` may touch."""

    is_cuda, shape, device, has_arrived = True, (), "cuda:0", False

    def __float__(self):
        pytest.fail("it waited for the GPU")

    def detach(self):
        return self

    def to(self, device, non_blocking):
        assert (device, non_blocking) == ("cpu", True)
        return self

    def record(self, stream):
        assert stream == "its stream"

    def query(self):
        return self.has_arrived

    def item(self):
        return 0.5 if self.has_arrived else float(self)


def test_values_arrive_with_their_times_and_nothing_waits_or_raises(monkeypatch):
    tensor = OnGpu()
    cuda = SimpleNamespace(
        Event=lambda: tensor, current_stream=lambda _: "its stream", is_initialized=lambda: False
    )
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    elsewhere = type("Array", (), {"device": "mps:0", "__float__": OnGpu.__float__})()
    gputui.log(loss=9.0)
    with pytest.warns(RuntimeWarning) as told, gputui.record(interval="1h") as run:  # noqa: PT031
        with gputui.label("first"):
            gputui.log(loss=tensor, lr=np.float32(0.25), skipped=None)
            gputui.log(text="1", many=np.ones(3), other=elsewhere, accuracy=float("inf"))
        gputui.log(text="2")
        tensor.has_arrived = True
        for _ in range(20_000):
            gputui.log(tokens=3)
    assert [str(it.message).removeprefix("gputui.log leaves out ") for it in told] == [
        "'text': a str is not a number",
        "'many': it has 3 elements, not one",
        "'other': reading it would wait for mps:0; pass float(...) to do that",
    ]
    assert {it.filename for it in told} == {__file__}
    (when,), (loss,) = run.points("loss")
    assert (loss, run.points("lr")[1].tolist()) == (0.5, [0.25])
    assert when == run.points("lr")[0][0] <= run.labels[0].end_s + 0.001
    assert run.throughput["tokens"].total == np.nansum(run.column("tokens")) == 60_000
    assert [(it.kind, it.text) for it in run.events] == [("not-finite", "accuracy = inf")]


def test_the_ranks_of_a_rotated_recording(shell):
    program = """
        import gputui, os, time
        child = os.fork()
        for step in range(25):
            gputui.log(step=step, samples=8)
            time.sleep(0.1)
        for name in range(70 * bool(child)):
            gputui.log(**{f"v{name}": 1})
        child and os.wait()
    """
    words = "record", "-i", "100ms", "--rotate", "1s", "-o", "run.gpd", "--"
    status, _, said = finish(shell.start(*words, *python(dedent(program))))
    assert status == 0
    assert "leaves out 'v62': a program may log 64 names" in said
    run = gputui.open("run.gpd")
    assert {name: it.total for name, it in run.throughput.items()} == {"samples": 400, "steps": 25}
    assert ("v61" in run.metrics, "v62" in run.metrics) == (True, False)
