"""What to change, in the terms of the framework that a stack is in."""

import re
from collections.abc import Sequence

from gputui.analysis.causes.frameworks import Frames, called, may_launch, name_of, source_of, uses

_SLOW_LINES = {
    r".*empty_cache": "Take empty_cache() out of the loop: it waits, and undoes the caching.",
    r"transformers/tokenization_": "Tokenise once before training, or in the loader's workers.",
    r".*(tensorboard|wandb|logg(ing|ers)|matplotlib|tqdm|progress)": "Log less often.",
    r"PIL/|cv2/|torchvision/(transforms|io)|.*\brand(n|int|om)?\b": (
        "Prepare the data in a DataLoader's workers, or on the GPU."
    ),
}
_LAUNCHERS = {
    r"jax/": "Put the whole step under jax.jit, and use a bigger batch.",
    r"transformers/generation/": (
        'Generate for many prompts in one batch, or compile with cache_implementation="static".'
    ),
    r"torch/optim/": "Give the optimiser fused=True, or use a bigger batch.",
}
_COMPILERS = {
    r"torch/": (
        "Pad inputs to a few fixed shapes or compile with dynamic=True, and pass changing numbers "
        "as tensors. TORCH_LOGS=recompiles names what changes."
    ),
    r"jax/": (
        "Pad inputs to a few fixed shapes, and make the jitted function once, outside the loop. "
        "JAX_EXPLAIN_CACHE_MISSES=1 names what changes."
    ),
}


def advice_on_loading(frames: Frames, workers: int) -> str:
    if uses(frames, "transformers/trainer"):
        return f"Load in workers: give TrainingArguments dataloader_num_workers={workers}."
    return f"Load in workers: give the DataLoader num_workers={workers} and pin_memory=True."


def advice_on_line(frames: Frames) -> str:
    texts = [*map(name_of, called(frames)), source_of(frames)]
    found = (it for pattern, it in _SLOW_LINES.items() if any(re.match(pattern, t) for t in texts))
    if may_launch(frames):
        return next(found, "Do that less often, or on whole tensors that stay on the GPU.")
    return next(found, "Do that less often, on the GPU, or in another process.")


def advice_on_launches(stacks: Sequence[tuple[Frames, float]]) -> str | None:
    total = sum(weight for _, weight in stacks)
    for pattern, advice in _LAUNCHERS.items():
        if sum(weight for frames, weight in stacks if uses(called(frames), pattern)) > total / 2:
            return advice
    return None


def advice_on_compiling(frames: Frames) -> str:
    found = (advice for pattern, advice in _COMPILERS.items() if uses(frames, pattern))
    return next(found, "Compile each kernel once, and pass what changes as an argument.")
