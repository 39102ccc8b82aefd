"""The protocol between the main screen and its views."""

from copy import deepcopy
from typing import ClassVar

from gputui.tui import launch
from gputui.tui.actions import Action, action_groups
from gputui.tui.documents.file import Demo
from gputui.tui.ui import Gestures
from gputui.tui.views import create_views
from gputui.tui.views.base import View
from gputui.tui.widgets.frame import Target
from tests.support import traces
from tests.support.timelines import wandering_timeline
from tests.tui import driving
from tests.tui.driving import ACTIONS, draw, make_screen, running, screen_text
from tests.tui.views.test_fleet import write_cluster


class Counter(View):
    name = "counter"
    keys: ClassVar = {"Counting": [Action("counter", "#", "Count", "count")]}
    count = 0

    def hints(self, frame):
        return {"counter": ""}

    def draw(self, frame, rect):
        frame.canvas.text(rect.x, rect.y, f"Counted {self.count}")
        frame.targets.append(Target(rect, "counter"))

    def actions(self):
        return {"counter": self.add, "back": lambda: setattr(self.state, "opened", None)}

    def gestures(self):
        return {"counter": Gestures(click=lambda _: self.add())}

    def add(self):
        self.state.opened, self.count = self.name, self.count + 1


async def test_a_view_needs_only_to_be_listed(monkeypatch):
    views = [*create_views(), Counter()]
    monkeypatch.setattr(launch, "create_views", lambda: views)
    monkeypatch.setattr(driving, "ACTION_GROUPS", action_groups(view.keys for view in views))
    async with running(wandering_timeline(5), (140, 60)) as user:
        await user.type("v#")
        await user.click(5, 5)
        assert all(it in user.text for it in ("Counted 2", "# count"))
        await user.press("escape")
        assert ("GPU 0" in user.text, user.panels.inspector) == (True, True)
        await user.press("escape", "?")
        assert ("Counting" in user.text, user.panels.inspector) == (True, False)


async def test_every_action_has_a_handler_in_every_view(tmp_path):
    shown = []
    for source in (wandering_timeline(3), traces.training(), write_cluster(tmp_path / "a.gpd")):
        async with running(source) as user:
            shown.append(user.session.main.shown.name)
            assert user.session.main.actions().keys() == ACTIONS.keys()
    assert shown == ["gpus", "kernels", "hosts"]


def test_drawing_changes_no_state():
    main = make_screen(traces.training())
    options = main.views["kernels"].options
    options.first_row, options.follows_choice = 99, True
    kept = options, main.views["gpus"].panels, main.state.preferences, vars(main.state.viewport)
    before = deepcopy(kept)
    assert draw(main, 120, 40).canvas.lines() == draw(main, 120, 40).canvas.lines()
    assert kept == before


def test_a_list_that_keeps_its_rows_reads_as_a_fresh_one():
    def shown(main, second):
        main.state.pause()
        main.state.fit(main.state.timeline.span)
        main.state.viewport.place_cursor(main.state.timeline.origin + second, main.state.timeline)
        return screen_text(main, 160, 50).partition("    Job ")[2]

    kept = make_screen(demo := Demo())
    for second in (20, 21, 22, 60, 61, 75, 20):
        assert "user" in (text := shown(kept, second))
        assert text == shown(make_screen(demo), second)
