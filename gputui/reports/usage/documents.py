"""The usage report as JSON and as CSV, with the same rows."""

import re
from typing import Any

from gputui.analysis.usage.book import PastJob
from gputui.analysis.usage.totals import By, Totals, totals, unmeasured_s
from gputui.reports.json_fields import Document, rounded
from gputui.reports.usage import Usage
from gputui.text import quoted, text_cell
from gputui.units import format_clock, format_iso

_TIMES = "start", "end"
_MISREAD = re.compile(
    r"\d[\d\s.,:/%-]*(?:e[+-]?\d+)?|true|false"
    r"|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}[\s/-]?\d{1,4}",
    re.IGNORECASE,
)


def usage_document(usage: Usage, by: By) -> Document:
    return {
        "by": by,
        "start": _iso(usage, usage.book.span.start),
        "end": _iso(usage, usage.book.span.end),
        "rows": [_row(usage, it, by) for it in totals(usage.book, by)],
        "total": _row(usage, usage.total, "host"),
        "unmeasured_s": round(unmeasured_s(usage.book), 3),
        "waste": [
            {
                "job": usage.job_names[it.job],
                "user": it.job.job.user,
                "name": it.job.job.name,
                "kind": it.kind,
                "gpu_hours": rounded(it.hours),
                "verdict": it.verdict,
                "evidence": it.evidence,
                "advice": it.advice,
            }
            for it in usage.waste
        ],
    }


def usage_csv(usage: Usage, by: By) -> bytes:
    """For a spreadsheet: a byte order mark, local times that it reads as such, and no formulas."""
    found = totals(usage.book, by)
    rows = [_row(usage, it, by) for it in found]
    for row, it in zip(rows, found, strict=True):
        row["outcomes"] = ", ".join(f"{number} {name}" for name, number in it.outcomes.items())
        if by == "job" and usage.book.is_dated:
            row |= zip(_TIMES, (format_clock(t, date=True) for t in it.jobs[0].span), strict=True)
    names = [*(rows[0] if rows else _row(usage, usage.total, "user"))]
    lines = [names, *([_cell(name, row[name]) for name in names] for row in rows)]
    return "".join(",".join(cells) + "\r\n" for cells in lines).encode("utf-8-sig")


def _row(usage: Usage, row: Totals, by: By) -> Document:
    fields: Document = {
        "key": row.key,
        "gpu_hours": rounded(row.held_h),
        "busy_gpu_hours": rounded(row.busy_h),
        "idle_gpu_hours": rounded(row.idle_h),
        "load_pct": rounded(row.load_pct),
        "sm_hours": rounded(row.sm_h),
        "peak_mem_mib": rounded(row.peak_mib),
        "energy_wh": rounded(row.energy_wh),
    }
    if by in ("gpu", "host"):
        fields["free_gpu_hours"] = rounded(row.free_h)
        fields["free_energy_wh"] = rounded(row.free_energy_wh)
        fields["unmeasured_gpu_hours"] = rounded(row.unmeasured_h)
    fields |= {"jobs": sum(bool(it.job.id) for it in row.jobs), "outcomes": row.outcomes}
    return fields | _about(usage, row.jobs[0]) if by == "job" else fields


def _about(usage: Usage, job: PastJob) -> Document:
    return {
        "user": job.job.user,
        "name": job.job.name,
        "kind": job.kind,
        "hosts": job.hosts,
        "gpu_count": job.gpu_count,
        "start": _iso(usage, job.span.start),
        "end": _iso(usage, job.span.end),
        "verdict": job.diagnosis and job.diagnosis.verdict.value,
        "outcome": job.outcome,
        "ending": job.how or None,
    }


def _iso(usage: Usage, moment: float) -> str | None:
    return format_iso(moment) if usage.book.is_dated else None


def _cell(name: str, value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6f}".rstrip("0").rstrip(".")
    text = " ".join(value) if isinstance(value, list) else "" if value is None else str(value)
    return quoted(text if name in _TIMES else _as_text(text))


def _as_text(text: str) -> str:
    """Excel would take a container's id such as `12e45` for a number, and `1:3` for a time."""
    is_whole = text.isdecimal() and len(text) < 12 and (text == "0" or text[0] != "0")
    return f"'{text_cell(text)}" if _MISREAD.fullmatch(text) and not is_whole else text_cell(text)
