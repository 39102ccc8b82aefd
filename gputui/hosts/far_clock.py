"""How far a host's clock is from ours, found as NTP finds it."""

from collections import deque

from gputui.errors import GputuiError
from gputui.model.system import ClockOffset

_REMEMBERED = 12
_STEP_S = 0.5
_WORTH_STORING_S = 0.005


class FarClock:
    def __init__(self) -> None:
        self.offset: ClockOffset | None = None
        """Changes only when it is shown to be wrong, or can be known much better."""
        self._recent: deque[ClockOffset] = deque(maxlen=_REMEMBERED)

    def measure(self, asked: float, answer: str, answered: float) -> None:
        """`answer` is seconds since the epoch. Some `date` programs print no fraction."""
        whole, _, fraction = answer.partition(".")
        theirs, doubt = (float(answer), 0.001) if fraction.isdecimal() else (int(whole) + 0.5, 0.5)
        latest = ClockOffset(
            round(theirs - (asked + answered) / 2, 4), round((answered - asked) / 2 + doubt, 4)
        )
        known = self.offset
        if known and abs(latest.seconds - known.seconds) > _STEP_S + latest.error + known.error:
            # A running sampler may or may not follow the step. A new one has no such doubt.
            raise GputuiError("its clock or ours was set, so the offset is measured anew")
        self._recent.append(latest)
        best = min(self._recent, key=lambda offset: offset.error)
        if (
            known is None
            or best.error < known.error / 2
            or abs(best.seconds - known.seconds) > best.error + _WORTH_STORING_S
        ):
            self.offset = best
