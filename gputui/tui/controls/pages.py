"""The dialogs that only show something, and the way out to the shell."""

from gputui.formats.description import describe_recording, describe_system
from gputui.tui.controls.base import Controls
from gputui.tui.documents.file import File


class Pages(Controls):
    async def help(self) -> None:
        from gputui.tui.dialogs.help import help_sections
        from gputui.tui.dialogs.page import Page

        sections = help_sections(self.bench.keymap, is_plain=self.app.dashboard.scene.colourless)
        await self.app.push_screen_wait(Page("Keys", sections, columns=True))

    async def info(self) -> None:
        from gputui.tui.dialogs.page import Page

        timeline = self.bench.timeline
        is_file = isinstance(self.bench.document, File)
        sections = [describe_recording(timeline)] * is_file + describe_system(timeline)
        await self.app.push_screen_wait(Page("System", sections))

    async def explain(self) -> None:
        from gputui.tui.dialogs.explanation import explanation
        from gputui.tui.dialogs.page import Page

        self._require_samples()
        await self.app.push_screen_wait(Page("Why", explanation(self.app.dashboard.scene)))

    async def processes(self) -> None:
        from gputui.tui.dialogs.process_table import ProcessTable

        self._require_samples()
        await self.app.push_screen_wait(ProcessTable(self.bench, read_only=self.app.read_only))

    async def palette(self) -> None:
        from gputui.tui.dialogs.palette import Palette

        if action := await self.app.push_screen_wait(Palette(self.bench.keymap)):
            self.app.do(action)

    def repaint(self) -> None:
        self.app.repaint()

    def suspend(self) -> None:
        self.app.action_suspend_process()
