import csv
import io
import re
import sys

import pytest

from gputui.importers.profilers import ncu
from tests.importers.profilers.files import SAXPY, captured, ncu_details, summed, totals
from tests.support.logs import QUERY
from tests.support.shared import shared

DETAILS, RAW = captured("ncu-details.csv"), captured("ncu-raw.csv")
FIRST_SAXPY = {
    "compute_pct": 27.22,
    "memory_pct": 81.79,
    "dram_pct": 81.79,
    "l1_pct": 14.80,
    "l2_pct": 75.06,
    "l1_hit_pct": 32.78,
    "l2_hit_pct": 33.45,
    "dram_bytes_s": 2.74e12,
    "occupancy_pct": 76.39,
    "theoretical_occupancy_pct": 100,
    "waves": 248.24,
    "sm_count": 132,
    "registers": 16,
    "shared_bytes": 0,
    "blocks_by_registers": 16,
    "blocks_by_shared_memory": 32,
    "blocks_by_warps": 8,
    "blocks_by_slots": 32,
}


def resaved(text, change=str, **dialect):
    rows = [[change(cell) for cell in row] for row in csv.reader(io.StringIO(text))]
    csv.writer(out := io.StringIO(), **dialect).writerows(rows)
    return out.getvalue()


@pytest.mark.parametrize(("page", "duration"), [(DETAILS, 294_940), (RAW, 294_944)], ids=["d", "r"])
def test_both_pages_give_the_same_figures(read, page, duration):
    timeline = read(page)
    first, *_, last = timeline.kernels.counters
    assert first.operation == (SAXPY, "gpu0", 0, 7, 1036, (262144, 1, 1), (256, 1, 1))
    assert first.duration_ns == duration
    assert {name: first.values[name] for name in FIRST_SAXPY} == pytest.approx(FIRST_SAXPY, 1e-3)
    assert last.operation.grid == (1, 1, 1)
    assert [number for number, _ in totals(timeline).values()] == [3, 4]
    assert (timeline.warnings, timeline.kernels.launches) == ([], 0)


def test_the_profilers_own_counters_are_kept_in_base_units(read):
    first = read(DETAILS).kernels.counters[0]
    name = "GPU Speed Of Light Throughput: SM Frequency"
    assert (first.values[name], first.units[name]) == (1.98e9, "hz")
    assert not any("Spilling Request Overhead" in name for name in first.values)  # "no data"
    timeline = read(RAW)
    assert timeline.system.gpus[0].name == "NVIDIA H100 80GB HBM3"
    values = timeline.kernels.counters[0].values
    assert values["launch__shared_mem_config_size"] == pytest.approx(32768)
    assert not any(name.startswith("device__") for name in values)


@pytest.mark.parametrize("page", [DETAILS, RAW], ids=["details", "raw"])
@pytest.mark.parametrize("marks", [",.", ", ", ",\u202f", ".'", "."])
def test_any_locale(read, page, marks):
    def localised(cell):
        """As ncu does, this leaves alone the numbers with six decimals."""
        if not re.fullmatch(r"\d[\d,]*(\.\d\d)?", cell):
            return cell
        return cell.translate({ord("."): marks[0], ord(","): marks[1:]})

    written = resaved(page, localised, quoting=csv.QUOTE_ALL)
    assert read(written).kernels.counters == read(page).kernels.counters


@pytest.mark.parametrize("number", ["1,234,567", "12,34,567", "1.234.567", "1234567"])
def test_groups_of_digits(read, number):
    assert totals(read(ncu_details(("Duration", "nsecond", number)))) == {"k": (1, 1234567)}


@pytest.mark.parametrize("number", ["2,432", "2.432"])
def test_three_digits_are_thousands_as_ncu_writes_them_and_doubtful_once_resaved(
    read, refusal, number
):
    written = ncu_details(("Duration", "us", number))
    assert totals(read(written)) == {"k": (1, 2_432_000)}
    assert f"line 2: '{number}' can be read in more than one way" in refusal(resaved(written))
    mark = "comma" if "," in number else "point"
    assert totals(read(resaved(written), decimal=mark)) == {"k": (1, 2432)}


def test_a_later_number_settles_an_earlier(read):
    written = ncu_details(("Duration", "us", "2,432"), ("Memory Throughput", "%", "13,24"))
    assert totals(read(resaved(written, delimiter=";"))) == {"k": (1, 2432)}


@pytest.mark.parametrize(
    "change",
    [
        lambda text: resaved(text, delimiter="\t").encode("utf-16"),
        lambda text: "\ufeffMy run;;\r\n;;\r\n" + resaved(text, delimiter=";"),
        lambda text: text.replace("Kernel Name", "KERNEL_NAME"),
        lambda text: 'a "quote\n1, 2\nloss 0.5, step 3, lr 1,5\nno line end' + text + "bye, 1, 2\n",
        lambda text: text.replace('\n"3",', '\n==PROF== Profiling "k": 0%\n\n"3",'),
    ],
)
def test_as_people_save_it(read, change):
    timeline = read(change(DETAILS))
    assert (timeline.kernels.counters, timeline.warnings) == (read(DETAILS).kernels.counters, [])


def test_rows_sorted_by_metric(read):
    header, *rows = DETAILS.splitlines(True)
    rows.sort(key=lambda row: next(csv.reader([row]))[12])
    assert totals(read(header + "".join(rows))) == totals(read(DETAILS))


def test_standard_output_and_two_runs_in_one_file(read):
    printed = captured("ncu-stdout.csv")
    assert summed(totals(read(printed)))[:2] == (7, 2)
    assert summed(totals(read(printed + printed + RAW)))[:2] == (21, 2)


def test_a_program_that_failed_is_no_failure_of_ncu(read):
    timeline = read("==ERROR== The application returned an error code (3).\n" + RAW)
    assert timeline.warnings == ["ncu says: The application returned an error code (3)."]


def test_a_program_that_prints_a_lot(read):
    printed = "==PROF== Connected\n" + "loss is falling\n" * 20_000
    assert summed(totals(read(printed + DETAILS)))[0] == 7


def test_a_log_of_nvidia_smi_stays_one_with_ncus_notices_in_it(read):
    assert len(read("==PROF== Connected\n" + QUERY)) == len(read(QUERY))


def test_a_row_that_is_cut_is_left_out(read):
    timeline = read(DETAILS[: DETAILS.rindex('"2.43"') + 3])
    assert timeline.kernels.counters[-1].duration_ns is None
    assert "1 of its launches lack a duration" in timeline.warnings[0]
    assert "1 line could not be read" in timeline.warnings[1]


def test_labels_of_2020_and_names_of_metrics(read):
    old = ncu_details(
        ("SM [%]", "%", "61.5"), ("Memory [%]", "%", "7"), ("Duration", "second", "2")
    )
    assert read(old).kernels.counters[0][1:3] == (2 * 10**9, {"compute_pct": 61.5, "memory_pct": 7})
    asked = ncu_details(
        ("gpu__time_duration.sum", "msecond", "1.50"),
        ("dram__bytes_read.sum", "Mbyte", "2.50"),
        ("sm__cycles_elapsed.avg.per_second", "cycle/nsecond", "1.25"),
        section="Command line profiler metrics",
    )
    assert read(asked).kernels.counters[0][1:3] == (
        1_500_000,
        {"dram__bytes_read.sum": 2.5e6, "sm__cycles_elapsed.avg.per_second": 1.25e9},
    )


def test_summary_by_kernel(read):
    timeline = read(
        '"Process ID","Kernel Name","Invocations","Section Name","Metric Name","Metric Unit",'
        '"Minimum","Maximum","Average"\n'
        '"7","k","3","GPU Speed Of Light Throughput","Duration","us","1.00","4.00","2.00"\n'
    )
    assert [total[1:] for total in timeline.kernels.untimed] == [(3, 6000, 1000, 4000)]


def test_a_public_file_from_another_version(read):
    timeline = read(shared("samples/ncu/details-thousands-cc75.csv").read_bytes())
    assert summed(totals(timeline)) == (1, 1, 21_058_944)
    values = timeline.kernels.counters[0].values
    assert values["GPU Speed Of Light Throughput: Elapsed Cycles"] == 12_319_469


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("==ERROR== ERR_NVGPUCTRPERM - The user does not", "NVreg_RestrictProfilingToAdminUsers=0"),
        ("hi\n==WARNING== No kernels were profiled.\n", "check its filters"),
        ("==PROF== Connected\n==ERROR== LaunchFailed\x1b[2J\n", "ncu failed: LaunchFailed?[2J"),
        ("==PROF== Connected\n  Section: Occupancy\n", "run ncu with --csv"),
        (re.sub(r'\n"",.*', "", RAW), "the row of units under the header is gone"),
        (RAW.replace("Kernel Name", "Kernel"), "its column 'Kernel Name' is gone"),
        (ncu_details(("Duration", "cycle", "5")), "'cycle', which is no unit of time"),
    ],
    ids=range(7),
)
def test_refusals(refusal, content, cause):
    assert cause in refusal(content)


REPORT = b"NVR\0\2\0\0\0"
# Stands in for NVIDIA's package, with the calls that gputui makes of it.
READER = """
from types import SimpleNamespace as Object
METRICS = {"gpu__time_duration.sum": (2432.0, "ns"), "launch__grid_size": (1024, "")}
def metric(name):
    found = METRICS.get(name)
    return found and Object(value=lambda: found[0], unit=lambda: found[1])
def load_report(path):
    if open(path, "rb").read().endswith(b"newer"):
        raise SystemExit("unknown version")
    launch = Object(NameBase_DEMANGLED=1, name=lambda base: "k(int, int)", metric_by_name=metric,
                    metric_names=lambda: list(METRICS))
    return [[launch, launch]]
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Nothing of NVIDIA's is found, but what the test puts there."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(ncu, "NCU_LOCATIONS", ())
    monkeypatch.setattr(ncu, "find_spec", lambda name: (tmp_path / f"{name}.py").exists())
    for name in ("CUDA_HOME", "CUDA_PATH"):
        monkeypatch.delenv(name, raising=False)

    def install(name, text):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!{sys.executable} -S\n{text}")
        path.chmod(0o755)

    return install


def test_a_report_needs_one_of_nvidias_tools(install, refusal):
    assert "pip install ncu-report" in refusal(REPORT)


def test_a_report_through_the_reader_and_else_through_ncu(
    install, read, refusal, monkeypatch, tmp_path
):
    install("ncu_report.py", READER)
    timeline = read(REPORT)
    assert totals(timeline) == {"k(int, int)": (2, 4864)}
    assert timeline.kernels.counters[0].operation.grid == (1024, 1, 1)
    assert "NVIDIA's reader failed: unknown version" in refusal(REPORT + b"newer")
    check = "assert (os.environ['LC_ALL'], sys.argv[1], sys.argv[3]) == ('C', '--import', '--csv')"
    install("cuda/bin/ncu", f"import os, sys\n{check}\nprint({RAW!r})")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "cuda"))
    assert summed(totals(read(REPORT + b"newer"))) == (7, 2, 7_369_920)
