"""What each captured workload should be called. Model-labelled, from how the workload is built.

The held-out ones were labelled before they were first run.
"""

# A full GPU with a mix of kernels: how it is built does not say which unit leads.
FED = {"compute-bound", "memory-bound", "balanced"}

NINE_PHASES = {
    "idle": "idle",
    "one-thread-spin": "underfilled",
    "bf16-matmul": "compute-bound",
    "fp32-matmul": "compute-bound",
    "memory-copy": "memory-bound",
    "cpu-starved": "host-bound",
    "host-to-device": "transfer-bound",
    "tiny-kernels": "launch-bound",
    "memory-leak": "idle",
}
DEVELOPMENT = {
    # Large batches of data that is already on the GPU.
    "resnet50-train-256-bf16": FED,
    "resnet50-train-128-fp32": FED,
    "vit-train-256-bf16": FED,
    "gpt2-train-16-bf16": FED,
    "resnet50-leak": FED,
    "resnet50-checkpoint": FED,
    # Large matrix products, and little else.
    "gpt2-train-8-fp32": {"compute-bound"},
    "llama8b-prefill": {"compute-bound"},
    # No input to wait for, and kernels that end before Python has launched the next.
    "resnet50-train-32-bf16": {"launch-bound"},
    "resnet50-train-8-bf16": {"launch-bound"},
    "resnet50-infer-1": {"launch-bound"},
    "gpt2-train-2-bf16": {"launch-bound"},
    "gpt2-decode-1": {"launch-bound"},
    "llama8b-decode-1": {"launch-bound"},
    # JPEG decoding, on too few cores.
    "resnet50-loader-0": {"host-bound"},
    "resnet18-loader-4": {"host-bound"},
    # A CUDA graph closes the gaps, and leaves small kernels, or the reading of all weights.
    "resnet50-infer-1-graph": {"underfilled"},
    "decode-graph-8": {"memory-bound"},
    "offload-pageable": {"transfer-bound"},
}
HELD_OUT = {
    "convnext-train-128-fp16": FED,
    "mobilenet-train-16-bf16": {"launch-bound"},
    "vit-train-64-fp32": {"compute-bound"},
    "vit-loader-2": {"host-bound"},
    "vit-infer-1": {"launch-bound"},
    "llama1b-train-8-bf16": FED,
    "llama1b-decode-16": {"launch-bound"},
    "decode-graph-1": {"memory-bound"},
    "mlp-train-64": {"launch-bound"},
    "offload-pinned": {"transfer-bound"},
    "fp64-product": {"compute-bound"},
}
