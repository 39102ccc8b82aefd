"""Causes that the names and times of kernels show."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from gputui.analysis.causes import thresholds as at
from gputui.analysis.causes.results import Cause, Kind
from gputui.analysis.diagnosis.readings import pcie_capacity
from gputui.analysis.kernels.range import KernelRange
from gputui.analysis.kernels.totals import NameTotal, short_name
from gputui.analysis.ranges import shared_parts
from gputui.model.kernels import Work
from gputui.model.kernels.log import Integers
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline
from gputui.text import shortened
from gputui.units import format_ns

_FP32 = re.compile(r"^(?!.*(tf32|tensorop|wmma|_h?[is]\d{3,}))(.*(sgemm|_scudnn|f32f32_f32f32))")
_FP64 = re.compile(r"dgemm|_d884gemm|f64f64")
_UNALIGNED = re.compile(r"(?:tensorop|wmma).*_align([12])\b")
# The fifth argument of the warp kernels says whether it is a log-softmax, which is a loss's.
_SOFTMAX = re.compile(
    r"softmax_warp_\w+<([^,]+, ){4}(false|\(bool\)0)|cunn_SoftMax(?!.*LogSoftMax)"
)
_FUSED_ATTENTION = re.compile(r"flash|fmha|sdpa", re.IGNORECASE)
_ELEMENTWISE = re.compile(r"elementwise_kernel|^cupy_(?!sum|concat|cub|take|scatter)")
_XLA_LOOP = re.compile(r"^(loop_\w+_fusion|wrapped_)")
"""Under jit these are fused already."""
_PRODUCT = re.compile(r"gemm|conv(olve|2d)|nvjet|[dw]grad|winograd")
_OPTIMISER = re.compile(r"multi_tensor_apply_kernel")
_MOVES_ONLY = re.compile(r"copy|Fill|distribution|index", re.IGNORECASE)
_STRIDED_COPY = re.compile(r"\belementwise_kernel<.*nocast.*direct_copy")
_CONVERSION = re.compile(r"nchwToNhwc|nhwcToNchw|tensorTransformGeneric", re.IGNORECASE)
_COLLECTIVE = re.compile(r"^nccl")
_HOST_COPY = re.compile(r"HtoD|DtoH|H2D|D2H|Host.?to.?Device|Device.?to.?Host", re.IGNORECASE)
_READ = re.compile(r"DtoH|D2H|Device.?to.?Host", re.IGNORECASE)
_LAUNCHES_READ = 200_000
_Found = tuple[Kind, str, str, list[NameTotal], float]
"""With its text and advice, the kernels that show it, and the share of all time to gain."""

FP32_TEXT = "matrix products run in FP32, without the tensor cores"
FP32_ADVICE = (
    'Run the model under torch.autocast("cuda", torch.bfloat16), or allow TF32 with '
    'torch.set_float32_matmul_precision("high").'
)
UNALIGNED_ADVICE = (
    "Pad the odd size, such as the vocabulary or a hidden width, to a multiple of 64: "
    "50,257 to 50,304."
)
ELEMENTWISE_ADVICE = "Fuse them: wrap that code in torch.compile, jax.jit or cupy.fuse."
ATTENTION_ADVICE = (
    'Use torch.nn.functional.scaled_dot_product_attention, or attn_implementation="sdpa".'
)


def _example(name: str) -> str:
    """Without a template's arguments, unless the name alone says nothing."""
    template, _, arguments = short_name(name).partition("<")
    return arguments.rstrip(">") if re.fullmatch(r"Kernel\d?", template) else template


class Trace:
    """The kernels of one job's GPUs, in the judged time."""

    def __init__(self, timeline: Timeline, spans: Sequence[Span], gpus: Sequence[Gpu]) -> None:
        if extent := timeline.kernels.extent:
            spans = (
                shared_parts(spans, Span(extent[0] / 1e9 - 1e-5, extent[1] / 1e9 + 1e-5)) or spans
            )
        self._range = KernelRange(timeline, spans, [gpu.key for gpu in gpus] or None)
        self._gpus = gpus
        self.kernels = [it for it in self._range.totals(Work.KERNEL) if it.total_ns]
        self.kernel_ns = sum(it.total_ns or 0 for it in self.kernels)

    @classmethod
    def of(cls, timeline: Timeline, spans: Sequence[Span], gpus: Sequence[Gpu]) -> "Trace | None":
        trace = cls(timeline, spans, gpus) if timeline.kernels else None
        return trace if trace and trace.kernel_ns else None

    @cached_property
    def traced_ns(self) -> int:
        """In which every kernel was seen, summed over the GPUs. Zero with only totals."""
        tracks = self._range.tracks(Work.KERNEL)
        return sum(self._range.seen(device.key, track).duration for device, _, track in tracks)

    @cached_property
    def busy(self) -> float | None:
        shares = [it.busy_share for it in self._range.activities if it.busy_share is not None]
        return max(shares, default=None)

    @cached_property
    def reads_per_s(self) -> float:
        reads = (it for it in self._range.totals(Work.COPY) if _READ.search(it.name))
        small = sum(
            it.count for it in reads if (it.bytes or 0) < it.count * at.LARGE_COPY_BYTES / 16
        )
        return small / self.traced_ns * 1e9 if self.traced_ns else 0.0

    @cached_property
    def copying(self) -> float:
        """The share of the time that large copies between host and GPU take."""
        return self._of_the_time(self._large_copies)

    @cached_property
    def copying_slowly(self) -> float:
        """The same, of those through pageable memory."""
        pinned = at.PINNED_FROM * pcie_capacity((*self._gpus, Gpu("", 0))[0]) * 2**20 / 1e9
        return self._of_the_time(
            it
            for it in self._large_copies
            if "Pinned" not in it.name
            if "Pageable" in it.name or (it.bytes or 0) < pinned * (it.total_ns or 0)
        )

    @cached_property
    def _large_copies(self) -> list[NameTotal]:
        copies = (it for it in self._range.totals(Work.COPY) if _HOST_COPY.search(it.name))
        return [it for it in copies if (it.bytes or 0) >= it.count * at.LARGE_COPY_BYTES / 4]

    def _of_the_time(self, totals: Iterable[NameTotal]) -> float:
        return sum(it.total_ns or 0 for it in totals) / self.traced_ns if self.traced_ns else 0.0

    def waits_between_launches(self, waiting: float) -> bool:
        """Whether many short gaps make up that share. A burst may have missed the long ones."""
        lasted, gaps = self._gaps
        short = gaps[gaps < at.LAUNCH_GAP_BELOW_NS].sum()
        return bool(short > at.MOSTLY * waiting * (lasted.sum() + gaps.sum()))

    @cached_property
    def is_serialised(self) -> bool:
        """During a long kernel the next is launched, and follows at once, unless launches block."""
        lasted, gaps = self._gaps
        is_long = lasted >= at.LONG_KERNEL_NS
        if lasted[is_long].sum() < at.LONG_KERNELS_FROM * lasted.sum():
            return False
        after = gaps[is_long]
        return len(after) >= 50 and bool(np.mean(after >= at.BLOCKING_GAP_NS) >= 0.9)

    def describe_launches(self) -> str:
        launches = sum(it.count for it in self.kernels)
        rate = f", {launches / self.traced_ns * 1e9:,.0f} a second" if self.traced_ns else ""
        return f"They take {format_ns(self.kernel_ns / launches)} on average{rate}."

    @property
    def multiplies(self) -> bool:
        return self._share(self._named(_PRODUCT)) >= at.PRODUCTS_FROM

    def causes(
        self, busy: float, *, runs_model: bool = False, is_eager_jax: bool = False
    ) -> Iterator[Cause]:
        """`busy` is the share of the time in which kernels run."""
        unfused = self._attention() or self._strided_copies() or self._elementwise(is_eager_jax)
        for kind, text, advice, kernels, lost in filter(
            None, [*self._by_name(runs_model), unfused]
        ):
            example = shortened(_example(kernels[0].name), 70)
            evidence = f"Kernels such as {example} take {self._share(kernels):.0%} of its work."
            yield Cause(kind, text, advice, busy * lost, evidence=(evidence,))

    def _by_name(self, runs_model: bool) -> Iterator[_Found]:
        if found := self._named(_FP32):
            yield Kind.FP32, FP32_TEXT, FP32_ADVICE, found, self._saved(found, at.TENSOR_CORE_GAIN)
        if runs_model and (found := self._named(_FP64)):
            advice = "Keep the model and its inputs in float32 or bfloat16; NumPy's are float64."
            lost = self._saved(found, at.TENSOR_CORE_GAIN)
            yield Kind.FP32, "matrix products run in FP64", advice, found, lost
        if found := [it for it in self._named(_UNALIGNED) if not _FP64.search(it.name)]:
            gains = [at.ALIGNED_GAIN[int(_UNALIGNED.findall(it.name)[0])] for it in found]
            lost = sum(self._saved([it], gain) for it, gain in zip(found, gains, strict=True))
            text = "a size that is no multiple of 8 forces slow, unaligned matrix kernels"
            yield Kind.UNALIGNED_SHAPES, text, UNALIGNED_ADVICE, found, lost
        if found := self._named(_CONVERSION):
            text = "tensors are converted between NCHW and NHWC around each convolution"
            advice = "Move the model and its inputs .to(memory_format=torch.channels_last)."
            lost = min(at.LAYOUT_PER_CONVERSION * self._share(found), self._share(found) + 0.2)
            yield Kind.LAYOUT_CONVERSION, text, advice, found, min(lost, 0.9)
        if self._share(found := self._named(_COLLECTIVE)) >= at.MOSTLY:
            advice = "Exchange less often, with gradient accumulation under no_sync()."
            lost = 2 * self._share(found) - 1  # As much as the others take may overlap them.
            yield Kind.COMMUNICATION, "the ranks wait for collectives", advice, found, lost
        if self._share(found := self._named(_OPTIMISER)) >= at.OPTIMISER_FROM:
            text = "the optimiser's step takes longer than the batch that it learns from"
            advice = (
                "Use a bigger batch or accumulate gradients, and give the optimiser fused=True."
            )
            yield (
                Kind.SMALL_BATCH,
                text,
                advice,
                found,
                self._saved(found, at.FUSED_ELEMENTWISE_GAIN),
            )

    def _attention(self) -> _Found | None:
        softmax = self._named(_SOFTMAX)
        share = self._share(softmax)
        if share < at.SOFTMAX_FROM or self._share(self._named(_FUSED_ATTENTION)) > share / 4:
            return None
        around = share + self._share(self._named(_ELEMENTWISE))
        attention = min(at.ATTENTION_PER_SOFTMAX * share, around + share, 0.95)
        text = "attention is not fused, so its scores pass through memory many times"
        lost = attention * (1 - 1 / at.FUSED_ATTENTION_GAIN)
        return Kind.UNFUSED_ATTENTION, text, ATTENTION_ADVICE, softmax, lost

    def _strided_copies(self) -> _Found | None:
        share = self._share(copies := self._named(_STRIDED_COPY))
        if not at.STRIDED_COPIES_FROM <= share < 0.98:  # With nothing else, copying is the job.
            return None
        text = "tensors are copied from one layout to another"
        advice = "Keep one layout throughout: drop .contiguous() after permute or transpose."
        return Kind.LAYOUT_CONVERSION, text, advice, copies, share * 0.9

    def _elementwise(self, is_eager_jax: bool) -> _Found | None:
        kernels = self._named(_ELEMENTWISE) + self._named(_XLA_LOOP) * is_eager_jax
        links = [
            it
            for it in kernels
            if self._share([it]) >= at.CHAIN_LINK_FROM and not _MOVES_ONLY.search(it.name)
        ]
        if self._share(kernels) < at.ELEMENTWISE_FROM or len(links) < at.CHAIN_LINKS:
            return None
        text = "chains of elementwise kernels each pass over the same data"
        lost = self._saved(kernels, at.FUSED_ELEMENTWISE_GAIN)
        return Kind.UNFUSED_ELEMENTWISE, text, ELEMENTWISE_ADVICE, kernels, lost

    @cached_property
    def _gaps(self) -> tuple[Integers, Integers]:
        """For some kernels of the first GPU: how long each lasted, and the gap after it."""
        for *_, track in self._range.tracks(Work.KERNEL):
            traced = self._range.traced(track)
            if len(traced.starts):
                rows = track.starting(int(traced.starts[0]), int(traced.ends[-1]))
                rows = slice(max(rows.start, rows.stop - _LAUNCHES_READ), rows.stop)
                starts, reach = track.rows.starts[rows], track.reach[rows]
                is_whole = traced.starts.searchsorted(starts[1:]) == traced.starts.searchsorted(
                    starts[:-1]
                )
                return (reach - starts)[:-1][is_whole], np.maximum(starts[1:] - reach[:-1], 0)[
                    is_whole
                ]
        return np.zeros(0, np.int64), np.zeros(0, np.int64)

    def _named(self, pattern: re.Pattern[str]) -> list[NameTotal]:
        return [it for it in self.kernels if pattern.search(it.name[:600])]

    def _share(self, kernels: Sequence[NameTotal]) -> float:
        return sum(it.total_ns or 0 for it in kernels) / self.kernel_ns

    def _saved(self, kernels: Sequence[NameTotal], gain: float) -> float:
        return self._share(kernels) * (1 - 1 / gain)
