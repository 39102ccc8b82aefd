"""Training and inference on random weights, each under a label, for checking the verdicts.

    gputui record -i 100ms -o run.gpd -- python tests/hardware/model_workloads.py SET SECONDS

SET is `development`, which the rules were written beside, or `held-out`, which they were not.
tests/analysis/expected_verdicts.py says what each workload should be called, and why.
"""

import gc
import io
import sys
import time
import traceback
from functools import partial

import timm
import torch
import transformers
from loader_job import Photos

import gputui

DEVICE = "cuda"
BF16, FP16, FP32 = torch.bfloat16, torch.float16, torch.float32


def precision(dtype):
    return torch.autocast(DEVICE, dtype, enabled=dtype is not FP32)


def images(batch):
    return torch.randn(batch, 3, 224, 224, device=DEVICE).to(memory_format=torch.channels_last)


def vision_model(name):
    with torch.device(DEVICE):
        return timm.create_model(name).to(memory_format=torch.channels_last)


def language_model(config, dtype=FP32):
    with torch.device(DEVICE):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)


def llama(width, layers):
    return transformers.LlamaConfig(
        hidden_size=width,
        intermediate_size=width * 7 // 2,
        num_hidden_layers=layers,
        num_attention_heads=width // 128,
        num_key_value_heads=8,
    )


def tokens(batch, length):
    return torch.randint(1000, (batch, length), device=DEVICE)


def trainer(model, loss, dtype):
    optimiser = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)

    def step(*batch):
        with precision(dtype):
            value = loss(*batch)
        value.backward()
        optimiser.step()
        optimiser.zero_grad()

    return step


def vision_trainer(name, dtype):
    model = vision_model(name)
    return trainer(model, lambda batch: model(batch).float().square().mean(), dtype)


def train_vision(name, batch, dtype=BF16):
    return partial(vision_trainer(name, dtype), images(batch))


def train_language(config, batch, length, dtype=BF16, weights=FP32):
    model, text = language_model(config, weights), tokens(batch, length)
    return trainer(model, lambda: model(text, labels=text).loss, dtype)


def train_from_loader(name, batch, workers):
    step = vision_trainer(name, BF16)
    batches = iter(torch.utils.data.DataLoader(Photos(10**6), batch, num_workers=workers))
    return lambda: step(next(batches)[0].to(DEVICE, memory_format=torch.channels_last) / 255)


def with_checkpoints(name, batch):
    step, state = train_vision(name, batch), vision_model(name).state_dict()

    def saving():
        repeat(step, 9)
        torch.save(state, io.BytesIO())
        time.sleep(3)
        repeat(step, 6)

    return saving


def infer_vision(name, batch, *, graph=False):
    model, pictures = vision_model(name).eval().half(), images(batch).half()
    step = torch.no_grad()(lambda: model(pictures))
    return graphed(step) if graph else step


def infer_language(config, batch, length):
    model, text = language_model(config, BF16).eval(), tokens(batch, length)
    return torch.no_grad()(lambda: model(text, use_cache=False, logits_to_keep=1))


def decode(config, batch):
    model, text = language_model(config, BF16).eval(), tokens(batch, 128)
    return lambda: model.generate(text, min_new_tokens=32, max_new_tokens=32, pad_token_id=0)


def graphed_decode(width, layers, batch):
    """The weight products of a decoder, replayed as a serving engine would."""
    with torch.device(DEVICE):
        blocks = [
            layer
            for _ in range(layers)
            for layer in (
                torch.nn.RMSNorm(width, dtype=BF16),
                torch.nn.Linear(width, 4 * width, dtype=BF16),
                torch.nn.SiLU(),
                torch.nn.Linear(4 * width, width, dtype=BF16),
            )
        ]
        model, state = torch.nn.Sequential(*blocks), torch.randn(batch, width, dtype=BF16)
    return graphed(torch.no_grad()(lambda: model(state)))


def graphed(step):
    step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step()
    return lambda keep_alive=step: graph.replay()


def train_mlp(batch):
    layers = [layer for _ in range(4) for layer in (torch.nn.Linear(256, 256), torch.nn.ReLU())]
    model, rows = torch.nn.Sequential(*layers).to(DEVICE), torch.randn(batch, 256, device=DEVICE)
    return trainer(model, lambda: model(rows).square().mean(), FP32)


def offloaded(*, pinned):
    """Weights that live in RAM, and cross the bus for each use."""
    weights = torch.randn(8192, 8192).to(BF16)
    weights = weights.pin_memory() if pinned else weights
    rows = torch.randn(64, 8192, device=DEVICE, dtype=BF16)
    return lambda: rows @ weights.to(DEVICE, non_blocking=True)


def product(size, dtype):
    matrix = torch.randn(size, size, device=DEVICE, dtype=dtype)
    return lambda: matrix @ matrix


def leaking(name, batch, mib):
    step, kept = train_vision(name, batch), []
    return lambda: (step(), kept.append(torch.ones(mib << 18, device=DEVICE)))


GPT2 = transformers.GPT2Config()
SETS = {
    "development": {
        "resnet50-train-256-bf16": lambda: train_vision("resnet50", 256),
        "resnet50-train-32-bf16": lambda: train_vision("resnet50", 32),
        "resnet50-train-8-bf16": lambda: train_vision("resnet50", 8),
        "resnet50-train-128-fp32": lambda: train_vision("resnet50", 128, FP32),
        "resnet50-loader-0": lambda: train_from_loader("resnet50", 128, 0),
        "resnet18-loader-4": lambda: train_from_loader("resnet18", 64, 4),
        "resnet50-infer-1": lambda: infer_vision("resnet50", 1),
        "resnet50-infer-1-graph": lambda: infer_vision("resnet50", 1, graph=True),
        "vit-train-256-bf16": lambda: train_vision("vit_base_patch16_224", 256),
        "gpt2-train-16-bf16": lambda: train_language(GPT2, 16, 1024),
        "gpt2-train-8-fp32": lambda: train_language(GPT2, 8, 1024, FP32),
        "gpt2-train-2-bf16": lambda: train_language(GPT2, 2, 256),
        "gpt2-decode-1": lambda: decode(GPT2, 1),
        "llama8b-decode-1": lambda: decode(llama(4096, 32), 1),
        "llama8b-prefill": lambda: infer_language(llama(4096, 32), 4, 2048),
        "decode-graph-8": lambda: graphed_decode(4096, 32, 8),
        "offload-pageable": lambda: offloaded(pinned=False),
        "resnet50-leak": lambda: leaking("resnet50", 256, 64),
        "resnet50-checkpoint": lambda: with_checkpoints("resnet50", 256),
    },
    "held-out": {
        "convnext-train-128-fp16": lambda: train_vision("convnext_tiny", 128, FP16),
        "mobilenet-train-16-bf16": lambda: train_vision("mobilenetv3_large_100", 16),
        "vit-train-64-fp32": lambda: train_vision("vit_base_patch16_224", 64, FP32),
        "vit-loader-2": lambda: train_from_loader("vit_base_patch16_224", 128, 2),
        "vit-infer-1": lambda: infer_vision("vit_base_patch16_224", 1),
        "llama1b-train-8-bf16": lambda: train_language(llama(2048, 16), 8, 2048, weights=BF16),
        "llama1b-decode-16": lambda: decode(llama(2048, 16), 16),
        "decode-graph-1": lambda: graphed_decode(8192, 12, 1),
        "mlp-train-64": lambda: train_mlp(64),
        "offload-pinned": lambda: offloaded(pinned=True),
        "fp64-product": lambda: product(8192, torch.float64),
    },
}
LONGER = {"resnet50-leak": 1.5}


def repeat(step, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        step()
    torch.cuda.synchronize()


def run(name, make, seconds):
    step = make()
    repeat(step, 0 if name == "resnet50-checkpoint" else 0.5)
    with gputui.label(name):
        repeat(step, seconds * LONGER.get(name, 1))


def main(chosen, seconds):
    for name, make in SETS[chosen].items():
        try:
            run(name, make, float(seconds))
        except Exception:  # One workload that fails must not cost the others.
            traceback.print_exc()
        gc.collect()
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main(*sys.argv[1:])
