"""The callback for Lightning."""

import sys
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from gputui.api.logging import log
from gputui.callbacks.tracking import CHECKPOINT, EVAL, TRAIN, VERDICT, Tracker

# It comes under two names, and each takes only its own callbacks.
_IS_OLD_NAME = "lightning" not in sys.modules and (
    "pytorch_lightning" in sys.modules
    or (find_spec("pytorch_lightning") and not find_spec("lightning"))
)
_Callback: Any = import_module(
    "pytorch_lightning" if _IS_OLD_NAME else "lightning.pytorch"
).Callback


class LightningCallback(_Callback):  # type: ignore[misc]
    """`Trainer(callbacks=[LightningCallback()])`"""

    def __init__(self) -> None:
        self._tracker, self._step, self._verdict = Tracker(), 0, ""

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        measures = stage == "fit" and trainer.is_global_zero and bool(trainer.loggers)
        labels, self._verdict = trainer.local_rank == 0, ""
        self._tracker.start(labels=labels, measures=measures, ranks=trainer.world_size)

    def teardown(self, *_: Any, **__: Any) -> None:
        self._tracker.stop()

    on_exception = teardown

    def on_train_start(self, trainer: Any, *_: Any) -> None:
        self._step = trainer.global_step
        self._tracker.enter(TRAIN)

    def on_train_epoch_start(self, *_: Any) -> None:
        """Or a batch's. No hook follows the writing of a checkpoint, so this ends its label."""
        self._tracker.enter(TRAIN)

    on_train_batch_start = on_train_epoch_start

    def on_train_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        steps, self._step = trainer.global_step - self._step, trainer.global_step
        ids: Any = batch.get("input_ids") if isinstance(batch, Mapping) else None
        tokens = ids.numel() if hasattr(ids, "numel") else None
        self._tracker.count(steps, samples=_size(batch), tokens=tokens)
        if isinstance(outputs, Mapping) and (loss := outputs.get("loss")) is not None:
            shares = trainer.accumulate_grad_batches  # Lightning has divided it by that.
            log(loss=loss if shares == 1 else loss * shares)
        if steps and (every := trainer.log_every_n_steps) and self._step % every < steps:
            self._hand_over(trainer)

    def on_train_end(self, trainer: Any, *_: Any) -> None:
        self._tracker.enter(None)
        self._hand_over(trainer, is_last=True)

    def on_validation_start(self, *_: Any) -> None:
        self._tracker.enter(EVAL)

    def on_test_start(self, *_: Any) -> None:
        self._tracker.enter("test")

    def on_predict_start(self, *_: Any) -> None:
        self._tracker.enter("predict")

    def on_validation_end(self, *_: Any) -> None:
        self._tracker.enter(None)

    on_test_end = on_predict_end = on_validation_end

    def on_save_checkpoint(self, *_: Any) -> None:
        self._tracker.enter(CHECKPOINT)

    def _hand_over(self, trainer: Any, *, is_last: bool = False) -> None:
        numbers = self._tracker.readings(is_last=is_last)
        verdict = str(numbers.pop(VERDICT, self._verdict))
        for logger in trainer.loggers if numbers else ():
            logger.log_metrics(dict(numbers), step=trainer.global_step)
            writer: Any = getattr(logger, "experiment", None)
            if verdict != self._verdict and hasattr(writer, "add_text"):
                writer.add_text(VERDICT, verdict, trainer.global_step)
        self._verdict = verdict


def _size(batch: Any) -> int | None:
    """The first dimension of its first array."""
    if shape := getattr(batch, "shape", None):
        return int(shape[0])
    parts = batch.values() if isinstance(batch, Mapping) else batch
    if isinstance(batch, Mapping | list | tuple):
        return next(filter(None, map(_size, parts)), None)
    return None
