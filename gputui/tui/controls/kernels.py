"""The kernel lanes and table."""

from typing import TYPE_CHECKING

from gputui.errors import GputuiError
from gputui.model.kernels import Work
from gputui.model.timeline import Span
from gputui.tui.controls.base import Controls, after
from gputui.tui.panels.scene import Scene, Target

if TYPE_CHECKING:
    from gputui.model.kernel_track import Track

_AROUND = 2.0
"""How many times its own length is shown on each side of a launch."""
_LEAST_SEEN = 0.02
_PRECISION_NS = 500


class Kernels(Controls):
    def kernels(self) -> None:
        self._require_kernels()
        state = self.bench.panels.kernels
        state.mode, state.first_row = after(self.bench.kernel_modes, self.bench.kernel_mode), 0

    def sort_kernels(self) -> None:
        from gputui.tui.panels.kernel_table import sortable

        orders = [it for it in (*sortable(self._shown()), "name") if it != "share"]
        if self.bench.kernel_mode == "counters":  # They are always in order of time.
            self.bench.panels.kernels.mode = "alone"
        self._sort_by(after(orders, self.bench.panels.kernels.order))

    def click(self, target: Target) -> None:
        if target.kind == "kernel_order" and target.id:
            self._sort_by(target.id)
        elif target.kind == "kernel_row" and target.id:
            self._choose_row(int(target.id))

    def _sort_by(self, order: str) -> None:
        state = self.bench.panels.kernels
        state.order, state.first_row = order, 0

    def kernel_above(self) -> None:
        self._move_choice(-1)

    def kernel_below(self) -> None:
        self._move_choice(1)

    def _choose_row(self, row: int) -> None:
        from gputui.tui.panels.kernel_table import listed

        if totals := listed(self._shown())[row : row + 1]:
            state = self.bench.panels.kernels
            state.chosen, state.follows_choice = (totals[0].name, totals[0].work), True

    def scroll(self, rows: int) -> None:
        self.bench.panels.kernels.first_row += rows

    def launch_previous(self) -> None:
        self._step(-1)

    def launch_next(self) -> None:
        self._step(1)

    def zoom_to_longest(self) -> None:
        """Of the chosen name's launches in view."""
        windows, found = self._shown().kernels.windows, []
        for track in self._tracks():
            for choice in windows.rows(track):
                _, starts, ends, _ = track.rows.taken(choice)
                if len(starts):
                    row = (ends - starts).argmax()
                    found.append((int(starts[row]), int(ends[row])))
        if not found:
            raise GputuiError("No launch of it is in view")
        self._go_to(*max(found, key=lambda launch: launch[1] - launch[0]), zoom=True)

    def _step(self, direction: int) -> None:
        """To the launch whose start is nearest to that of the one at the cursor."""
        from gputui.analysis.kernel_windows import to_ns

        self._shown()
        viewport, state = self.bench.viewport, self.bench.panels.kernels
        moment = to_ns(self.bench.visible[direction < 0]) - direction * _PRECISION_NS
        if viewport.cursor is not None:
            at, start = state.launch
            moment = start if at == viewport.cursor else to_ns(viewport.cursor)
        found = []
        for track in self._tracks():
            _, starts, ends, _ = track.rows
            row = int(starts.searchsorted(moment + (direction > 0))) - (direction < 0)
            found += [(int(starts[row]), int(ends[row]))] if 0 <= row < len(track) else []
        if not found:
            raise GputuiError(f"No launch is {'later' if direction > 0 else 'earlier'} than this")
        self._go_to(*(min(found) if direction > 0 else max(found)), zoom=False)

    def _go_to(self, start_ns: int, end_ns: int, *, zoom: bool) -> None:
        """Without `zoom`, it zooms only at the first step, to a launch too short to be seen."""
        bench, launch = self.bench, Span(start_ns / 1e9, end_ns / 1e9)
        bench.pause()
        middle, margin = sum(launch) / 2, _AROUND * launch.duration
        is_lost = launch.duration < _LEAST_SEEN * bench.visible.duration
        if zoom or (is_lost and bench.viewport.cursor is None):
            bench.fit(Span(launch.start - margin, launch.end + margin))
        bench.viewport.place_cursor(middle, bench.timeline)
        bench.panels.inspector, bench.panels.kernels.launch = True, (middle, start_ns)

    def _tracks(self) -> list["Track"]:
        """The chosen name's, or else all kernels; on the selected GPU if it has any."""
        from gputui.tui.kernel_marks import marks_of

        state, gpu, log = self.bench.panels.kernels, self.bench.gpu, self.bench.timeline.kernels
        tracks = {key: track for (key, work), track in log.tracks.items() if work is Work.KERNEL}
        if state.chosen:
            tracks = marks_of(state, log).tracks_of(state.chosen)
        if not tracks:
            raise GputuiError("This file does not say when its kernels ran")
        return [tracks[gpu.key]] if gpu and gpu.key in tracks else list(tracks.values())

    def _move_choice(self, steps: int) -> None:
        from gputui.tui.panels.kernel_table import listed

        scene, state = self._shown(), self.bench.panels.kernels
        if self.bench.kernel_mode == "counters":
            self.scroll(steps)
        elif names := [(total.name, total.work) for total in listed(scene)]:
            row = names.index(state.chosen) + steps if state.chosen in names else 0
            self._choose_row(min(max(row, 0), len(names) - 1))

    def _shown(self) -> Scene:
        """Typed keys may have outrun the screen, so this is a scene of the view as it is now."""
        self._require_kernels()
        if self.bench.kernel_mode == "hidden":
            self.bench.panels.kernels.mode = "below"
        return Scene(self.bench, 0, 0, colourless=False)

    def _require_kernels(self) -> None:
        if not self.bench.timeline.kernels:
            raise GputuiError(
                "There are no kernels here; `gputui record --kernels -- COMMAND` traces a program"
            )
