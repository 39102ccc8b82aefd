"""On PoCL, through the system's own loader."""

import subprocess
from itertools import pairwise

from gputui.model.kernels import NO_SIZE, Work
from gputui.tracing.injection import SOURCES
from tests.tracing.check_layouts import agree, opencl_facts
from tests.tracing.running import Traced


def test_all_is_traced_and_the_program_sees_no_change(opencl_program):
    plain = subprocess.run([opencl_program, "2000"], capture_output=True, text=True)
    found = Traced([opencl_program, "2000"])
    assert "2005 2000" in plain.stdout
    assert (found.done.returncode, found.done.stdout, found.done.stderr) == (3, plain.stdout, "")
    assert (found.counts, found.dropped, found.warnings) == ({"count_up": 2000}, 0, [])
    kernels = sorted(found.rows(), key=lambda row: row[1])
    assert kernels[0][0][3:] == (1, kernels[0][0].pid, (16, 1, 1), (64, 1, 1))
    assert found.began < kernels[0][1] < kernels[-1][2] < found.ended
    assert all(one[2] <= other[2] for one, other in pairwise(kernels))
    assert sorted((it.name, size) for it, *_, size in found.rows(Work.COPY)) == [
        ("Map", 8),
        ("Memcpy DtoD", 128),
        ("Memcpy DtoD", 2048),
        ("Memcpy DtoH", 32),
        ("Memcpy DtoH", 128),
        ("Memcpy HtoD", 4096),
        *[("Memset", 4096)] * 4,
        ("Unmap", NO_SIZE),
    ]
    assert len(found.rows(Work.BARRIER)) == 1
    held = [size for *_, size in found.rows(Work.MEMORY)]
    assert held == [4096, 12288, 12416, 12672, 12416, 12928, 12416, 0]


def test_a_killed_program_leaves_its_kernels(opencl_program):
    found = Traced([opencl_program, "50", "crash"])
    assert (found.done.returncode, found.counts) == (-9, {"count_up": 50})


def test_what_was_allocated_before_tracing_came_on_is_counted(opencl_program):
    found = Traced([opencl_program, "3"], on=False, variables={"TRACE_LATE": "1"})
    assert [size for *_, size in found.rows(Work.MEMORY)][:2] == [12288, 12416]


def test_a_program_whose_stdout_is_closed_does_not_print_into_its_trace(opencl_program):
    found = Traced(["sh", "-c", f"'{opencl_program}' 50 >&-"])
    assert (found.done.returncode, found.counts) == (3, {"count_up": 50})


def test_our_declarations_agree_with_the_headers(opencl_program):
    facts = list(opencl_facts())
    assert len(facts) > 50
    assert agree(["CL/cl_layer.h", SOURCES / "opencl.h"], facts)
