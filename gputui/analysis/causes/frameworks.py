"""What a thread is doing, read from its frames by what is known of frameworks."""

import re
import sys
from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from gputui.analysis.causes.results import Location
from gputui.model.stacks import TORN, Frame, Thread, installed_path

Frames = tuple[Frame, ...]


class Doing(Enum):
    IMPORTING = auto()
    COMPILING = auto()
    DEBUGGING = auto()
    SAVING = auto()
    COLLECTING = auto()
    LOADING = auto()
    RESTARTING_WORKERS = auto()
    QUEUEING = auto()
    """It waits for a worker or a thread."""
    CONTENDING = auto()
    """It waits for the GIL."""
    BLOCKED = auto()
    COMPUTING = auto()
    SERVING = auto()
    """It waits for a request or a person."""
    COMMUNICATING = auto()
    UNKNOWN = auto()
    """A line of the user's that calls C code, which may compute, launch or wait."""
    ASLEEP = auto()
    """Such a line, on which it is mostly off the CPU."""
    SYNCHRONISING = auto()
    COPYING = auto()
    LAUNCHING = auto()


class Remedy(NamedTuple):
    name: str
    advice: str


DEBUG_VARIABLES = {
    "CUDA_LAUNCH_BLOCKING": "Each launch waits for its kernel, so host and GPU take turns.",
    "PYTORCH_NO_CUDA_MEMORY_CACHING": "Each tensor costs a cudaMalloc, and a cudaFree that waits.",
    "JAX_DISABLE_JIT": "Each operation is dispatched from Python on its own.",
    "JAX_DEBUG_NANS": "Each result is waited for and checked.",
    "JAX_DEBUG_INFS": "Each result is waited for and checked.",
    "PYTHONTRACEMALLOC": "Each allocation of Python's is traced.",
    "TRITON_INTERPRET": "Triton's kernels run in Python.",
}
"""With what each does, unless it is off."""

# Patterns match the start of `path/within/site-packages.py:function`.
_DEBUG_MODES = {
    r"torch/fx/traceback.py:format_stack": Remedy(
        "autograd's anomaly detection",
        "Remove torch.autograd.set_detect_anomaly(True), or detect_anomaly=True.",
    ),
    r"jax/.*:(check_special|_nan_check_posthook)": Remedy(
        "JAX's check for NaNs", "Turn off jax_debug_nans and jax_debug_infs."
    ),
    r"transformers/debug_utils": Remedy(
        "the check for overflows", 'Remove debug="underflow_overflow".'
    ),
    r"torch/(profiler/profiler|autograd/profiler(_util)?).py:(stop|step|_parse|export|key_av)"
    r"|torch/profiler/profiler.py:__exit__|torch/utils/flop_counter": Remedy(
        "PyTorch's profiler", "Profile a few steps only, or not at all."
    ),
    r"triton/runtime/interpreter": Remedy("Triton's interpreter", "Unset TRITON_INTERPRET."),
    r"bdb.py:(trace_)?dispatch|tracemalloc.py|coverage/pytracer": Remedy(
        "a tracer of Python code", "Run without the debugger, tracemalloc or coverage."
    ),
}
# The outermost frame that matches decides, though the user's code may run beneath it.
_ENCLOSING = {
    Doing.COMPILING: r"torch/_dynamo/convert_frame|torch/_inductor/(compile_fx|async_compile)"
    r"|torch/_inductor/runtime/.*:(autotune|benchmark)|triton/compiler/compiler.py:compile"
    r"|triton/runtime/autotuner.py:_bench|torch/jit/_(trace|script).py:(trace|script)"
    r"|jax/_src/compiler|jax/_src/interpreters/(partial_eval.py:trace_to(?!.*nounits)|mlir.py:lower_)"
    r"|jax/_src/interpreters/pxla.py:(compile|lower_)|cupy/cuda/compiler|numba/core/compiler",
    Doing.DEBUGGING: "|".join(_DEBUG_MODES),
    Doing.SAVING: r"torch/serialization.py:(save|__exit__)|torch/distributed/checkpoint/.*:save"
    r"|safetensors/.*:save|orbax/|flax/(serialization|training/checkpoints)"
    r"|(transformers|(pytorch_)?lightning|accelerate)/.*:_?save_(checkpoint|pretrained|state)",
    Doing.LOADING: r"torch/utils/data/_utils/(fetch|collate|pin_memory.py:pin_memory)",
    Doing.RESTARTING_WORKERS: r"torch/utils/data/dataloader.py:(_get_iterator|_shutdown_workers)",
    Doing.QUEUEING: r"torch/utils/data/dataloader.py:_(try_)?get_data",
}
# These count only beneath the user's deepest frame.
_CALLED = {
    Doing.IMPORTING: r"<frozen importlib|importlib/",
    Doing.COMMUNICATING: r"torch/distributed/distributed_c10d|mpi4py/|horovod/",
    Doing.SYNCHRONISING: r"torch/cuda/.*:synchronize|torch/_tensor.py:__(format|repr|array|iter)__"
    r"|jax/_src/array.py:(_value|__(float|int|bool|array|format)__)"
    r"|jax/_src/api.py:(block_until_ready|device_get)|.*lightning.*:convert_tensors_to_scalars",
    Doing.COPYING: r"transformers/trainer.py:_prepare_input|accelerate/.*:send_to_device"
    r"|.*lightning.*:move_data_to_device|jax/_src/api.py:device_put",
    Doing.COMPUTING: r"transformers/(tokenization_|image_processing|data/)|torch/cuda/memory"
    r"|torchvision/(transforms|io|utils)|torch/utils/(data/(?!_utils/(worker|pin))|tensorboard/)"
    r"|torch/serialization|(pytorch_)?lightning/.*(loggers|progress)/",
}
# A call into C has no frame, so the user's line has to tell.
_SOURCES = {
    Doing.COLLECTING: r"\bgc\.collect\(",
    Doing.SERVING: r"(?<![\w.])input\(",
    Doing.BLOCKED: r"\bsleep\(|\bfsync\(|\bos\.system\(",
    Doing.QUEUEING: r"\.acquire\(",
    Doing.SYNCHRONISING: r"\.(item|cpu|tolist|numpy|nonzero|get)\(\)|synchroni[sz]e\("
    r"|block_until_ready|asnumpy\(|\.to\(.cpu.|(?<![\w.])(float|int|bool)\(",
    Doing.COPYING: r"\.cuda\(|\.to\((?!torch\.[bfhi]|dtype|memory_format)|\.copy_\(|device_put\("
    r"|tensor\(.*device *=|\b(cp|jnp)\.(as)?array\(",
    Doing.COMPUTING: r"\b(np|numpy|cv2|pd|json|pickle|zlib|hashlib)\.|empty_cache\(",
}
_BRANCH = re.compile(r"(if|elif|while|assert)\b|.* for .* if ")
"""Where one takes time with the GIL released, it waits for a tensor's truth."""
_OPERATOR = re.compile(
    r"[\w)\]] *(?:\*\*|[-+*/]) *(?=[\w(])|\.(?:tanh|sigmoid|exp|pow|r?sqrt|sin|erf)\("
)
_POLL = re.compile(r"while .*:( *(pass|continue))?$|(pass|continue)$")
_MADE_ON_HOST = re.compile(r"\b(torch\.rand(n|int)?|np\.[\w.]+)\((?!.*device *=)")
_LAUNCH = re.compile(r"\b(torch|F|jnp|jax|cp|cupy)\.| @ |\w_\(|launch|\.replay\(")
_MODEL = re.compile(
    r"torch/(nn/modules/module|autograd/|optim/)|transformers/generation/|flax/|optax/"
    r"|torch/(_dynamo/eval_frame|_inductor/|cuda/graphs)"
)
_MODULE = re.compile(r"torch/nn/modules/module|flax/")
_GPU_PACKAGES = re.compile(
    r"(torch\w*|jax\w*|flax|optax|cupyx?|triton|transformers|(pytorch_)?lightning\w*|accelerate"
    r"|tensorflow|keras|deepspeed|diffusers|timm|einops|vllm|numba/cuda)/"
)
_CPU_PACKAGES = re.compile(r"(numpy|scipy|sklearn|pandas|PIL|cv2|matplotlib|tqdm)/")
_WAITS = re.compile(
    r"threading.py:(wait|join|_wait_for|acquire)|queue.py:|multiprocessing/|concurrent/futures/"
)
_SERVERS = re.compile(
    r"(ipykernel|IPython/terminal|uvicorn|tornado|gradio)/|(aiohttp/web|grpc/_server)|socketserver.py"
    r"|(pdb|code|cmd).py:(interact|cmdloop)"
)
_READS_BACK = re.compile(r"torch/amp/|torchmetrics/|transformers/trainer|(pytorch_)?lightning/")
_READS_TENSOR = re.compile(r"\.(item|cpu)\(\)")
_HOLDS_HOST_TENSORS = re.compile(rf"torch/(optim|utils/data)/|torchvision/|{_CPU_PACKAGES.pattern}")
_PLUMBING = re.compile(r"(contextlib|functools|typing|enum|abc|weakref|runpy).py|<")
_BACKWARD = re.compile(r"torch/autograd/.*:(_engine_run_)?backward")
_ROOT = re.compile(r"^(?:(?:site|dist)-packages|lib/python[^/]*|Lib)/")


def doing(thread: Thread) -> Doing:
    found = _doing(thread.frames)
    if found in (Doing.COMPUTING, Doing.UNKNOWN) and thread.in_disk_wait:
        return Doing.BLOCKED
    if found is Doing.COMPUTING and thread.on_cpu is False and not thread.has_gil:
        return Doing.BLOCKED
    return found


def own_frames(frames: Frames) -> Frames:
    """If the user's program is itself installed, those of no package that is known."""
    return tuple(frame for frame in frames if frame.own) or tuple(
        frame
        for frame in frames
        if frame != TORN
        and not _is_standard(name := name_of(frame))
        and not (_GPU_PACKAGES.match(name) or _CPU_PACKAGES.match(name))
    )


def location_of(frames: Frames) -> Location | None:
    if not (own := own_frames(frames)):
        return None
    return Location(own[-1].file, own[-1].line, _function(own[-1]), own[-1].source)


def source_of(frames: Frames) -> str:
    own = own_frames(frames)
    return (own[-1].source or "").partition(" #")[0].rstrip() if own else ""


def called(frames: Frames) -> Frames:
    """The frames beneath the user's deepest."""
    own = [place for place, frame in enumerate(frames) if frame.own]
    return frames[own[-1] + 1 :] if own else frames


@lru_cache(maxsize=16384)
def name_of(frame: Frame) -> str:
    """As in `torch/serialization.py:save`."""
    path = _ROOT.sub("", installed_path(frame.file) or frame.file)
    return f"{path}:{_function(frame)}"


def uses(frames: Frames, pattern: str | re.Pattern[str]) -> bool:
    return any(re.match(pattern, name_of(frame)) for frame in frames if not frame.own)


@lru_cache(maxsize=4096)
def runs_model(frames: Frames) -> bool:
    """Forward, backward or the optimiser, which launch kernels all the time."""
    is_forward = any(_function(frame) == "forward" for frame in frames)
    return is_forward or uses(called(frames), _MODEL)


def awaits_backward(thread: Thread) -> bool:
    """PyTorch runs it in a thread of its own, which has frames only within a hook."""
    return uses(thread.frames[-1:], _BACKWARD)


def runs_hook(thread: Thread) -> bool:
    """Python code in a thread that Python did not start. Names cannot always be read."""
    return not (thread.is_main or uses(thread.frames[:1], "threading.py:_bootstrap")) and (
        not thread.name or thread.name.startswith("Dummy")
    )


def calls_only_c(frames: Frames) -> bool:
    """No library's frames say what the user's deepest line does."""
    return all(_PLUMBING.match(name_of(frame)) for frame in called(frames))


def is_backward(frames: Frames) -> bool:
    return uses(frames, _BACKWARD)


def is_forward(frames: Frames) -> bool:
    return not (is_backward(frames) or uses(called(frames), "torch/optim/"))


def is_attention(frames: Frames) -> bool:
    """Written out, with a softmax of its own."""
    is_eager = any(frame.function == "eager_attention_forward" for frame in frames)
    return is_eager or bool(re.search(r"(?<!log_)softmax\(", source_of(frames)))


def rearranges(frames: Frames) -> bool:
    return ".contiguous(" in source_of(frames)


def operators(frames: Frames) -> int:
    """On the user's line, each of which is a kernel if it is about tensors."""
    return len(_OPERATOR.findall(source_of(frames)))


def is_eager_jax(frames: Frames) -> bool:
    return uses(called(frames)[:1], r"jax/_src/numpy/") and _doing(frames) is Doing.LAUNCHING


def reads_items(frames: Frames) -> bool:
    return ".item()" in source_of(frames)


def polls(frames: Frames) -> bool:
    return bool(_POLL.match(source_of(frames))) and calls_only_c(frames)


def awaits_loader(frames: Frames) -> bool:
    return uses(frames, _ENCLOSING[Doing.QUEUEING])


def may_launch(frames: Frames) -> bool:
    return bool(_LAUNCH.search(source := source_of(frames))) and not _MADE_ON_HOST.search(source)


def sleeps(frames: Frames) -> bool:
    return _doing(frames) is Doing.BLOCKED


def may_await_pool(frames: Frames) -> bool:
    """Native code, such as a tokeniser's, sleeps while its own threads work."""
    return not sleeps(frames) and not any(_is_standard(name_of(it)) for it in called(frames)[-1:])


def is_at_work(thread: Thread) -> bool:
    """Of a worker: not waiting for its next task."""
    rests = doing(thread) in (Doing.QUEUEING, Doing.SERVING) and not thread.on_cpu
    return bool(thread.frames) and not rests


@lru_cache(maxsize=4096)
def since_fork(frames: Frames) -> Frames:
    """A forked worker still has the frames from which its parent started it."""
    names = [name_of(frame) for frame in frames]
    start = "multiprocessing/process.py:_bootstrap"
    return frames[len(names) - names[::-1].index(start) - 1 :] if start in names else frames


def own_until_compiler(frames: Frames) -> Frames:
    """JAX runs the user's function to trace it, but what matters is the line that calls it."""
    return own_frames(_until(frames, lambda it: uses((it,), _ENCLOSING[Doing.COMPILING])))


def until_model(frames: Frames) -> Frames:
    """Within a model, samples pile up on whichever launch finds the queue full."""
    return _until(frames, lambda it: _function(it) == "forward" or uses((it,), _MODULE))


def debug_mode(frames: Frames) -> Remedy:
    return next(remedy for pattern, remedy in _DEBUG_MODES.items() if uses(frames, pattern))


@lru_cache(maxsize=4096)
def _doing(frames: Frames) -> Doing:
    if not frames:
        return Doing.UNKNOWN
    below = [name_of(frame) for frame in called(frames)]
    everywhere = [name_of(frame) for frame in frames if not frame.own]
    if found := _first_match(everywhere, _ENCLOSING):
        return found
    if below and _reads_back(frames[-1]):
        return Doing.SYNCHRONISING
    if found := _first_match(below, _CALLED):
        return found
    if calls_only_c(frames):
        return _of_line(frames)
    below = [name for name in below if not _PLUMBING.match(name)]
    if all(map(_is_standard, below[-2:])) and any(map(_SERVERS.match, below)):
        return Doing.SERVING
    if _WAITS.match(below[-1]) or (len(below) > 1 and _WAITS.match(below[-2])):
        return Doing.QUEUEING
    for found in Doing.COLLECTING, Doing.BLOCKED:
        if re.search(_SOURCES[found], frames[-1].source or ""):
            return found
    package = next((name for name in reversed(below) if not _is_standard(name)), None)
    if package is None or _CPU_PACKAGES.match(package):
        return Doing.COMPUTING
    return (
        Doing.LAUNCHING if _GPU_PACKAGES.match(package) or runs_model(frames) else Doing.COMPUTING
    )


def _reads_back(frame: Frame) -> bool:
    """A logger or progress bar that is handed the loss waits for the step, deep within itself."""
    name, source = name_of(frame), frame.source or ""
    if _READS_BACK.match(name):
        return bool(re.search(_SOURCES[Doing.SYNCHRONISING], source))
    return bool(_READS_TENSOR.search(source)) and not _HOLDS_HOST_TENSORS.match(name)


def _of_line(frames: Frames) -> Doing:
    source = source_of(frames)
    for found, pattern in _SOURCES.items():
        if re.search(pattern, source):
            is_made = found is Doing.COPYING and _MADE_ON_HOST.search(source)
            return Doing.COMPUTING if is_made else found
    if _BRANCH.match(source):
        return Doing.SYNCHRONISING
    return Doing.LAUNCHING if runs_model(frames) else Doing.UNKNOWN


def _until(frames: Frames, is_inside: Callable[[Frame], bool]) -> Frames:
    return tuple(takewhile(lambda it: not is_inside(it), frames))


def _function(frame: Frame) -> str:
    """Without its class, which the sampler gives from Python 3.11 on."""
    return frame.function.rpartition(".")[2]


def _first_match(names: Sequence[str], table: dict[Doing, str]) -> Doing | None:
    found = (it for name in names for it, pattern in table.items() if re.match(pattern, name))
    return next(found, None)


def _is_standard(name: str) -> bool:
    return name.startswith("<frozen") or re.split(r"[/.:]", name)[0] in sys.stdlib_module_names
