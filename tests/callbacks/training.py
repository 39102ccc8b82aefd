"""Trains a tiny model with each framework and its callback, and reads back what they left."""

import time
from pathlib import Path

import torch

import gputui

EPOCHS, ROWS, BATCH, LENGTH, WORDS = 2, 44, 4, 16, 64


class Model(torch.nn.Module):
    """On a GPU its steps are real work. On the CPU they sleep, so that samples fall in them."""

    def __init__(self, on_gpu):
        super().__init__()
        self.width = 4096 if on_gpu else 8
        self.embed = torch.nn.Embedding(WORDS, self.width)
        self.mix = torch.nn.Linear(self.width, self.width)

    def forward(self, input_ids, labels=None):
        hidden = self.embed(input_ids)
        if hidden.is_cuda:
            with torch.autocast("cuda", torch.bfloat16):
                hidden = hidden.repeat(1, 1024, 1)
                for _ in range(32):
                    hidden = torch.tanh(self.mix(hidden))
        else:
            hidden = self.mix(hidden)
            time.sleep(0.06 * self.training)
        return {"loss": (hidden.float() - 1).square().mean()}


def rows(number):
    ids = torch.randint(WORDS, (number, LENGTH), generator=torch.Generator().manual_seed(0))
    return [{"input_ids": row, "labels": row} for row in ids]


def with_lightning(folder, on_gpu, ranks, logger=None):
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = Model(on_gpu)

        def training_step(self, batch, _):
            return self.model(**batch)["loss"]

        validation_step = training_step

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    lightning.Trainer(
        callbacks=[gputui.callbacks.LightningCallback()],
        logger=logger or lightning.pytorch.loggers.TensorBoardLogger(folder),
        accelerator="gpu" if on_gpu else "cpu",
        devices=ranks,
        strategy="ddp_fork" if ranks > 1 else "auto",
        max_epochs=EPOCHS,
        log_every_n_steps=2,
        num_sanity_val_steps=0,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(Module(), *(torch.utils.data.DataLoader(rows(n), BATCH) for n in (ROWS, 2 * BATCH)))


def with_transformers(folder, on_gpu, _ranks, logger=None):
    import transformers

    arguments = transformers.TrainingArguments(
        folder,
        use_cpu=not on_gpu,
        num_train_epochs=EPOCHS,
        per_device_train_batch_size=BATCH,
        gradient_accumulation_steps=2,
        logging_steps=1,
        eval_strategy="epoch",
        save_strategy="epoch",
        include_num_input_tokens_seen="all",
        report_to="none" if logger else "tensorboard",
        disable_tqdm=True,
    )
    transformers.Trainer(
        Model(on_gpu),
        arguments,
        train_dataset=rows(ROWS),
        eval_dataset=rows(2 * BATCH),
        callbacks=[*filter(None, [logger]), gputui.callbacks.HuggingFaceCallback()],
    ).train()


def from_tensorboard(folder):
    """Each tag's values, numbers and texts alike."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    found = {}
    for parent in {it.parent for it in Path(folder).rglob("events.out.tfevents.*")}:
        log = EventAccumulator(str(parent), {"tensors": 0}).Reload()
        for tag in log.Tags()["scalars"]:
            found[tag.removeprefix("train/")] = [it.value for it in log.Scalars(tag)]
        for tag in log.Tags()["tensors"]:
            texts = [it.tensor_proto.string_val[0].decode() for it in log.Tensors(tag)]
            found[tag.removeprefix("train/").removesuffix("/text_summary")] = texts
    return found
