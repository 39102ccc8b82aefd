"""The bottom row: the keys that matter most just now, or a message."""

from functools import lru_cache

from gputui.tui.actions import ACTIONS, PAIRS
from gputui.tui.documents.file import File
from gputui.tui.documents.live import Live
from gputui.tui.drawing.canvas import Canvas, wrapped
from gputui.tui.drawing.rect import Rect
from gputui.tui.keymap import Keymap, arrows_in_words
from gputui.tui.panels.scene import Scene, Target

_ALWAYS = ("help", "quit")
_BY_NEED = (
    *("zoom_in", "cursor_left", "add_label", "save", "record", "view", "histograms", "explain"),
    *("labels", "inspector", "processes", "zoom_all", "open", "export", "legend", "weight"),
    *("dark", "info", "go_to", "palette"),
)
_WITHOUT_TIMES = ("save", "export", "open", "dark", "info", "palette")
_OF_SAMPLES = ("view", "histograms", "explain", "processes", "legend", "weight", "enter", "table")
_MESSAGE_ROWS = 4


def draw_footer(scene: Scene, rect: Rect) -> None:
    if rect.is_empty:
        return
    wanted = dict.fromkeys(_ALWAYS, "") | _wanted(scene)
    row, targets = _footer(scene.bench.keymap, rect, tuple(wanted.items()), scene.colourless)
    scene.canvas.tint(rect, "surface")
    scene.canvas.put(0, rect.y, row.chars[0], row.inks[0])
    scene.targets += targets


@lru_cache(maxsize=4)
def _footer(
    keymap: Keymap, rect: Rect, wanted: tuple[tuple[str, str], ...], is_plain: bool
) -> tuple[Canvas, list[Target]]:
    row, entries, targets, room = Canvas(rect.right, 1), [], [], rect.width
    for id_, word in wanted:
        key = keymap.name(id_) + (keymap.name(PAIRS[id_][0]) if id_ in PAIRS else "")
        key, hint = arrows_in_words(key) if is_plain else key, word or ACTIONS[id_].hint
        if key and (room := room - len(key) - len(hint) - 3) >= -1:
            entries.append((id_, key, hint))
    x = rect.x + 1
    for id_, key, hint in sorted(entries, key=lambda entry: entry[0] in _ALWAYS):
        end = row.runs(x, 0, ((key, "accent.bold"), (f" {hint}", "text")), rect.right)
        targets.append(Target(Rect(x, rect.y, end - x, 1), "action", id_))
        x = end + 2
    return row, targets


def draw_message(scene: Scene) -> None:
    """Over the rows above the footer, which stays in sight."""
    area = scene.canvas.area
    if not (message := scene.bench.message) or area.width < 5:
        return
    lines = wrapped(message.text, area.width - 4)
    rect = area.cut_bottom(area.height > 4)[1].cut_bottom(min(len(lines), _MESSAGE_ROWS))[0]
    scene.canvas.clear(rect, f"{message.ink}.wash")
    scene.canvas.tint(rect.cut_left(1)[0], message.ink)
    scene.canvas.paragraph(rect.inside(2, 0), message.text, "text.bold")


def _wanted(scene: Scene) -> dict[str, str]:
    """Actions in order of need, each with a word in place of its usual one."""
    bench = scene.bench
    viewport, document = bench.viewport, bench.document
    if bench.is_listing:
        own = {"gpu_previous": "choose", "enter": "open", "sort_hosts": "", "find_host": ""}
        if bench.scraped or not isinstance(document, Live):
            return own | {"open": "open a file", "dark": ""}
        record, pause = "stop" if document.recording else "", "" if viewport.following else "follow"
        return own | {"record": record, "add_label": "", "save": "", "pause": pause, "labels": ""}
    plays = isinstance(document, File) and (document.playhead is not None or not document.growing)
    wanted = {"pause": "pause" if viewport.following else "play" if plays else "follow"}
    if scene.timeline.kernels and not len(scene.timeline):
        wanted = {}
    wanted |= {"hosts": ""} if bench.fleet else {}
    if viewport.selection:
        wanted |= {"enter": "zoom in", "add_label": "label it"}
    elif bench.panels.kernels.chosen and scene.timeline.kernels.extent:
        wanted |= {"enter": "longest launch", "back": ""}
    if viewport.cursor is not None or bench.panels.enlarged:
        wanted["back"] = ""
    if isinstance(document, File) and bench.live:
        wanted["new"] = "live"
    if len(scene.timeline) and not scene.timeline.system.gpus:
        wanted["demo"] = ""
    if bench.live and bench.live.recording:
        wanted["record"] = "stop"
    wanted |= {"histograms_wider": ""} if bench.panels.histograms else {}
    wanted |= {"slower": ""} if plays and viewport.following else {}
    many = ["gpu_previous", "enter", "table"] * (len(bench.gpus) > 1)
    rest = [*_BY_NEED[:5], *many[:2], *_BY_NEED[5:10], *many[2:], *_BY_NEED[10:]]
    if isinstance(document, File):
        rest.remove("record")
    if scene.timeline.kernels:
        rest = _with_kernels(scene, rest)
    return wanted | {id_: "" for id_ in rest if id_ not in wanted}


def _with_kernels(scene: Scene, rest: list[str]) -> list[str]:
    bench, timeline = scene.bench, scene.timeline
    own = ["kernels"] * (len(bench.kernel_modes) > 1)
    if bench.kernel_mode != "hidden":
        own += ["kernel_above", *["sort_kernels"] * (bench.kernel_mode != "counters")]
        own += ["launch_previous"] * bool(timeline.kernels.extent)
    if not timeline.has_times:
        return [*own, *_WITHOUT_TIMES]
    kept = [id_ for id_ in rest if len(timeline) or id_ not in _OF_SAMPLES]
    return [*kept[:2], *own, *kept[2:]]
