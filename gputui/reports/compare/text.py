"""`gputui compare` as text and tables."""

from gputui.model.system import State
from gputui.reports.compare import Comparison, Pair
from gputui.reports.run.figures import FIGURES
from gputui.reports.run.tables import describe_run
from gputui.reports.run.text import write_faults
from gputui.reports.tables import (
    Cell,
    Table,
    TextWriter,
    change_in_points,
    left_out,
    relative_change,
)
from gputui.text import some_of
from gputui.units import MISSING, format_duration

SAME_SYSTEMS = "The two systems are described alike."
_MOST_LABELS = _MOST_KERNELS = 10
_MOST_UNMATCHED = 6
_SAME_WITHIN = 0.02


def write_comparison(out: TextWriter, comparison: Comparison) -> None:
    for side, run in (("A", comparison.a), ("B", comparison.b)):
        write_faults(out, run, f"In {side}, ")
    out.paragraph("", lead=opening(comparison))
    for side, run in (("A", comparison.a), ("B", comparison.b)):
        out.gap()
        out.paragraph(", ".join(describe_run(run)), lead=f"{side} {run.name}:")
        if not run.whole.is_replayed and (diagnosis := run.whole.diagnosis):
            out.verdict(side, diagnosis)
    if comparison.is_sampled:
        out.table(change_table(comparison, _MOST_LABELS))
    if kernels := comparison.kernels:
        out.gap()
        if comparison.is_sampled:
            out.paragraph("", lead=kernels.headline())
        out.table(kernels.table(_MOST_KERNELS))
        out.table(kernels.counter_table(_MOST_KERNELS))
    out.gap()
    for line in unmatched(comparison):
        out.paragraph(line)
    if comparison.differences:
        out.table(difference_table(comparison))
    else:
        out.paragraph(SAME_SYSTEMS)


def opening(comparison: Comparison) -> str:
    if comparison.kernels and not comparison.is_sampled:
        return comparison.kernels.headline()
    return _headline(comparison.whole)


def _headline(pair: Pair) -> str:
    before, after = pair.a.duration, pair.b.duration
    text = f"B took {format_duration(after)} against A's {format_duration(before)}"
    if not _is_comparable(pair):
        return text + "; the two cannot be ranked, since a GPU died or a run ended early."
    if before and after and abs(after / before - 1) >= _SAME_WITHIN:
        ratio = max(before / after, after / before)
        text += f", {ratio:.{1 if ratio >= 2 else 2}f}x as {'fast' if after < before else 'long'}"
    a, b = pair.a.energy_wh, pair.b.energy_wh
    if a and b and abs(b / a - 1) >= _SAME_WITHIN and not _has_gaps(pair):
        text += f", on {abs(b / a - 1):.0%} {'less' if b < a else 'more'} GPU energy"
    return text + "."


def _has_gaps(pair: Pair) -> bool:
    return pair.a.is_energy_partial or pair.b.is_energy_partial


def _is_comparable(pair: Pair) -> bool:
    """A run that crashed was not the faster one."""
    sides = pair.a, pair.b
    return not any(
        side.early_end or any(fault.event.kind == str(State.LOST) for fault in side.faults)
        for side in sides
    )


def change(figure: str, pair: Pair) -> str:
    """Percentages change by points, and everything else by a share of what it was."""
    if figure == "energy_wh" and _has_gaps(pair):
        return MISSING
    if figure == "duration_s" and not _is_comparable(pair):
        return MISSING
    describe = change_in_points if figure.endswith("_pct") else relative_change
    return describe(FIGURES[figure].of(pair.a), FIGURES[figure].of(pair.b)) or MISSING


def change_table(comparison: Comparison, most: int) -> Table:
    """Three rows for each pair: A, B and the change."""
    rows: list[list[Cell]] = []
    for pair in (comparison.whole, *comparison.labels(most)):
        names = "Whole run" if pair.name is None else pair.name, ""
        for name, side, period, repeats in zip(
            names, "AB", (pair.a, pair.b), pair.counts, strict=True
        ):
            side += f" (x{repeats:,})" * (pair.counts != (1, 1))
            readings = (figure.text(period) for figure in FIGURES.values())
            rows.append([name, side, *readings, period.diagnosis or MISSING])
        rows.append(["", "", *(change(figure, pair) for figure in FIGURES), ""])
    heading = ["", "Run", *(figure.name for figure in FIGURES.values()), "Verdict"]
    note = left_out(len(comparison.shared) - most, "shorter label")
    return Table(heading, rows, range(2, 2 + len(FIGURES)), note=note)


def unmatched(comparison: Comparison) -> list[str]:
    return [
        f"Labels only in {side}: {some_of(names, _MOST_UNMATCHED)}"
        for side, names in (("A", comparison.only_in_a), ("B", comparison.only_in_b))
        if names
    ]


def difference_table(comparison: Comparison) -> Table:
    rows = [[name, a or MISSING, b or MISSING] for name, a, b in comparison.differences]
    return Table(["System", "A", "B"], rows)
