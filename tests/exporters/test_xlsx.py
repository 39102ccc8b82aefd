"""Workbooks, read back with openpyxl."""

import sys
from datetime import datetime

import openpyxl
import pytest

from gputui.exporters import xlsx
from gputui.model.annotations import Label
from tests.support.shared import INPUTS
from tests.support.timelines import START, make_timeline, save

LOG = "time,gpu,label,gpu_util_pct,power_w,temp_c,cpu_pct\n" + "".join(
    f"2026-01-15T10:00:0{second}.250+00:00,{gpu},{label},{second * 10},{power},,5\n"
    for second, label in enumerate(("", "=1+1", "=1+1", "<r><t>x</t></r>"))
    for gpu, power in enumerate(("698.2", ""))
)


@pytest.fixture
def book(gputui, write, zone):
    def book(source=None, *options):
        zone("CET-1")
        assert gputui("export", source or write(LOG), "-o", "run.xlsx", *options).status == 0
        return openpyxl.load_workbook("run.xlsx")

    return book


def test_samples_have_dates_and_only_columns_with_data(book):
    header, first, second, *rest = book()["Samples"].values
    assert header == ("time", "elapsed_s", "gpu", "label", "gpu_util_pct", "power_w", "cpu_pct")
    local = datetime(2026, 1, 15, 11, 0, 0, 250_000)  # noqa: DTZ001
    assert (first, second) == ((local, 0, 0, None, 0, 698.2, 5), (local, 0, 1, None, 0, None, 5))
    assert len(rest) == 6


def test_text_stays_text(book):
    found = book()
    cells = [row[3] for row in found["Samples"].iter_rows(min_row=4)]
    cells += [row[0] for row in found["Labels"].iter_rows(min_row=2)]
    assert {(it.value, it.data_type) for it in cells} == {("=1+1", "s"), ("<r><t>x</t></r>", "s")}
    assert list(found["Labels"].values)[1][3:] == (1, 2.999, 1.999)


def test_a_row_names_each_label_once(book, tmp_path):
    timeline = make_timeline({"gpu_util_pct": [1, 2, 3]})
    for name in "train", "train", "step":
        timeline.add(Label(name, START, START + 2))
    cell = book(save(timeline, tmp_path / "run.gpd"))["Samples"]["D3"].value
    assert sorted(cell.split(" | ")) == ["step", "train"]


def test_the_summary_is_of_the_range(book):
    _, *rows = book(None, "--from", "1s")["Summary"].values
    assert rows[0] == (0, "gpu_util_pct", "GPU utilisation", "%", 25, 10, 20, 30, 30, 3)
    assert [row[:2] for row in rows[1:]] == [
        (0, "power_w"),
        (1, "gpu_util_pct"),
        ("host", "cpu_pct"),
    ]
    assert rows[1][4] == 698.2


def test_rows_past_excels_limit_go_on_in_another_sheet(book, monkeypatch):
    monkeypatch.setattr(xlsx, "SHEET_ROWS", 5)
    found = book()
    assert found.sheetnames == ["Samples", "Samples 2", "Summary", "Labels"]
    assert [row[1] for row in found["Samples 2"].values] == ["elapsed_s", 2, 2, 3, 3]


def test_a_profile_gives_its_kernels(book):
    kernels = list(book(INPUTS / "nsys-export-a.sqlite")["Kernels"].values)
    assert kernels[1] == ("kernel", 2, 10_000, 5000, 4000, 6000, None, "stencil(float *)")


def test_refusals_leave_no_file(gputui, write, monkeypatch, tmp_path):
    monkeypatch.setattr(xlsx, "MAX_CELLS", 10)
    assert "limit of 10 cells" in gputui("export", write(LOG), "-o", "run.xlsx").err
    monkeypatch.setitem(sys.modules, "xlsxwriter", None)
    assert "`xlsx` extra" in gputui("export", write(LOG), "-o", "run.xlsx").err
    assert not list(tmp_path.glob("*.xlsx"))
