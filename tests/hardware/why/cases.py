"""The jobs of the suite, and the cause that is planted in each."""

import ast
from dataclasses import dataclass
from functools import partial
from pathlib import Path

JOBS = Path(__file__).with_name("jobs")
HOST, DEVICE, CUDA = "torch_host.py", "torch_device.py", "cuda_jobs.cu"
LIGHTNING, HUGGING_FACE = "lightning_jobs.py", "huggingface_jobs.py"
JAX, RANKS = "jax_jobs.py", "rank_jobs.py"
HELD_DATA, HELD_LOOPS, HELD_JAX = "held_out_data.py", "held_out_loops.py", "held_out_jax.py"
HELD_LIGHTNING, HELD_HUGGING_FACE = "held_out_lightning.py", "held_out_huggingface.py"
HELD_RANKS = "held_out_ranks.py"
UNDER_TORCHRUN = RANKS, HELD_RANKS
HOST_KINDS = {
    *("slow-line", "checkpoints", "garbage-collection", "blocked", "main-process-loading"),
    *("slow-workers", "too-few-workers", "too-few-cores", "gil", "synchronisation"),
    *("recompilation", "swapping", "debug-mode", "host-work"),
}


@dataclass(frozen=True)
class Case:
    name: str
    script: str
    kinds: str = ""
    """Those that lead to the fix, the best first. A healthy job has none."""
    at_line: bool = False
    """The time is spent on a `# cause` line, which the answer must name."""
    by_pid: bool = False
    launcher: str = ""
    """Words before the slow job's command, which its twin goes without."""
    neighbour: str | None = None
    """A case that runs meanwhile, but not beside the twin."""
    seconds: float = 6
    held_out: bool = False
    """Written after the rules were frozen."""

    @property
    def hangs(self):
        return self.kinds == "hang"

    def marked_lines(self):
        source = (JOBS / self.script).read_text()
        (job,) = [it for it in ast.parse(source).body if getattr(it, "name", "") == self.name]
        lines = source.splitlines()
        return [n + 1 for n in range(job.lineno, job.end_lineno) if lines[n].endswith("# cause")]


TWO_CORES = "taskset -c 0,1"  # cause
BLOCKING = "env CUDA_LAUNCH_BLOCKING=1"  # cause
NEIGHBOUR = "healthy_language"  # cause

_held_out = partial(Case, held_out=True, seconds=5)
_CASES = (
    Case("healthy_lightning", LIGHTNING),
    Case("healthy_language", HOST, by_pid=True),
    Case("healthy_trainer", HUGGING_FACE),
    Case("healthy_vision", HOST, by_pid=True),
    Case("healthy_generate", HUGGING_FACE),
    Case("healthy_jax", JAX, by_pid=True),
    Case("healthy_ranks", RANKS),
    Case("healthy_cuda", CUDA),
    Case("no_workers", HOST, "main-process-loading", by_pid=True),
    Case("slow_augmentation", HOST, "slow-workers", at_line=True),
    Case("two_cores", HOST, "too-few-cores", launcher=TWO_CORES),
    Case("gradient_histograms", HOST, "slow-line", at_line=True),
    Case("frequent_checkpoints", HOST, "checkpoints", at_line=True),
    Case("remote_logging", HOST, "blocked", at_line=True),
    Case("scoring_thread", HOST, "gil", at_line=True),
    Case("accuracy_by_element", HOST, "synchronisation", at_line=True, by_pid=True),
    Case("anomaly_detection", HOST, "debug-mode"),
    Case("launch_blocking", HOST, "debug-mode", launcher=BLOCKING),
    Case("changing_shapes", HOST, "recompilation", seconds=10),
    Case("stuck_collective", HOST, "hang", at_line=True, seconds=10),
    Case("full_precision", DEVICE, "fp32"),
    Case("odd_vocabulary", DEVICE, "unaligned-shapes"),
    Case("tiny_batches", DEVICE, "small-batch", by_pid=True),
    Case("shared_card", DEVICE, "shared-gpu", neighbour=NEIGHBOUR),
    Case("handwritten_attention", DEVICE, "unfused-attention"),
    Case("handwritten_activation", DEVICE, "unfused-elementwise"),
    Case("channels_first", DEVICE, "layout-conversion"),
    Case("pageable_features", DEVICE, "pageable-copies"),
    Case("lightning_one_worker", LIGHTNING, "too-few-workers"),
    Case("lightning_collects_garbage", LIGHTNING, "garbage-collection", at_line=True),
    Case("trainer_tokenises", HUGGING_FACE, "main-process-loading"),
    Case("generate_one_by_one", HUGGING_FACE, "small-batch"),
    Case("generate_with_word_filter", HUGGING_FACE, "slow-line", at_line=True),
    Case("jax_jit_in_loop", JAX, "recompilation", at_line=True),
    Case("cuda_sorts_on_host", CUDA, "host-work"),
    Case("cuda_pageable_frames", CUDA, "pageable-copies"),
    # The next case imports while one runs, so those with slow imports follow long ones.
    _held_out("eight_thirds_of_the_width", HELD_LOOPS, "unaligned-shapes"),
    _held_out("healthy_accumulation", HELD_LOOPS),
    _held_out("one_request_per_record", HELD_DATA, "slow-workers blocked", at_line=True),
    _held_out("healthy_scoring", HELD_LOOPS),
    _held_out("hard_examples_one_by_one", HELD_LOOPS, "synchronisation", at_line=True),
    _held_out("similarities_outside_autocast", HELD_LOOPS, "fp32"),
    _held_out("healthy_background_saving", HELD_LOOPS, by_pid=True),
    _held_out("prefetcher_unpacks_shards", HELD_DATA, "slow-workers", at_line=True),
    _held_out("activations_to_pageable_memory", HELD_LOOPS, "pageable-copies", at_line=True),
    _held_out("workers_inherit_one_core", HELD_DATA, "too-few-cores"),
    _held_out("spectrograms_without_workers", HELD_DATA, "main-process-loading"),
    _held_out("logger_polls_without_pause", HELD_LOOPS, "gil", at_line=True, by_pid=True),
    _held_out("query_without_index", HELD_DATA, "slow-line", at_line=True, by_pid=True),
    _held_out("only_one_rank_reduces", HELD_RANKS, "hang", at_line=True, by_pid=True, seconds=11),
    _held_out("trainer_saves_often", HELD_HUGGING_FACE, "checkpoints"),
    _held_out("jax_metrics_of_changing_length", HELD_JAX, "recompilation", at_line=True),
    _held_out("lightning_plots_samples", HELD_LIGHTNING, "slow-line", at_line=True),
    _held_out("one_shard_has_long_texts", HELD_RANKS, "slow-rank slow-line", at_line=True),
)
CASES = {case.name: case for case in _CASES}
