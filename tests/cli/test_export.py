"""`gputui export` and `gputui info`, as they are typed."""

import json
import subprocess
import sys

import pytest

from gputui.errors import GputuiError
from gputui.exporters.saving import write_file
from tests.support.logs import QUERY, without_header
from tests.support.runs import invoke, run, small_run
from tests.support.shared import GPUTUI
from tests.support.timelines import save, wandering_timeline


@pytest.fixture
def recording(tmp_path):
    return save(small_run(), tmp_path / "run.gpd")


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.csv", b"time,"), ("a.JSONL", b'{"time"'), ("a.json", b'{"display'), ("a.txt", b"time,")],
)
def test_extension_chooses_the_format(recording, name, start):
    assert invoke("export", recording, "-o", output := recording.with_name(name)).exit_code == 0
    assert output.read_bytes().startswith(start)


@pytest.mark.parametrize(("name", "remedy"), [("a.html", "gputui report"), ("a.XLS", "csv")])
def test_csv_is_not_written_under_another_formats_name(recording, name, remedy):
    with pytest.raises(GputuiError, match=remedy):
        invoke("export", recording, "-o", output := recording.with_name(name))
    assert not output.exists()


def test_with_no_terminal_a_file_shows_only_the_chosen_gpus(recording):
    firsts = [line[:2] for line in invoke(recording, "--gpus", "1").stdout.splitlines()]
    assert ("0 " in firsts, "1 " in firsts) == (False, True)


def test_range_format_and_anonymize_together(recording):
    result = invoke("export", recording, "--format", "jsonl", "--label", "eval", "--anonymize")
    documents = list(map(json.loads, result.stdout.splitlines()))
    assert [document["host"]["metrics"]["cpu_pct"] for document in documents] == [53, 54, 55]
    assert documents[0]["host"]["name"] is None


def test_nothing_is_replaced_without_force(recording, write):
    output = write("precious", "out.csv")
    output.chmod(0o600)
    with pytest.raises(GputuiError, match="--force"):
        invoke("export", recording, "-o", output)
    assert output.read_text() == "precious"
    invoke("export", recording, "-o", output, "--force")
    assert output.read_text().startswith("time,")
    assert output.stat().st_mode & 0o777 == 0o600


def test_the_input_is_never_replaced(recording):
    (link := recording.with_name("link.gpd")).symlink_to(recording)
    with pytest.raises(GputuiError, match="the file being read"):
        invoke("export", recording, "-o", link, "--force")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(write, tmp_path):
    def filling():
        yield b"new"
        raise OSError(28, "No space left on device")

    with pytest.raises(GputuiError, match="no space left"):
        write_file(path := write("old"), filling(), overwrite=True)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_options_reach_the_importer(write):
    log = write("01/02/2026 10:00;1.234\n01/02/2026 10:00;7\n" * 2)
    options = "--columns timestamp,memory.used --date-order dmy --decimal comma"
    options += " --log-gpus 2 --log-interval 5s"
    result = invoke("info", log, "--json", *options.split())
    document = json.loads(result.stdout)
    assert len(document["gpus"]) == 2
    assert document["recording"]["start"] == "2026-02-01T10:00:00.000+00:00"
    assert document["recording"]["interval_s"] == 5
    assert result.stderr.startswith("gputui: warning: log.csv: its times have no seconds")
    assert ",1234," in invoke("export", log, *options.split()).stdout


@pytest.mark.parametrize("options", [(), ("--log-gpus", "0"), ("--log-interval", "2d")])
def test_a_mistake_gets_one_line(write, options):
    result = run("export", write(without_header(QUERY)), *options)
    assert (result.returncode > 0, result.stdout) == (True, "")
    assert result.stderr.startswith("gputui: ")
    assert result.stderr.count("\n") == 1


def test_a_reader_that_stops_early_causes_no_noise(tmp_path):
    path = save(wandering_timeline(3000), tmp_path / "long.gpd")
    with subprocess.Popen([GPUTUI, "export", path], stdout=-1, stderr=-1) as export:
        assert export.stdout.readline().startswith(b"time,")
        export.stdout.close()
        assert export.stderr.read() == b""


def test_a_recording_opens_without_the_importers(recording):
    code = "import gputui, sys; gputui.open(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, recording], text=True).split()
    assert "gputui.importers.loading" in modules
    assert not {"gputui.importers.logs", "webencodings", "pandas", "textual"} & set(modules)
