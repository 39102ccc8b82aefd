"""The callbacks with the real frameworks, on the CPU, beside a stand-in GPU at work."""

import pickle
import warnings

import pytest

import gputui
from tests.support.shared import standin_variables

for package in ("torch", "tensorboard", "lightning", "transformers", "accelerate"):
    pytest.importorskip(package, reason="the frameworks are not installed; see CONTRIBUTING.md")

from tests.callbacks import training  # noqa: E402
from tests.callbacks.training import EPOCHS, LENGTH, ROWS, from_tensorboard  # noqa: E402


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    for name, value in standin_variables(hold="bf16-matmul").items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    ("train", "ranks", "steps"),
    [
        (training.with_lightning, 2, 12),
        (training.with_lightning, 1, 22),
        (training.with_transformers, 1, 12),
    ],
)
def test_phases_work_and_readings(tmp_path, train, ranks, steps):
    with gputui.record(interval=0.25) as run:
        train(str(tmp_path), False, ranks)
    assert [label.name for label in run.labels] == ["train", "eval", "checkpoint"] * EPOCHS
    totals = {name: it.total for name, it in run.report("train").throughput.items()}
    assert totals == {"tokens": EPOCHS * ROWS * LENGTH, "samples": EPOCHS * ROWS, "steps": steps}
    assert len(losses := run.points("loss")[1]) >= steps
    assert losses.min() > 0

    logged = from_tensorboard(tmp_path)
    assert logged["gpu/sm_active_pct"][-1] == pytest.approx(96, abs=1)
    assert logged["gpu/energy_wh"] == sorted(logged["gpu/energy_wh"])
    assert 0.1 < logged["gpu/energy_wh"][-1] < run.report().energy_wh + 0.01
    assert logged["gpu/verdict"][-1] == "compute-bound"
    assert logged["gpu/verdict/compute-bound"][-1] == 1
    rates = (logged[f"gpu/{name}_per_s"][0] for name in ("tokens", "samples"))
    assert next(rates) == pytest.approx(LENGTH * next(rates))


def test_a_broken_driver_costs_only_a_warning(tmp_path, monkeypatch):
    for name, value in standin_variables(fault="mismatch").items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(training, "EPOCHS", 1)
    with pytest.warns(RuntimeWarning, match="the logger gets no GPU readings"):
        training.with_transformers(str(tmp_path), False, 1)
    assert "gpu/energy_wh" not in (logged := from_tensorboard(tmp_path))
    assert logged["loss"]


def test_the_lightning_callback_can_go_to_a_spawned_rank():
    callback = gputui.callbacks.LightningCallback()
    assert type(pickle.loads(pickle.dumps(callback))) is type(callback)


def test_a_tensor_that_needs_a_gradient_is_logged_without_a_word():
    import torch

    with gputui.record() as run, warnings.catch_warnings():
        warnings.simplefilter("error")
        gputui.log(loss=torch.tensor(0.25, requires_grad=True) * 2, tokens=torch.tensor([7]))
    assert [run.points(name)[1].tolist() for name in ("loss", "tokens")] == [[0.5], [7]]
