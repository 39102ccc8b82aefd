"""Jobs under Hugging Face's Trainer and `generate`, with random weights. See timing.py."""

import random
import re
import zlib

import torch
from timing import DEVICE, FIXED, REHEARSAL, clock, size
from transformers import (
    AutoModelForCausalLM,
    LlamaConfig,
    LlamaForCausalLM,  # noqa: F401  Its first use would import it, while holding the GPU.
    LogitsProcessor,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

VOCABULARY = size(32_000, 1000)


def llama(width, layers, dtype):
    width = size(width, 32)
    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=width,
        intermediate_size=width * 7 // 2,
        num_hidden_layers=size(layers, 1),
        num_attention_heads=size(width // 128, 2),
        num_key_value_heads=size(8, 2),
        pad_token_id=0,
        eos_token_id=None,
    )
    with torch.device(DEVICE):
        return AutoModelForCausalLM.from_config(config, dtype=size(dtype, torch.float32))


class Timer(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        control.should_training_stop = clock.is_done()


class Examples(torch.utils.data.Dataset):
    def __init__(self, make_tokens):
        self.make_tokens = make_tokens

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        tokens = torch.as_tensor(self.make_tokens())[: size(1024, 4)]
        return {"input_ids": tokens, "labels": tokens}


def fine_tune(examples, workers=0):
    arguments = TrainingArguments(
        "out",
        per_device_train_batch_size=16,
        dataloader_num_workers=workers,
        bf16=not REHEARSAL,
        use_cpu=REHEARSAL,
        logging_steps=20,
        save_strategy="no",
        report_to="none",
    )
    model = llama(2048, 4, torch.bfloat16)
    Trainer(model, arguments, train_dataset=examples, callbacks=[Timer()]).train()


def healthy_trainer():
    fine_tune(Examples(lambda: torch.randint(VOCABULARY, (1024,))))


def trainer_tokenises():
    document = " ".join(f"Word{random.randrange(5000)}," for _ in range(25_000))

    def tokenise():
        pieces = re.findall(r"\w+|[^\w\s]", document.lower())
        return [zlib.crc32(piece.encode()) % VOCABULARY for piece in pieces]

    fine_tune(Examples(tokenise), workers=8 if FIXED else 0)  # cause


def generate(model, batch, new_tokens, **options):
    while not clock.is_done(batch):
        prompts = torch.randint(1, VOCABULARY, (batch, 8), device=DEVICE)
        mask = torch.ones_like(prompts)
        model.generate(prompts, attention_mask=mask, max_new_tokens=new_tokens, **options)


def healthy_generate():
    generate(llama(8192, 4, torch.bfloat16).eval(), size(1024, 2), size(16, 2))


def generate_one_by_one():
    generate(llama(2048, 12, torch.bfloat16).eval(), 128 if FIXED else 1, 16)  # cause


def generate_with_word_filter():
    words = [f"word{index}" for index in range(size(VOCABULARY, 60_000))]
    rude = r"\d*13$"

    class WordFilter(LogitsProcessor):
        banned = None

        def __call__(self, tokens, scores):
            if self.banned is None or not FIXED:
                banned = [n for n, word in enumerate(words) if re.search(rude, word)]  # cause
                self.banned = torch.tensor(banned, device=DEVICE) % VOCABULARY
            return scores.index_fill(1, self.banned, -torch.inf)

    model = llama(8192, 4, torch.bfloat16).eval()
    generate(model, size(1024, 2), size(8, 4), logits_processor=[WordFilter()])


if __name__ == "__main__":
    clock.run(globals(), torch.cuda.synchronize)
