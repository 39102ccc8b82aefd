"""Logs as shells, Windows, spreadsheets and killed jobs leave them."""

import csv
import io
import re

import pytest

from gputui.importers.hints import Hints
from gputui.importers.logs.parser import LogParser
from tests.support.logs import DMON, LOADS, OWN, QUERY, contents, seconds, series, stamp, table


def cells_of(log):
    return [line.split(None if log is DMON else ",") for line in log.splitlines()]


def saved(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def headers_repeated(log):
    header, *rows = log.splitlines(keepends=True)
    return "".join(header + row for row in rows)


def decimal_commas(log):
    return saved([[c.replace(".", ",") for c in row] for row in cells_of(log)], delimiter=";")


HANDLINGS = {
    "powershell": lambda log: log.replace("\n", "\r\n").encode("utf-16"),
    "big-endian": lambda log: ("\ufeff" + log).encode("utf-16-be"),
    "utf-8 mark": lambda log: log.encode("utf-8-sig"),
    "old mac": lambda log: log.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "nul tail": lambda log: log + "\0" * 5000,
    "nul head": lambda log: "\0" * 70_000 + log,
    "colours": lambda log: f"\x1b[1m{log}\x1b[0m",
    "headers repeated": headers_repeated,
    "blank lines": lambda log: log.replace("\n", "\n\n  \n"),
    "titles": lambda log: "GPU power log\nExported,01/02/2026 09:00\nPower\n\n" + log,
    "code fence": lambda log: f"```csv\n{log}```\n",
    "capitals": lambda log: log.upper().replace("TRAIN", "train"),
    "semicolons": lambda log: "sep=;\n" + saved(cells_of(log), delimiter=";"),
    "tabs": lambda log: saved(cells_of(log), delimiter="\t"),
    "quotes": lambda log: saved(cells_of(log), quoting=csv.QUOTE_ALL),
    "decimal commas": decimal_commas,
    "empty rows and columns": lambda log: saved([["", *r, ""] for r in cells_of(log)] + [[""] * 9]),
    "columns reversed": lambda log: saved(row[::-1] for row in cells_of(log)),
    "newest first": lambda log: saved(cells_of(log)[:1] + cells_of(log)[:0:-1]),
    "extra column": lambda log: saved([*row, "note"] for row in cells_of(log)),
}


@pytest.mark.parametrize("log", [QUERY, DMON, OWN], ids=["query", "dmon", "own"])
@pytest.mark.parametrize("handling", HANDLINGS)
def test_handling_changes_nothing(read, log, handling):
    assert contents(read(HANDLINGS[handling](log))) == contents(read(log))


def test_without_units(read):
    assert contents(read(re.sub(" (%|MiB|W),", ",", QUERY))) == contents(read(QUERY))


def test_pasted_into_one_column(read):
    assert contents(read(saved([line] for line in QUERY.splitlines()))) == contents(read(QUERY))


def test_sorted_by_gpu(read):
    header, *rows = cells_of(QUERY)
    rows.sort(key=lambda row: row[1])
    assert contents(read(saved([header, *rows]))) == contents(read(QUERY))


def test_line_break_inside_a_cell(read):
    timeline = read(OWN.replace("train", '"first\nepoch"'))
    assert [label.name for label in timeline.labels.values()] == ["first epoch"]
    assert (series(timeline), timeline.warnings) == (LOADS, [])


def test_open_quote_costs_one_line(read):
    timeline = read(OWN.replace("1.004,0,train", '1.004,0,"train'))
    assert series(timeline) == [[10, None, 30], LOADS[1]]
    assert "line 4" in timeline.warnings[0]


@pytest.mark.parametrize("log", [QUERY, DMON, OWN], ids=["query", "dmon", "own"])
def test_cut_at_any_byte_of_the_last_row_invents_nothing(read, log):
    _, whole, *_ = contents(read(log))
    last_row = log.rindex("\n", 0, -1) + 1
    for end in range(last_row + 2, len(log) - 1):
        timeline = read(log[:end] + "\0" * 9)
        assert series(timeline)[0] == LOADS[0]
        for metric, values in contents(timeline)[1].items():
            if metric != "cpu_pct":
                assert values[1][-1] in (None, whole[metric][1][-1]), log[last_row:end]
        assert timeline.warnings == [
            f"it is cut off in line {log.count(chr(10))}, and whole up to there"
        ]


@pytest.mark.parametrize("lost", [20, 60])
def test_restart_after_a_cut_line(read, lost):
    timeline = read(QUERY[:-lost] + QUERY.replace("10:00:0", "10:01:0"))
    assert series(timeline) == [LOADS[0] * 2, [90, 95, None, *LOADS[1]]]
    assert "line 7" in timeline.warnings[0]


@pytest.mark.parametrize("log", [QUERY, DMON], ids=["query", "dmon"])
def test_lines_between_rows(read, log):
    lines = log.splitlines(keepends=True)
    complaint = "Unable to determine the device handle for GPU 0000:3B:00.0: Unknown Error"
    noise = [f"{complaint}\n", "a, b, c, d, e, f, g h i j k\n", "Terminated\n"]
    timeline = read("".join(lines[:-2] + noise + lines[-2:]))
    assert series(timeline) == LOADS
    [event] = timeline.events
    assert (event.text, round(event.time - timeline.origin)) == (complaint, 1)
    [warning] = timeline.warnings
    assert warning.startswith("2 lines")
    assert "a, b, c" in warning


def memory_log(*cells, separator=";"):
    rows = [(stamp(n), cell) for n, cell in enumerate(cells)]
    return table(f"timestamp{separator}memory.used", rows, separator)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (("1.234", "12,5"), [1234, 12.5]),
        (("1.234", "12.5"), [1.234, 12.5]),
        (("1,234", "1,234.5"), [1234, 1234.5]),
        (("0,125", "1,234"), [0.125, 1.234]),
        (("81\xa0559", "1'234"), [81559, 1234]),
        (("12,5", "12.5"), [12.5, 12.5]),
    ],
)
def test_other_cells_settle_the_decimal_mark(read, cells, values):
    assert series(read(memory_log(*cells)), "mem_used_mib") == [values]


@pytest.mark.parametrize("others", [(), ("1,5", "1.5")], ids=["no evidence", "both"])
def test_ambiguous_number(read, refusal, others):
    log = memory_log("7", "1.234", *others)
    message = refusal(log)
    assert "line 3: '1.234'" in message
    assert "--decimal point or --decimal comma" in message
    assert series(read(log, decimal="comma"), "mem_used_mib")[0][:2] == [7, 1234]
    assert series(read(log, decimal="point"), "mem_used_mib")[0][:2] == [7, 1.234]


def test_between_commas_a_point_is_a_point(read, refusal):
    assert series(read(memory_log("1.234", separator=",")), "mem_used_mib") == [[1.234]]
    assert "--decimal" in refusal(memory_log('"1,234"', separator=","))


def test_a_stream_gives_rows_as_they_arrive():
    parser = LogParser(Hints())
    arrived = []
    for line in QUERY.splitlines():
        parser.feed([line])
        if rows := parser.take():
            arrived.append((rows.lines.tolist(), rows.readings["gpu_util_pct"].tolist()))
    assert arrived == [([n], [load]) for n, load in enumerate((10, 90, 20, 95, 30, 100), 2)]


def test_undecodable_text_spoils_nothing_else(read):
    timeline = read(OWN.replace("train", "entraîné").encode("cp1252"))
    assert [label.name for label in timeline.labels.values()] == ["entra\ufffdn\ufffd"]
    assert seconds(timeline) == [0.1, 1.104, 2.108]
