"""Files of one run may tell of the same launches, which must count once."""

from collections.abc import Sequence

import numpy as np

from gputui.importers.profilers.profile import Marker, Profile
from gputui.model.kernels import Launches, Total, Work


def drop_repeats(profiles: Sequence[Profile]) -> None:
    """rocprof writes one run in several formats, if asked to."""
    by_size = sorted(profiles, key=lambda profile: -len(profile.launches))
    markers: set[Marker] = set()
    for place, profile in enumerate(by_size):
        for larger in (it for it in by_size[:place] if it.rank == profile.rank):
            own, other = profile.launches, larger.launches
            if _are_among(own.starts, other.starts) and _are_among(own.ends, other.ends):
                profile.launches = Launches()
            if _are_among(_counted_starts(profile), _counted_starts(larger)):
                profile.counters, profile.counted_starts = [], []
        profile.markers = [marker for marker in profile.markers if marker not in markers]
        markers.update(profile.markers)


def choose_kernels(profiles: Sequence[Profile]) -> None:
    """The trace is preferred, then the launches that have counters, and then the summary."""
    if Work.KERNEL not in _traced(profiles):
        _fill_in_from_counters(profiles)
    traced = _traced(profiles)
    for profile in profiles:
        # A total without a time stands for rows of a trace that lacked theirs.
        profile.totals = [
            it for it in profile.totals if it.operation.work not in traced or it.total_ns is None
        ]


def _fill_in_from_counters(profiles: Sequence[Profile]) -> None:
    summed = any(total.operation.work is Work.KERNEL for it in profiles for total in it.totals)
    counted = [
        (profile, counters.operation, start, counters.duration_ns)
        for profile in profiles
        for counters, start in zip(profile.counters, profile.counted_starts, strict=True)
    ]
    if all(start is not None and duration is not None for *_, start, duration in counted):
        for profile, operation, start, duration in counted:
            profile.launch(operation, start, (start or 0) + (duration or 0))
    # Where a timeline has nothing else, it counts the launches with counters by itself.
    elif not summed and any(it.launches or it.totals for it in profiles):
        for profile, operation, _, duration in counted:
            profile.total(Total(operation, 1, duration, duration, duration))


def _traced(profiles: Sequence[Profile]) -> set[Work]:
    return {operation.work for it in profiles for operation in it.launches.operations}


def _counted_starts(profile: Profile) -> list[int]:
    return [start for start in profile.counted_starts if start]


def _are_among(times: Sequence[int], others: Sequence[int]) -> bool:
    return bool(times and times[0] in np.asarray(others) and np.isin(times, others).all())
