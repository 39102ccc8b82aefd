"""When each row of a log was taken."""

import pytest

from tests.support.logs import (
    CENTRAL_EUROPE,
    DMON,
    LOADS,
    MODIFIED,
    OWN,
    QUERY,
    START,
    seconds,
    series,
    stamp,
    table,
)

UNTIMED = "index, utilization.gpu [%]\n0, 10 %\n1, 90 %\n0, 20 %\n1, 95 %\n0, 30 %\n1, 100 %\n"


def timed(*stamps):
    return table("timestamp;index;power.draw", [(s, 0, n) for n, s in enumerate(stamps)], ";")


def in_a_loop(dates):
    header, *rows = UNTIMED.splitlines(keepends=True)
    return "".join(f"{d}\n{header}{rows[2 * n]}{rows[2 * n + 1]}" for n, d in enumerate(dates))


@pytest.mark.parametrize(
    "text",
    [
        "2026/01/15 10:00:07.000",
        "2026-01-15T10:00:07Z",
        "2026-01-15T15:30:07,000+05:30",
        "2026-01-15 05:00:07 -0500",
        "1/15/2026 10:00:07 AM",
        "15/01/2026 10:00:07",
        "15.01.26 10:00:07",
        "1/15/26 10:00:07",
        "15-Jan-2026 10:00:07",
        "Thu Jan 15 10:00:07 UTC 2026",
        "Thu Jan 15 02:00:07 AM PST 2026",
        "Thu 15 Jan 2026 11:00:07 AM CET",
        "Thu Jan 15 13:00:07 +03 2026",
        "Thursday, January 15, 2026 10:00:07 AM",
        "Thu, 15 Jan 2026 10:00:07 GMT",
        "2026年1月15日 10:00:07",
        "20260115_100007",
        "2026-01-15_10-00-07",
        "1768471207",
        "1768471207000",
        "46037.41674768519",
    ],
)
def test_spellings(read, text):
    timeline = read(timed(text))
    assert (seconds(timeline), timeline.warnings) == ([7], [])


def test_noon_and_midnight(read):
    assert seconds(read(timed("1/15/2026 12:00 AM", "1/15/2026 12:00 PM"))) == [-36000, 7200]


def test_times_without_a_zone_are_local(read, zone):
    zone(CENTRAL_EUROPE)
    assert seconds(read(QUERY))[0] == 0.1 - 3600
    assert seconds(read(OWN))[0] == 0.1


def test_zone_name_with_several_meanings_is_reported(read):
    assert "IST" in read(timed("Thu Jan 15 10:00:07 IST 2026")).warnings[0]


def test_end_of_summer_time(read, zone):
    log = timed(*(f"2026/10/25 {t}:01.500" for t in ("01:30", "02:00", "02:30", "02:00", "02:30")))
    assert "runs backwards at line 5" in read(log).warnings[0]
    zone(CENTRAL_EUROPE)
    timeline = read(log)
    assert (timeline.times - timeline.origin).tolist() == [0, 1800, 3600, 5400, 7200]
    assert (series(timeline, "power_w"), timeline.warnings) == ([[0, 1, 2, 3, 4]], [])


def test_ambiguous_date(read, refusal):
    log = timed("01/02/2026 10:00:00")
    message = refusal(log)
    assert "line 2: '01/02/2026'" in message
    assert message.endswith("--date-order dmy or --date-order mdy")
    assert seconds(read(log, date_order="dmy")) == [17 * 86400]
    assert seconds(read(log, date_order="mdy")) == [-13 * 86400]


@pytest.mark.parametrize("days", [("12/01", "13/01"), ("01/12", "01/13")])
def test_a_later_date_settles_the_order(read, days):
    timeline = read(timed(*(f"{day}/2026 10:00:00" for day in days)))
    assert seconds(timeline) == [-3 * 86400, -2 * 86400]


def test_ambiguous_date_line(refusal):
    assert "line 1: '01/02/2026'" in refusal(in_a_loop(["01/02/2026 10:00:00"]))


def test_dropped_seconds_are_spread_over_the_minute(read):
    moments = range(40, 200, 10)
    rows = [(stamp(t, "%m/%d/%Y %H:%M"), gpu, t) for t in moments for gpu in (0, 1)]
    timeline = read(table("timestamp, index, power.draw", rows))
    assert seconds(timeline) == list(moments)
    assert series(timeline, "power_w") == [list(moments)] * 2
    assert "no seconds" in timeline.warnings[0]


def test_dropped_seconds_without_a_whole_minute(read, refusal):
    log = timed(*["1/15/2026 10:00"] * 2, *["1/15/2026 10:01"] * 2)
    assert "--log-interval" in refusal(log)
    assert seconds(read(log, log_interval=5)) == [50, 55, 60, 65]


def test_elapsed_time_makes_up_for_dropped_seconds(read):
    rows = [("1/15/2026 10:00", elapsed, 0, 5) for elapsed in (0, 0.25, 7.5)]
    timeline = read(table("time,elapsed_s,gpu,power_w", rows))
    assert (seconds(timeline), timeline.warnings) == ([0, 0.25, 7.5], [])


def test_minutes_and_seconds_as_excel_saves_them(read):
    timeline = read(timed("59:58.8", "59:59.8", "00:00.8"))
    assert seconds(timeline) == [3598.8, 3599.8, 3600.8]
    assert "no date or hour" in timeline.warnings[0]


def test_clock_without_a_date_crosses_midnight(read):
    log = "#Time gpu sm\n23:59:59 0 1\n00:00:00 0 2\n"
    timeline = read(log)
    assert seconds(timeline) == [-36001, -36000]
    assert "no date" in timeline.warnings[0]
    dated = read("Sat Jan 10 23:59:58 UTC 2026\n" + log)
    assert (seconds(dated)[1], dated.warnings) == (-36000 - 4 * 86400, [])


def test_several_samples_in_one_second(read):
    timeline = read(timed(*(stamp(n // 2, "%F %T") for n in range(6))))
    assert seconds(timeline) == [0, 0.5, 1, 1.5, 2, 2.5]


def test_second_turns_within_a_round(read):
    timeline = read(DMON.replace("10:00:02", "10:00:03").replace("01       1", "02       1"))
    assert (seconds(timeline), series(timeline)) == ([0, 1, 3], LOADS)


def test_date_lines_of_a_loop(read):
    timeline = read(in_a_loop(stamp(t, "=== %a %b %d %T UTC %Y ===") for t in (0, 5, 10)))
    assert (seconds(timeline), series(timeline), timeline.warnings) == ([0, 5, 10], LOADS, [])


def test_one_date_line_gives_the_start(read, refusal):
    log = "Thu Jan 15 10:00:00 UTC 2026\n" + UNTIMED
    assert "--log-interval" in refusal(log)
    assert seconds(read(log, log_interval=2)) == [0, 2, 4]


def test_date_before_each_line(read):
    lines = ["# gpu sm", "# Idx %", "0 10", "1 90", "0 20", "1 95", "0 30", "1 100"]
    moments = (0, 0, 0, 0, 1, 1, 2, 2)
    for form, separator in (("%a %b %d %T UTC %Y ", " "), ("%F %T,", ",")):
        rows = (
            stamp(t, form) + line.replace("# ", "#").replace(" ", separator)
            for t, line in zip(moments, lines, strict=True)
        )
        timeline = read("\n".join(rows) + "\n")
        assert (seconds(timeline), series(timeline), timeline.warnings) == ([0, 1, 2], LOADS, [])


def test_date_before_the_first_gpu_only(read):
    rounds = (f"{stamp(t)}, 0, {LOADS[0][t]}\n1, {LOADS[1][t]}\n" for t in range(3))
    timeline = read("timestamp, index, utilization.gpu\n" + "".join(rounds))
    assert (seconds(timeline), series(timeline), timeline.warnings) == ([0, 1, 2], LOADS, [])


def test_query_without_timestamps_needs_an_interval(read, refusal):
    assert "no timestamps" in refusal(UNTIMED)
    assert "--log-interval" in refusal(UNTIMED)
    timeline = read(UNTIMED, log_interval=5)
    assert timeline.times.tolist() == [MODIFIED - 10, MODIFIED - 5, MODIFIED]
    assert series(timeline) == LOADS


def test_two_numbers_are_no_date(read):
    timeline = read("memory.used,power.draw\n46037,123\n")
    assert series(timeline, "power_w") == [[123]]


def test_one_round_needs_no_interval(read):
    assert series(read("index, utilization.gpu [%]\n0, 10 %\n1, 90 %\n")) == [[10], [90]]


def test_dmon_without_timestamps_says_what_it_assumes(read):
    timeline = read("1 85\n0 10\n1 90\n# gpu sm\n# Idx %\n0 20\n1 95\n")
    assert series(timeline) == [[None, 10, 20], [85, 90, 95]]
    assert timeline.interval == 1
    assert "--log-interval" in timeline.warnings[0]


def test_unreadable_times(read, refusal):
    log = timed("Do 15. Dez", "Do 16. Dez")
    assert "line 2: 'Do 15. Dez'" in refusal(log)
    assert len(read(log, log_interval=1)) == 2
    timeline = read(QUERY + "Total, , , 345 %, , , \n")
    assert series(timeline) == LOADS
    assert any("line 8: 'Total'" in warning for warning in timeline.warnings)


def test_a_pause_is_a_gap_and_a_slower_rate_is_not(read):
    moments = [*range(10), *range(100, 110), *range(119, 170, 10)]
    timeline = read(timed(*map(stamp, moments)))
    assert timeline.row_covering(START + 50) is None
    assert timeline.weights.tolist() == [1] * 20 + [10] * 6


def test_repeated_rows_count_once(read):
    timeline = read(QUERY + QUERY)
    assert series(timeline) == LOADS
    assert any(warning.startswith("6 rows with the same time") for warning in timeline.warnings)
