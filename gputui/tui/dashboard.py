"""The one widget of the main screen."""

from textual import events
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from gputui.tui.controls.mouse import Mouse
from gputui.tui.drawing.canvas import Canvas
from gputui.tui.drawing.palette import Palette
from gputui.tui.drawing.strips import AsciiOnly, strip
from gputui.tui.panels.layout import draw_screen
from gputui.tui.panels.scene import Scene
from gputui.tui.workbench import Workbench


class Dashboard(Widget):
    ALLOW_SELECT = False

    def __init__(self, bench: Workbench, palette: Palette, mouse: Mouse, *, ascii_only: bool):
        super().__init__()
        self.palette = palette
        self._bench, self._mouse, self._ascii_only = bench, mouse, ascii_only
        self.scene = self._new_scene()

    def draw(self) -> None:
        self.scene = self._new_scene()

    @property
    def canvas(self) -> Canvas:
        """At the present size."""
        if self.scene.canvas.area[2:] != self.size:
            self.draw()
        return self.scene.canvas

    def render_lines(self, crop: Region) -> list[Strip]:
        """In place of Textual's cache, which would not know of what `draw` has changed."""
        canvas = self.canvas
        strips = [
            strip(canvas, y, self.palette).crop(crop.x, crop.right)
            if y < canvas.area.height
            else Strip.blank(crop.width)
            for y in crop.line_range
        ]
        if self._ascii_only:
            return [it.apply_filter(AsciiOnly(), self.styles.background) for it in strips]
        return strips

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._mouse.press(event)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        self._mouse.move(event)

    def on_mouse_up(self, event: events.MouseUp) -> None:
        self._mouse.release(event)

    def on_click(self, event: events.Click) -> None:
        self._mouse.click(event)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._mouse.wheel(event, -1, sideways=event.shift)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._mouse.wheel(event, 1, sideways=event.shift)

    def on_mouse_scroll_left(self, event: events.MouseScrollLeft) -> None:
        self._mouse.wheel(event, -1, sideways=True)

    def on_mouse_scroll_right(self, event: events.MouseScrollRight) -> None:
        self._mouse.wheel(event, 1, sideways=True)

    def _new_scene(self) -> Scene:
        size = self.size if self.is_mounted else (0, 0)
        scene = Scene(self._bench, *size, colourless=self._ascii_only or self.palette.colourless)
        draw_screen(scene)
        return scene
