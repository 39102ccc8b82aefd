import re

import numpy as np
import pytest

from gputui.analysis.jobs import jobs_at
from gputui.model.annotations import UNREAD, Event
from gputui.model.exits import Exit
from gputui.tui.actions import SERIES_PREFIX, Keymap
from gputui.tui.documents.file import Demo
from gputui.tui.drawing.canvas import role_of
from gputui.tui.views import ACTION_GROUPS
from tests.reports.runs import NINE_LOADS
from tests.support.jobs import busy_timeline
from tests.support.timelines import (
    START,
    card_beside_integrated_gpu,
    make_timeline,
    wandering_timeline,
)
from tests.tui.driving import ACTIONS, as_source, draw, make_screen, running, screen_text


def plotted(user):
    """Each character of the graph, with its ink and paper."""
    canvas, (x, y, width, height) = user.frame.canvas, user.target("graph").rect
    return [
        (canvas.chars[row][at], role_of(canvas.inks[row][at]), role_of(canvas.papers[row][at]))
        for row in range(y, y + height - 2)
        for at in range(x, x + width)
        if not canvas.is_blank(at, row)
    ]


def test_the_keys_of_the_design_are_bound():
    card = "cpu ram gpu framebuffer memory_controller encoder decoder network protocol"
    keys = dict(zip("crgfmednpstwkx", f"{card} sm tensor power clock bus".split(), strict=True))
    keymap = Keymap(ACTION_GROUPS)
    assert {key: keymap.action(key) for key in keys} == {
        k: SERIES_PREFIX + v for k, v in keys.items()
    }
    assert all(keymap.action(key) for key in (*"blhvz+-0aLRSEONDi?q", "space", "left", "right"))
    assert all(keymap.action(key) == it.id for it in ACTIONS.values() for key in it.keys.split())


async def test_a_series_cycles_and_the_weight_is_independent():
    async with running(make_timeline({"gpu_util_pct": [50] * 300})) as user:
        looks = []
        for key, entry in zip("bbbgb", ["g─GPU"] * 3 + ["g━GPU"] * 2, strict=True):
            await user.press(key)
            assert entry in user.text
            looks.append(tuple(plotted(user)))
        assert len(set(looks)) == 5
        await user.press("g")
        assert (plotted(user), "g·GPU" in user.text) == ([], True)
        await user.press("g", "l", "l")
        assert tuple(plotted(user)) == looks[0]
        await user.press("l")
        assert "g─GPU" not in user.text


async def test_a_series_without_data_says_so():
    async with running(make_timeline({"gpu_util_pct": [50] * 3})) as user:
        await user.press("t")
        assert "Tensor activity is normal, but has no data: not in this recording" in user.text


async def test_histograms_state_their_figures_and_leave_out_the_empty():
    columns = {"gpu_util_pct": [0] * 26 + [100] * 75, "enc_util_pct": [0] * 101}
    async with running(make_timeline(columns)) as user:
        await user.press("h")
        panel = [line[-38:] for line in user.text.splitlines()]
        assert re.search(r"GPU +idle 25%", panel[2])
        assert re.fullmatch(r"│ 80%┤ +▅+ +│", panel[3])
        assert panel[3].index("▅") > 28
        assert "mean 75 p50 100 p95 100 max 100" in "".join(panel)
        assert "Enc" not in "".join(panel[:15])
        await user.press("[")
        assert user.target("divider").rect.x == 120 - 51
        await user.drag(69, 40, 5)
        assert user.target("divider").rect.x == 40


@pytest.mark.parametrize(
    ("width", "clock", "memory"),
    [
        (38, "mean 1975 p50 1980 p95 1980 max 1980", "mean 10.4 p50 10.4 p95 10.4 max 10.4"),
        (37, "mean 1975 p95 1980 max 1980", "mean 10.4 p95 10.4 max 10.4"),
        (24, "mean 1975 max 1980", "mean 10.4 max 10.4"),
    ],
)
def test_histograms_give_whole_numbers_and_fewer_when_narrow(width, clock, memory):
    columns = {"sm_clock_mhz": [1930] * 2 + [1980] * 9, "mem_used_mib": [10_650] * 11}
    main = make_screen(make_timeline(columns))
    main.views["gpus"].panels.histograms, main.state.preferences.histogram_width = True, width
    assert re.findall(r"│ ?(mean .*?) *│", screen_text(main)) == [memory, clock]


def test_a_histogram_of_terabytes_has_its_scale_in_the_unit_of_its_numbers():
    main = make_screen(make_timeline({"ram_used_mib": [2**17] * 9, "ram_total_mib": [2**21] * 9}))
    main.views["gpus"].panels.histograms = True
    assert re.search(r"2048 GiB.*\n.*mean 128 ", screen_text(main))


async def test_views_cycle_by_key_and_by_double_click():
    async with running(wandering_timeline(60)) as user:
        assert "│ MemCtl " in user.text
        await user.press("z")
        assert "│ MemCtl " not in user.text
        await user.click(60, 10, times=2)
        assert all(
            name in user.text for name in ("╭ SM activity", "╭ Framebuffer used", "79.6 GiB┤")
        )
        assert not user.panels.inspector
        await user.press("k")
        assert "1980 MHz┤" in user.text
        await user.press("z")
        assert "│ MemCtl " in user.text


async def test_gpus_are_chosen_enlarged_and_listed():
    async with running(wandering_timeline(60, gpus=3), (160, 45)) as user:

        def panes():
            return re.findall(r"╭ (?:▸ )?GPU (\d) ", user.text)

        assert panes() == ["0", "1", "2"]
        await user.press("down", "enter")
        assert panes() == ["1"]
        await user.press("escape", "G", "space", "enter")
        assert (panes(), "2 of 3 GPUs" in user.text) == (["1", "2"], True)
        await user.press("M")
        assert (panes(), "State" in user.text) == (["1"], True)
        await user.press("M")
        assert (panes(), "State" in user.text, "│ Power " in user.text) == (["1", "2"], False, True)


async def test_dark_and_light_swap():
    async with running(wandering_timeline(5), theme="colour-blind") as user:
        await user.press("D")
        assert (user.session.colour_theme.name, user.app.current_theme.dark) == (
            "colour-blind-light",
            False,
        )
        await user.press("D", "ctrl+t", "down", "down", "enter")
        assert user.session.colour_theme.name == "dark"


async def test_the_palette_runs_an_action_and_lists_them_all():
    async with running(wandering_timeline(5)) as user:
        await user.press("ctrl+p")
        assert user.app.screen.list.option_count == len(ACTIONS) - 1
        await user.type("inspec\r")
        assert user.panels.inspector


async def test_info_and_why():
    async with running(NINE_LOADS, (120, 50)) as user:
        await user.press("i")
        assert all(
            word in user.text for word in ("Bus id", "CUDA", "VBIOS", "Maximum SM clock", "RAM")
        )
        await user.press("escape", "0", "W")
        assert re.search(r"power-capped: .*\n.*memory-growth", user.text, re.DOTALL)


async def test_another_run_is_overlaid_from_its_own_start():
    other = make_timeline({"gpu_util_pct": [20] * 60}, times=np.arange(60) + 9000)
    async with running(
        make_timeline({"gpu_util_pct": [80] * 60}), overlay=as_source(other)
    ) as user:
        assert [it[0] for it in plotted(user)].count("┈") == user.target("graph").rect.width
        await user.press("v")
        assert re.search(r"GPU +80% +vs 20%", user.text)
        await user.press("v", "V")
        assert "┈" not in user.text


@pytest.mark.parametrize(
    "keys", [(), ("h", "v"), ("?",), ("P",), ("L",), ("S",), ("O",), ("G",), ("ctrl+p",)]
)
async def test_ascii_has_a_lookalike_for_all_that_is_drawn(keys):
    async with running(Demo(), (100, 30), ascii_only=True) as user:
        await user.press("0", *keys)
        assert user.text.isascii()
        assert "?" not in re.sub(r"\? (help| f1)|verdict\?", "", user.text)


@pytest.mark.parametrize("gpus", [1, 8])
def test_the_screen_says_why_an_idle_gpu_is_not_read(gpus):
    timeline = make_timeline({"gpu_util_pct": [0] * 10 + [np.nan] * 5}, gpus=gpus)
    timeline.add(Event(START + 9, UNREAD, "not read for 22 s, so that it can sleep", "GPU-0"))
    (main := make_screen(timeline)).state.viewport.cursor = timeline.span.end
    screen = screen_text(main, 120, 30)
    assert "not read for 22 s" in screen
    assert "asleep" not in screen


def test_one_key_shows_the_protocol_lines_that_have_data():
    nothing = [np.nan] * 20
    columns = {"protocol_fps": [60] * 20, "protocol_latency_ms": nothing, "ssh_rtt_ms": [23] * 20}
    main = make_screen(make_timeline(columns))
    main.state.preferences.series["protocol"] = "normal"
    frame = draw(main, 120, 30)
    shown = [line.name for owner in (frame.gpu, None) for line in frame.shown_of(owner)]
    assert shown == ["Proto", "SSH"]
    assert "p─SSH 23 ms" in screen_text(main, 120, 30)


async def test_in_ascii_the_arrow_keys_do_not_pass_for_other_keys():
    async with running(wandering_timeline(5, gpus=2), (200, 50), ascii_only=True) as user:
        assert re.search("up/down GPU.*left/right cursor", user.text)
        await user.press("?")
        assert re.search(r"left right +Move the cursor", user.text)
        assert re.search(r"up down +See another GPU", user.text)


async def test_every_panel_marks_an_estimate_and_the_help_explains_the_mark():
    async with running(card_beside_integrated_gpu(), (160, 50)) as user:
        await user.type("zzh:5\r..")
        for marked in ("0:~90%  1:95%", "Energy ~0.10 Wh", "│ Memory~ "):
            assert marked in user.text
        await user.press("?")
        assert re.search("~number +An estimate", user.text)


def test_a_job_s_exit_is_marked_only_on_its_own_gpus():
    def marks(job):
        timeline = busy_timeline(gpus=4)
        timeline.add(Event.of_exit(START + 200, Exit(1, status=0, job=job)))
        return screen_text(make_screen(timeline), 200, 60).count("×exit")

    jobs = jobs_at(busy_timeline(gpus=4), START + 200)
    assert [marks(it.job.id) for it in jobs] == [len(it.gpus) for it in jobs] == [2, 1, 1]
    assert marks("unknown") == 4
