"""The callback for Hugging Face's Trainer."""

import inspect
from collections.abc import Sized
from importlib import import_module
from typing import Any

from gputui.api.logging import log
from gputui.callbacks.tracking import CHECKPOINT, EVAL, TRAIN, VERDICT, Tracker

_callbacks: Any = import_module("transformers.trainer_callback")
_PASSED_ON = "loss", "eval_loss", "grad_norm", "learning_rate"
_TAKE_TEXT = "TensorBoardCallback", "WandbCallback"


class HuggingFaceCallback(_callbacks.TrainerCallback):  # type: ignore[misc]
    """`Trainer(..., callbacks=[HuggingFaceCallback()])`"""

    def __init__(self) -> None:
        self._tracker, self._tokens, self._is_training = Tracker(), 0, False

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        measures = state.is_world_process_zero and bool(_loggers())
        labels = state.is_local_process_zero
        self._tracker.start(labels=labels, measures=measures, ranks=args.world_size)
        self._tokens, self._is_training = state.num_input_tokens_seen, True
        self._tracker.enter(TRAIN)

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self._is_training = False
        self._tracker.stop()

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self._tracker.enter(TRAIN)

    def on_step_end(
        self, args: Any, state: Any, control: Any, train_dataloader: Any = None, **_: Any
    ) -> None:
        tokens, self._tokens = (
            state.num_input_tokens_seen - self._tokens,
            state.num_input_tokens_seen,
        )
        samples = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
        dataset = getattr(train_dataloader, "dataset", None)
        if state.epoch % 1 == 0 and isinstance(dataset, Sized) and not args.dataloader_drop_last:
            samples = len(dataset) % samples or samples  # An epoch's last step takes what is left.
        ranks = args.world_size
        self._tracker.count(1, samples=samples / ranks, tokens=tokens / ranks or None)
        self._follow(control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._follow(control)

    def on_prediction_step(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """The first that a callback hears of `evaluate` or `predict` outside training."""
        if not self._tracker.is_running:
            self._tracker.start(labels=state.is_local_process_zero)
        self._tracker.enter(EVAL)

    def on_evaluate(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._is_training:
            self._follow(control)
        else:
            self._tracker.stop()

    on_predict = on_save = on_evaluate

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **more: Any) -> None:
        if state.is_local_process_zero:
            log(**{name: logs[name] for name in _PASSED_ON if name in logs})
        if is_last := "train_loss" in logs and "loss" not in logs:  # The summary at the end.
            self._tracker.enter(None)
        if found := self._tracker.readings(is_last=is_last):
            numbers = {name: value for name, value in found.items() if name != VERDICT}
            for logger in _loggers():
                own = found if type(logger).__name__ in _TAKE_TEXT else numbers
                logger.on_log(args, state, control, logs=dict(own), **more)

    def _follow(self, control: Any) -> None:
        """No hook comes before an evaluation or a checkpoint, but the flags say what is next."""
        training = None if control.should_training_stop else TRAIN
        saving = CHECKPOINT if control.should_save else training
        self._tracker.enter(EVAL if control.should_evaluate else saving)


def _loggers() -> list[Any]:
    """Those of `report_to`.

    They have had their turn before any callback of the user's, which is given neither them nor
    the trainer. So they are taken from the handler that is calling.
    """
    frame = inspect.currentframe()
    while frame and frame.f_code is not _callbacks.CallbackHandler.call_event.__code__:
        frame = frame.f_back
    return [
        it
        for it in (frame.f_locals["self"].callbacks if frame else ())
        if any(base.__module__.startswith("transformers.integrations") for base in type(it).__mro__)
    ]
