"""The actions and gestures that every view shares: time, labels, files, and the program itself."""

from collections.abc import Callable

from gputui.importers.hints import Hints
from gputui.tui.controls.files import Files, Saving
from gputui.tui.controls.labels import Labels
from gputui.tui.controls.navigation import Navigation
from gputui.tui.controls.paging import Paging
from gputui.tui.controls.recorder import Recorder
from gputui.tui.documents.live import Live
from gputui.tui.settings import load_theme, theme_files
from gputui.tui.state import ScreenState
from gputui.tui.ui import Gestures, Handler, Pointer, Ui


class Controls:
    def __init__(
        self, ui: Ui, state: ScreenState, start_live: Callable[[], Live], hints: Hints
    ) -> None:
        self.ui, self._state = ui, state
        self.navigation, self.labels = Navigation(ui, state), Labels(ui, state)
        saving = Saving(ui, state)
        self.files = Files(ui, state, saving, self.navigation, start_live, hints)
        self.recorder = Recorder(ui, state, self.files)
        self.paging = Paging(ui, state, self.files)
        self.actions: dict[str, Handler] = {
            **self.navigation.actions(),
            **self.labels.actions(),
            **self.files.actions(),
            "save": saving.save,
            "export": saving.export,
            "record": self.recorder.record,
            "dark": lambda: ui.set_theme(load_theme(ui.colour_theme.opposite)),
            "theme": self._choose_theme,
            "past_jobs": self._past_jobs,
            "help": self._help,
            "palette": self._palette,
            "repaint": ui.repaint,
            "suspend": ui.suspend,
        }
        self.gestures: dict[str, Gestures] = {
            **self.navigation.gestures(),
            **self.labels.gestures(),
            "action": Gestures(click=self._click_action, double_click=self._click_action),
        }

    def _click_action(self, pointer: Pointer) -> None:
        if pointer.target.id and not self.ui.in_dialog:
            self.ui.do(pointer.target.id)

    async def _choose_theme(self) -> None:
        from gputui.tui.dialogs.basic import Menu

        if name := await self.ui.ask(
            Menu("Theme", sorted(theme_files()), self.ui.colour_theme.name)
        ):
            self.ui.set_theme(load_theme(name))

    async def _past_jobs(self) -> None:
        from gputui.tui.controls.past_jobs import choose_past_job

        await choose_past_job(self.ui, self._state)

    async def _help(self) -> None:
        from gputui.tui.dialogs.pages import Page, help_sections

        sections = help_sections(self._state.keymap, is_plain=self.ui.frame.colourless)
        await self.ui.ask(Page("Help", sections, columns=True))

    async def _palette(self) -> None:
        from gputui.tui.dialogs.pickers import CommandPalette

        if action := await self.ui.ask(CommandPalette(self._state.keymap)):
            self.ui.do(action)
