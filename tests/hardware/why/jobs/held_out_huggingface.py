"""A held-out job under Hugging Face's Trainer, with random weights. See timing.py."""

import torch
from timing import DEVICE, FIXED, REHEARSAL, clock, size
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)


class Stopper(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        control.should_training_stop = clock.is_done()


def trainer_saves_often():
    config = BertConfig(
        vocab_size=size(4096, 500_000),
        hidden_size=size(1024, 16),
        intermediate_size=size(4096, 16),
        num_hidden_layers=2,
        num_attention_heads=size(16, 1),
        num_labels=8,
    )
    with torch.device(DEVICE):
        model = BertForSequenceClassification(config)
    texts = torch.randint(1, 4096, (256, size(512, 4)))
    reviews = [{"input_ids": text, "labels": number % 8} for number, text in enumerate(texts)]
    arguments = TrainingArguments(
        "reviews",
        per_device_train_batch_size=128,
        bf16=not REHEARSAL,
        use_cpu=REHEARSAL,
        save_steps=2000 if FIXED else 3,  # cause
        save_total_limit=2,
        report_to="none",
    )
    Trainer(model, arguments, train_dataset=reviews * 400, callbacks=[Stopper()]).train()


if __name__ == "__main__":
    clock.run(globals(), torch.cuda.synchronize)
