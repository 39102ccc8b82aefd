"""What the open dialogs look like, row by row."""

from textual.app import App

from gputui.tui.drawing.cells import cell_size
from gputui.tui.drawing.painter import Cover


def covers_of(app: App[None]) -> dict[int, Cover]:
    """All are centred, so the part of a row that they take has no holes."""
    boxes = [box.region for screen in app.screen_stack[1:] for box in screen.query("#box")]
    strips = app.screen._compositor.render_strips() if boxes else []
    covers = {}
    for y, strip in enumerate(strips):
        if here := [box for box in boxes if box.y <= y < box.bottom]:
            x, right = max(0, min(box.x for box in here)), max(box.right for box in here)
            row = strip.crop(x, right)
            # Textual counts some characters narrower than a terminal does.
            right = max(right, x + sum(map(cell_size, row.text)))
            covers[y] = Cover(x, right, row.render(app.console))
    return covers
