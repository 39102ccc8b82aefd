"""Finds the format that a file is in, and reads it."""

from pathlib import Path
from typing import Protocol, cast

from gputui.importers.hints import DecimalMark
from gputui.importers.profilers import (
    json_trace,
    limits,
    ncu,
    ncu_report,
    oneprof,
    rcp_counters,
    rcp_trace,
    rocprof,
    rocprof_database,
    unitrace,
)
from gputui.importers.profilers.numerals import Numerals
from gputui.importers.profilers.profile import Profile
from gputui.importers.profilers.source import Source
from gputui.text import count


class Format(Protocol):
    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source) -> Profile: ...


_FORMATS: tuple[Format, ...] = (
    ncu_report,
    rocprof_database,
    json_trace,
    rcp_trace,
    rcp_counters,
    rocprof,
    unitrace,
    oneprof,
    ncu,
)


def format_of(path: Path) -> Format | None:
    source = Source(path, Numerals(None))
    return next((known for known in _FORMATS if known.recognises(source)), None)


def read_profile(path: Path, known: Format, decimal: DecimalMark | None) -> Profile:
    limits.check_limit(path.stat().st_size, limits.MAX_BYTES, "bytes")
    profile = known.read(source := Source(path, Numerals(decimal)))
    if settled := source.numerals.correction():
        del profile
        profile = known.read(source := Source(path, Numerals(cast(DecimalMark, settled))))
    profile.warnings += source.flaws.warnings + source.bad_values.warnings
    if source.flaws.amount:
        profile.lack = f"none of its entries can be read (first at {source.flaws.first})"
    if source.is_cut:
        profile.lack = "it is cut off before its first kernel"
        profile.warnings.append("the file is cut off; what came before the cut was read")
    if profile.markers_left_out:
        profile.warnings.append(
            f"{count(profile.markers_left_out, 'marker')} past the limit of"
            f" {limits.MAX_MARKERS:,} left out"
        )
    if profile.without_own_counters:
        profile.warnings.append(
            f"past the limit of {limits.MAX_COUNTER_VALUES:,} values, only the common figures were"
            f" kept of {profile.without_own_counters:,} of its launches"
        )
    return profile
