"""With a script in place of ncu, which leaves a table that the real one wrote on an H100."""

from pathlib import Path

from gputui.cli.record.counters import store_counters
from gputui.gpd.writer import Writer
from gputui.model.system import Gpu
from tests.support.shared import CAPTURES
from tests.support.shell import timeline_of

_NCU = """#!/bin/sh
while :; do
    case $1 in
        --log-file=*) cp "$TABLE" "${1#*=}" ;;
        --*) echo "$1" >>options ;;
        *) exec "$@" ;;
    esac
    shift
done
"""


def test_the_counters_end_up_in_the_recording(shell, monkeypatch):
    Path("ncu").write_text(_NCU)
    Path("ncu").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=":")
    monkeypatch.setenv("TABLE", str(CAPTURES / "h100/ncu-raw.csv"))
    choices = "--ncu-kernel", "sax|horn", "--ncu-count", "7", "--ncu-replay", "application"
    status, out, err = shell.run("record", "-o", "run.gpd", *choices, "sh", "-c", "echo a; exit 4")
    assert (status, out) == (4, "a\n")
    assert "read the counters of 7 kernels" in err
    assert set(Path("options").read_text().split()) >= {
        "--clock-control=none",
        "--target-processes=all",
        "--section=MemoryWorkloadAnalysis",
        "--kernel-name=regex:sax|horn",
        "--launch-count=7",
        "--replay-mode=application",
    }
    timeline = timeline_of()
    assert (len(timeline.kernels.counters), timeline.warnings) == (7, [])


def test_gpus_are_told_apart_by_bus_id_and_not_by_ordinal(tmp_path):
    Writer(path := tmp_path / "run.gpd", "refuse").finish()
    gpus = [Gpu("first", 0, bus_id="00000000:00:05.0"), Gpu("it", 1, bus_id="00000000:00:06.0")]
    store_counters(CAPTURES / "h100/ncu-raw.csv", path, gpus)
    assert {it.operation.gpu for it in timeline_of(path).kernels.counters} == {"it"}


def test_failures_are_explained_and_no_table_is_lost(tmp_path):
    (table := tmp_path / "ncu.csv").write_text("==ERROR== ERR_NVGPUCTRPERM - The user does not")
    assert "NVreg_RestrictProfilingToAdminUsers=0" in store_counters(table, tmp_path, [])[0]
    (path := tmp_path / "run.gpd").write_text("no recording")
    real = CAPTURES / "h100/ncu-raw.csv"
    (told,) = store_counters(real, path, [])
    assert Path(told.rpartition(" is in ")[2]).read_text() == real.read_text()


def test_the_programs_own_status_is_not_called_a_failure_of_ncu(tmp_path):
    Writer(path := tmp_path / "run.gpd", "refuse").finish()
    text = (CAPTURES / "h100/ncu-raw.csv").read_text()
    table = tmp_path / "ncu.csv"
    table.write_text(f"==ERROR== The application returned an error code (3).\n{text}")
    assert [line[:24] for line in store_counters(table, path, [])] == ["read the counters of 7 k"]
