"""What is shown, and how."""

from gputui.errors import GputuiError
from gputui.formats.description import why_silent
from gputui.model.metrics import LINES, SERIES
from gputui.tui.controls.base import Controls, after
from gputui.tui.settings import AXES, HISTOGRAM_WIDTHS, LINE_WEIGHTS, SERIES_STATES, VIEWS
from gputui.tui.themes import load_theme, theme_files

_WIDTH_STEP = 13


class Looks(Controls):
    def cycle(self, id_: str) -> None:
        bench, series, scene = self.bench, SERIES[id_], self.app.dashboard.scene
        states = bench.preferences.series
        states[id_] = after(SERIES_STATES, states[id_])
        lines = [line for line in LINES if line.id == id_]
        if not any(scene.series_of(gpu, lines) for gpu in (*bench.gpus, None)):
            metric, gpu = series.metrics[0], None if series.on_host else bench.gpu
            text = f"{metric.name} is {states[id_]}, but has no data"
            why = gpu and why_silent(bench.timeline, gpu, metric.id)
            self.app.say(f"{text}: {why}" if why else text)

    def weight(self) -> None:
        self.bench.preferences.line_weight = after(LINE_WEIGHTS, self.bench.preferences.line_weight)

    def legend(self) -> None:
        self.bench.preferences.legend ^= True

    def view(self) -> None:
        self.bench.preferences.view = after(VIEWS, self.bench.preferences.view)

    def axis(self) -> None:
        self.bench.preferences.axis = after(AXES, self.bench.preferences.axis)

    def inspector(self) -> None:
        self.bench.panels.inspector ^= True

    def histograms(self) -> None:
        self.bench.panels.histograms ^= True

    def histograms_wider(self) -> None:
        self.resize_histograms(self.bench.preferences.histogram_width + _WIDTH_STEP)

    def histograms_narrower(self) -> None:
        width = min(self.bench.preferences.histogram_width, self.app.size.width)
        self.resize_histograms(width - _WIDTH_STEP)

    def resize_histograms(self, width: int) -> None:
        width = min(width, self.app.size.width, HISTOGRAM_WIDTHS[-1])
        self.bench.preferences.histogram_width = max(HISTOGRAM_WIDTHS[0], width)
        self.bench.panels.histograms = True

    def dark(self) -> None:
        self.app.wear(load_theme(self.app.look.opposite))

    async def theme(self) -> None:
        from gputui.tui.dialogs.choices import Menu

        menu = Menu("Theme", sorted(theme_files()), self.app.look.name)
        if name := await self.app.push_screen_wait(menu):
            self.app.wear(load_theme(name))

    def gpu_previous(self) -> None:
        self.move_selection(-1)

    def gpu_next(self) -> None:
        self.move_selection(1)

    def move_selection(self, steps: int) -> None:
        if gpu := self.bench.gpu:
            gpus = self.bench.gpus
            self.bench.selected = gpus[(gpus.index(gpu) + steps) % len(gpus)].key

    def table(self) -> None:
        panels = self.bench.panels
        panels.table, panels.enlarged = not self.app.dashboard.scene.has_table, False
        self.bench.preferences.view = VIEWS[0]

    async def choose_gpus(self) -> None:
        from gputui.tui.dialogs.choices import Checklist

        if not (gpus := self.bench.timeline.system.gpus):
            raise GputuiError("There is no GPU to choose")
        names = {gpu.key: f"{gpu.tag:>2}  {gpu.name}" for gpu in gpus}
        checklist = Checklist("GPUs to show", names, names.keys() - self.bench.hidden_gpus)
        if chosen := await self.app.push_screen_wait(checklist):
            self.bench.hidden_gpus = names.keys() - chosen
