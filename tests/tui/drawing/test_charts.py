import re

import numpy as np
import pytest

from gputui.model.annotations import Label
from gputui.model.timeline import Span
from gputui.tui.settings import load_theme
from tests.support.timelines import START, make_timeline, wandering_timeline
from tests.tui.driving import make_screen, running, screen_text


async def test_charts_of_a_selection_have_real_units_labels_and_histograms():
    timeline = make_timeline({"power_w": [100] * 30 + [600] * 30, "temp_c": [40] * 60})
    timeline.add(Label("[/x]学", START + 35, START + 50))
    async with running(timeline) as user:
        user.state.select(Span(START + 10, START + 55))
        await user.press("Z")
        for text in "45s selected", "600 W┤", "40°C┤", "█ mean", "▏[/x]学", "Share of time", "┊":
            assert text in user.text
        assert "mean 389 p50 600" in user.text
        await user.press("Z")
        assert not user.app.in_dialog


async def test_a_spike_a_dip_and_a_gap_survive_in_a_long_chart():
    power = np.full(40_000, 300.0)
    power[5_000], power[12_000] = 600, 0
    times = np.arange(40_000) + 10_000.0 * (np.arange(40_000) >= 30_000)
    async with running(make_timeline({"power_w": power}, times=times)) as user:
        await user.press("Z")
        top, bottom = (re.search(f" {w} W┤(.{{60}})", user.text)[1] for w in (600, 0))
        assert top.strip() == ":"
        assert re.fullmatch("█+─█+ +█+", bottom)


async def test_charts_scroll_and_follow_the_gpu_the_theme_and_the_size():
    async with running(wandering_timeline(60, gpus=2), (80, 24)) as user:
        await user.press("Z", "down", "right")
        await user.see("GPU 1")
        assert ("Framebuffer used" in user.text, "GPU utilisation" in user.text) == (True, False)
        await user.press("D")
        paper = load_theme("light").colours["background"][1:]
        await user.see(lambda: user.terminal.rows[2][0].bg == paper)
        for size in (1, 1), (12, 5), (40, 9):
            await user.resize(*size)
        await user.resize(200, 50)
        await user.see(lambda: user.text.count("Share of time") >= 4)
        await user.press("escape")
        assert user.state.gpu.index == 1


async def test_a_long_files_charts_come_as_the_page_reaches_them():
    metrics = "gpu_util_pct", "mem_used_mib", "power_w", "temp_c", "cpu_pct"
    timeline = make_timeline({metric: np.full(20_001, 50) for metric in metrics})
    async with running(timeline, (80, 24)) as user:
        await user.press("Z")
        assert len(user.app.screen.query("Chart")) == 3
        await user.press("down", "down", "down")
        await user.see("Host CPU")


async def test_charts_say_when_there_is_nothing_to_draw():
    async with running(make_timeline({"gpu_util_pct": [0]})) as user:
        await user.press("Z")
        assert "Nothing but zeros here" in user.text


@pytest.mark.parametrize("size", [(80, 24), (120, 35)])
def test_the_histograms_have_ram_without_widening(size):
    main = make_screen(wandering_timeline(60))
    main.views["gpus"].panels.histograms = True
    assert re.search(r"Host RAM.*\n(.*\n)+.* \d+ GiB", screen_text(main, *size))


async def test_the_list_of_labels_numbers_them_and_gives_cpu_and_ram():
    columns = {
        "gpu_util_pct": [50] * 21,
        "cpu_pct": [30] * 21,
        "ram_used_mib": [1024] * 20 + [2048],
    }
    timeline = make_timeline(columns)
    timeline.add(Label("train", START, START + 20))
    async with running(timeline, (80, 24)) as user:
        await user.press("L")
        assert re.search(r" 1 +train .* 30% +2.0 GiB", user.text)
