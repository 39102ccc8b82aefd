"""What the main screen asks of a view."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, ClassVar

from gputui.tui.actions import Action, Groups, Keymap, arrows_in_words
from gputui.tui.drawing.canvas import Rect
from gputui.tui.state import ScreenState
from gputui.tui.ui import Gestures, Handler
from gputui.tui.widgets.bars import Heading, host_heading
from gputui.tui.widgets.frame import Frame

if TYPE_CHECKING:
    from gputui.tui.controls import Controls


class View(ABC):
    """All between the header and the footer, with its own state, actions and gestures.

    The first frame is drawn before Textual and asyncio are imported, so a view imports dialogs,
    and drawing that is slow to load, where it uses them.
    """

    name: ClassVar[str]
    """It is shown while `state.opened` is this."""
    keys: ClassVar[Groups] = {}

    def open(self, state: ScreenState) -> None:
        """For each document, before anything else."""
        self.state = state

    def start(self, controls: "Controls") -> None:
        """Once the application runs."""
        self.controls, self.ui = controls, controls.ui

    def reset(self) -> None:  # noqa: B027
        """The user has asked for a fresh start."""

    @property
    def is_default(self) -> bool:
        """With none opened, the last view that says so is shown."""
        return False

    @property
    def keymap(self) -> Keymap:
        """While it is shown."""
        return self.state.keymap

    @property
    def is_retained(self) -> bool:
        """Whether it draws as a `Scene` asks, so that a new sample needs no new layout."""
        return False

    def update(self) -> None:  # noqa: B027
        """Before each frame that shows it."""

    def heading(self, frame: Frame) -> Heading:
        return host_heading(frame)

    @abstractmethod
    def hints(self, frame: Frame) -> dict[str, str]:
        """The footer's actions in order of need, each with any word in place of its usual one."""

    @abstractmethod
    def draw(self, frame: Frame, rect: Rect) -> None:
        """It changes only the frame."""

    @abstractmethod
    def actions(self) -> Mapping[str, Handler]:
        """Asked at each key. The shown view's win over the other views', and over the controls'."""

    @abstractmethod
    def gestures(self) -> Mapping[str, Gestures]:
        """By the kind of target that it draws. They rank as the actions do."""

    async def show_keys(self, title: str, meanings: list[tuple[str, str]]) -> None:
        """The help of a view with a keymap of its own."""
        from gputui.reports.description import Section
        from gputui.tui.dialogs.pages import Page

        (own_title, own), *shared = (keymap := self.keymap).groups.items()

        def lines(actions: Iterable[Action]) -> list[tuple[str, str]]:
            return [(arrows_in_words(keymap.name(it.id)), it.title) for it in actions]

        others = lines(action for _, group in shared for action in group)
        sections = Section(own_title, lines(own)), Section(title, meanings)
        await self.ui.ask(Page("Keys", [*sections, Section("As ever", others)], columns=True))

    async def choose_command(self) -> None:
        """Among those of its own keymap."""
        from gputui.tui.dialogs.pickers import CommandPalette

        if action := await self.ui.ask(CommandPalette(self.keymap)):
            self.ui.do(action)
