"""The catalogue of what the user can do. Keys, footer, help and palette all come from it."""

from typing import NamedTuple

from gputui.model.metrics import SERIES


class Action(NamedTuple):
    id: str
    """Its name in the settings file, and of the method that carries it out."""
    keys: str
    title: str
    hint: str = ""
    """Its word in the footer."""


SERIES_PREFIX = "series_"
GROUPS: dict[str, tuple[Action, ...]] = {
    "Time": (
        Action("pause", "space", "Pause, or follow; play a file", "pause"),
        Action("zoom_in", "+ =", "Zoom in", "zoom"),
        Action("zoom_out", "-", "Zoom out"),
        Action("zoom_all", "0", "Show everything", "all"),
        Action("cursor_left", "left", "Move the cursor back", "cursor"),
        Action("cursor_right", "right", "Move the cursor on"),
        Action("select_left", ", shift+left", "Select backwards"),
        Action("select_right", ". shift+right", "Select forwards"),
        Action("page_back", "pageup", "Scroll back"),
        Action("page_on", "pagedown", "Scroll on"),
        Action("go_start", "home", "Go to the start"),
        Action("go_end", "end", "Go to the end"),
        Action("go_to", ":", "Go to a typed time", "go to"),
        Action("enter", "enter", "Zoom to the selection, or enlarge the GPU", "enlarge"),
        Action("back", "escape", "Clear selection, cursor and panels", "back"),
        Action("slower", "<", "Play slower", "speed"),
        Action("faster", ">", "Play faster"),
        Action("axis", "T", "Clock time or elapsed time"),
    ),
    "Look": (
        Action("view", "z", "View: standard, graph only, a graph per resource", "view"),
        Action("inspector", "v", "Value inspector", "values"),
        Action("histograms", "h", "Histograms", "histograms"),
        Action("histograms_wider", "[", "Widen the histograms", "width"),
        Action("histograms_narrower", "]", "Narrow the histograms"),
        Action("legend", "l", "Legend", "legend"),
        Action("weight", "b", "Line weight", "weight"),
        Action("dark", "D", "Dark or light", "dark"),
        Action("theme", "ctrl+t", "Choose a theme"),
    ),
    "GPUs and processes": (
        Action("gpu_previous", "up", "Previous GPU", "GPU"),
        Action("gpu_next", "down", "Next GPU"),
        Action("table", "M", "A row for each GPU, or panes", "table"),
        Action("choose_gpus", "G", "Choose the GPUs to show"),
        Action("processes", "P", "Processes: sort, filter, history, signal", "processes"),
        Action("explain", "W", "Why: verdict, findings and events in view", "why"),
        Action("info", "i", "System information", "info"),
    ),
    "Kernels": (
        Action("kernels", "J", "Kernels: under the graph, alone, counters, hidden", "kernels"),
        Action("sort_kernels", "j", "Sort the kernel table by its next column", "sort"),
        Action("kernel_above", "{ shift+up", "Choose the kernel above", "choose"),
        Action("kernel_below", "} shift+down", "Choose the kernel below"),
        Action("launch_previous", "(", "Go to the previous launch", "launch"),
        Action("launch_next", ")", "Go to the next launch"),
    ),
    "Several hosts": (
        Action("hosts", "H", "The list of all hosts' GPUs", "hosts"),
        Action("sort_hosts", "tab", "Sort it by host, idle, throttled or failing", "sort"),
        Action("find_host", "/", "Filter it by host name", "find"),
    ),
    "Labels": (
        Action("add_label", "a", "Label now, the cursor or the selection", "label"),
        Action("label_phase", "A", "Turn the phase at the cursor into a label"),
        Action("labels", "L", "List, rename, move and remove labels", "labels"),
        Action("undo", "u", "Undo a change to the labels"),
    ),
    "Files": (
        Action("record", "R", "Start or stop a recording", "record"),
        Action("save", "S", "Save the visible range", "save"),
        Action("export", "E", "Export as CSV, JSON Lines or a trace", "export"),
        Action("open", "O", "Open a file", "open"),
        Action("new", "N", "New: monitor this machine", "new"),
        Action("overlay", "V", "Overlay another run, or remove it"),
        Action("demo", "ctrl+d", "Play the demo", "demo"),
    ),
    "Program": (
        Action("help", "? f1", "Help", "help"),
        Action("palette", "ctrl+p", "Command palette", "commands"),
        Action("repaint", "ctrl+l", "Draw the whole screen again"),
        Action("suspend", "ctrl+z", "Suspend to the shell; a recording goes on"),
        Action("quit", "q", "Quit", "quit"),
    ),
    "Series: normal, bold, hidden": tuple(
        Action(SERIES_PREFIX + series.id, series.key, series.metrics[0].name)
        if len(series.metrics) == 1
        else Action(SERIES_PREFIX + series.id, series.key, f"{series.name} traffic")
        for series in SERIES.values()
    ),
}
PAIRS = {
    "zoom_in": ("zoom_out", "Zoom in, out"),
    "cursor_left": ("cursor_right", "Move the cursor; the view pans with it"),
    "select_left": ("select_right", "Select a range, and measure it"),
    "page_back": ("page_on", "Scroll back, on"),
    "go_start": ("go_end", "Go to the start, the end"),
    "slower": ("faster", "Play slower, faster"),
    "histograms_wider": ("histograms_narrower", "Widen, narrow the histograms"),
    "kernel_above": ("kernel_below", "Choose a kernel, which gets its own lane"),
    "launch_previous": ("launch_next", "Go to the previous, the next launch"),
    "gpu_previous": ("gpu_next", "Select a GPU"),
}
"""Actions that the footer and the help show together: the second, and a title for both."""
ACTIONS = {action.id: action for group in GROUPS.values() for action in group}
