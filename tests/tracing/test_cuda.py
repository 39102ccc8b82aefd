import pytest

from gputui.model.kernels import Work
from gputui.tracing.injection import build
from gputui.tracing.rings import Count
from tests.tracing.running import UUIDS, Traced, cuda_program

pytestmark = pytest.mark.usefixtures("fake_cuda")


def traced(text, **options):
    found = Traced(cuda_program(text), **options)
    assert found.done.stderr == ""
    return found


def test_kernels_and_copies_arrive_with_all_their_fields():
    found = traced("""
cuda.cuInit(0)
launch("_Z5saxpyifPKfPf", 3000)
launch("triton_poi_0", device=1, duration=77)
cuda.copy(1, 1, 4096), cuda.copy(2, 9, 64), cuda.copy(22, 10, 8), cuda.copy(1, 200, 1)
print(os.getpid())
sys.exit(7)""")
    assert (found.done.returncode, found.warnings, found.left_behind) == (7, [], ["control"])
    assert found.counts == {"saxpy(int, float, float const*, float*)": 3000, "triton_poi_0": 1}
    operation, start, end, _ = found.rows()[-1]
    # The driver's ordinal 1 is NVML's GPU 0.
    pid = int(found.done.stdout)
    assert operation == ("triton_poi_0", UUIDS[0], Work.KERNEL, 7, pid, (4, 2, 1), (128, 1, 1))
    assert found.rows()[0][0].gpu == UUIDS[1]
    assert found.began < start == end - 77 < found.ended
    copies = [(operation.name, size) for operation, *_, size in found.rows(Work.COPY)]
    assert copies == [("Memcpy HtoD", 4096), ("Memset", 64), ("Memcpy PtoP", 8), ("Memcpy", 1)]


def test_a_child_forked_after_cuda_began_does_not_repeat_its_parents_kernels():
    found = traced("""
if not os.fork():
    cuda.cuInit(0), launch("child", 2), sys.exit()
os.wait()
cuda.cuInit(0), launch("parent", 3)
if not os.fork():
    sys.exit()
os.wait()""")
    assert (found.counts, found.switch[Count.PROCESSES]) == ({"child": 2, "parent": 3}, 2)


def test_a_crash_leaves_what_was_flushed_and_says_that_more_was_lost():
    found = traced("""
cuda.cuInit(0), launch("early", 5)
flushes = ctypes.c_int.in_dll(cuda, "calls_from_the_tool")
then = flushes.value
while flushes.value == then:
    time.sleep(0.01)
launch("running", duration=0)
os.kill(os.getpid(), 9)""")
    assert (found.done.returncode, found.counts) == (-9, {"early": 5})
    assert "ended abruptly" in found.warnings[0]


def test_all_that_is_lost_is_counted(tmp_path):
    build(small := tmp_path / "small.so", "-DWORK_SLOTS=1000", "-O0", "-Wall", "-Wextra", "-Werror")
    program = 'cuda.cuInit(0), launch("k", 1500), cuda.lose(30), launch("stuck", 4, duration=0)'
    found = traced(program, variables={"CUDA_INJECTION64_PATH": str(small)})
    assert (found.counts, found.dropped, found.switch[Count.DROPPED]) == ({"k": 1000}, 534, 534)


def test_a_cupti_that_fails_is_named_and_the_program_runs():
    found = traced("cuda.cuInit(0), launch('k')", variables={"FAKE_CUPTI_TOO_NEW": "1"})
    assert (found.done.returncode, found.counts) == (0, {})
    assert "CUPTI_ERROR_NOT_INITIALIZED); set GPUTUI_CUPTI" in found.warnings[0]


def test_a_limit_on_file_size_does_not_kill_the_program():
    found = traced("""
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
cuda.cuInit(0), launch("k")""")
    assert found.done.returncode == 0
    assert "cannot be traced: file too large" in found.warnings[0]


def test_it_stands_back_for_the_programs_own_profiler():
    found = traced("""
cuda.cuInit(0), launch("k")
cuda.cuptiActivityRegisterTimestampCallback(ctypes.CDLL(None).getpid)""")
    assert found.done.returncode == 0
    assert [warning.split(": ")[1][:32] for warning in found.warnings] == [
        "it started a profiler of its own"
    ]


def test_python_switches_it_from_one_launch_to_the_next():
    program = """
import gputui
cuda.cuInit(0), launch("no")
with gputui.trace():
    launch("a")
    with gputui.trace(False):
        launch("no")
    launch("b")
launch("no")
for _ in range(3):
    gputui.trace(True), launch("c"), gputui.trace(False), launch("no")"""
    found = traced(program, on=False)
    assert found.counts == {"a": 1, "b": 1, "c": 3}
    assert found.event_kinds == ["tracing-off", *["tracing-on", "tracing-off"] * 5]


def test_it_can_be_limited_to_a_label_or_a_range(nvtx):
    child = cuda_program("cuda.cuInit(0), launch('child')")
    program = f"""
import gputui, subprocess
cuda.cuInit(0)
for name in "train", "eval", "train":
    with gputui.label(name):
        launch(name)
    nvtx.nvtxRangePushA(name.encode()), launch(name, 10), nvtx.nvtxRangePop()
with gputui.label("eval"):
    subprocess.run({child!r})
subprocess.run({child!r})"""
    found = traced(program, on=False, label="eval")
    assert found.counts == {"eval": 11, "child": 1}
    assert [label.name for label in found.labels] == ["eval"]


def test_nvtx_ranges_and_marks_become_labels(nvtx):
    program = """
import struct
def attributes(text):
    return struct.pack("HH28xiP", 3, 48, 3, text or 0)
def domain(name):
    handle = ctypes.c_void_p(nvtx.nvtxDomainCreateA(name))
    return handle, attributes(nvtx.nvtxDomainRegisterStringA(handle, b"in " + name))
for name in "nvtxDomainCreateA", "nvtxDomainRegisterStringA", "nvtxRangeStartW":
    getattr(nvtx, name).restype = ctypes.c_void_p
print(nvtx.nvtxRangePop(), nvtx.nvtxRangePushA(b"outer"))
wide = nvtx.nvtxRangeStartW("é€😀")
(own, own_range), (nccl, nccl_range) = domain(b"mine"), domain(b"NCCL")
nvtx.nvtxDomainRangePushEx(own, own_range), nvtx.nvtxDomainRangePushEx(nccl, nccl_range)
nvtx.nvtxRangePop(), nvtx.nvtxMarkA(b"mark \\xff")
nvtx.nvtxDomainRangePop(own), nvtx.nvtxRangeEnd(ctypes.c_void_p(wide))
nvtx.nvtxRangePushA(b"never ended"), nvtx.nvtxMarkA(None)"""
    found = traced(program)
    outer, wide, own, mark, endless, _ = found.labels
    names = ["outer", "é€😀", "in mine", "mark \ufffd", "never ended", "unnamed"]
    assert [label.name for label in found.labels] == names
    assert outer.start < own.start < outer.end < mark.start == mark.end < own.end < wide.end
    assert endless.end > found.ended / 1e9
    untraced = traced(program, variables={"NVTX_INJECTION64_PATH": "/nowhere"})
    assert (untraced.labels, untraced.done.stdout) == ([], found.done.stdout)


def test_a_flood_of_ranges_is_cut_and_counted(nvtx):
    found = traced("for _ in range(9000): nvtx.nvtxRangePushA(b'op'), nvtx.nvtxRangePop()")
    assert found.switch[Count.LABELS_DROPPED] == 9000 - len(found.labels) > 0
    assert (found.dropped, found.event_kinds) == (0, ["dropped"])
