"""A page's pieces and frame. Every plain string is escaped, so that outside text stays text."""

import base64
import hashlib
import json
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from typing import Any

from gputui.analysis.diagnosis import Diagnosis
from gputui.errors import GputuiError
from gputui.reports.run import Run
from gputui.reports.tables import Cell, Table
from gputui.text import plain
from gputui.version import __version__

_ESTIMATE = "An estimate: this recording lacks the counters that would settle it."


class Html(str):
    """Markup that is ready to send."""

    __slots__ = ()


def joined(*children: str | None) -> Html:
    return Html("".join(c if isinstance(c, Html) else escape(plain(c)) for c in children if c))


def tag(name: str, *children: str | None, **attributes: object) -> Html:
    """`name` may carry classes, as in `div.card.wide`. In attributes, `_` stands for `-`."""
    name, *classes = name.split(".")
    attributes["class"] = " ".join(classes) or None
    written = "".join(
        f' {key.replace("_", "-")}="{escape(plain(str(value)))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Html(f"<{name}{written}>{joined(*children)}</{name}>")


def section(title: str, *children: Html) -> Html:
    """Nothing, if there is nothing to put in it."""
    return tag("section", tag("h2", title), *children) if any(children) else Html()


def badge(diagnosis: Diagnosis) -> Html:
    return tag("span.badge", diagnosis.title, data_verdict=diagnosis.verdict)


def verdict_card(subject: str, diagnosis: Diagnosis | None, *more: Html) -> Html:
    if diagnosis is None:
        why = "No load was measured, or only while ncu replayed kernels."
        return tag("div.card.verdict", tag("p.over", subject), tag("p", why), *more)
    return tag(
        "div.card.verdict",
        tag("p.over", subject),
        tag("p.name", diagnosis.title),
        tag("p.evidence", diagnosis.evidence[0].upper() + diagnosis.evidence[1:] + "."),
        tag("p", diagnosis.advice),
        tag("p.note", _ESTIMATE) if diagnosis.estimate else None,
        *more,
        data_verdict=diagnosis.verdict,
    )


def tiles(figures: Iterable[tuple[str, str, str]]) -> Html:
    """Each has a name, a value and a remark."""
    cards = (
        tag("div.card", tag("p.over", name), tag("p.value", value), tag("p.note", remark))
        for name, value, remark in figures
    )
    return tag("div.tiles", *cards)


def table(content: Table, run: Run | None = None, *, kind: str = "plain") -> Html:
    """Given the run, a click on a row zooms the graphs to the row's time."""

    def cells(name: str, row: Sequence[Cell]) -> Iterable[Html]:
        for place, cell in enumerate(row):
            shown = cell if isinstance(cell, str) else badge(cell)
            yield tag(name + ".number" * (place in content.numbers), shown)

    if not content.rows:
        return Html()
    zooms: list[dict[str, object]] = [
        {"data_zoom": f"{run.elapsed(start)} {run.elapsed(end)}", "tabindex": 0}
        for start, end in content.spans
        if run
    ] or [{}] * len(content.rows)
    rows = (tag("tr", *cells("td", r), **z) for r, z in zip(content.rows, zooms, strict=True))
    whole = tag(
        f"table.{kind}", tag("thead", tag("tr", *cells("th", content.heading))), tag("tbody", *rows)
    )
    return joined(tag("div.card.scroll", whole), content.note and tag("p.note", content.note))


def graphs() -> Html:
    """The place that the script fills."""
    hint = "Drag to zoom, and double-click for the whole run. Click a phase or a label to see it."
    return section(
        "Timeline",
        tag("div.card", tag("noscript", "The graphs need JavaScript."), id="graphs"),
        tag("p.note", hint),
    )


def chart_library() -> str:
    try:
        from plotly.offline import get_plotlyjs
    except ImportError as error:
        raise GputuiError(
            "HTML pages need plotly; install gputui with its `web` extra, or run "
            "`pip install plotly`"
        ) from error
    source: str = get_plotlyjs()
    return source


def standalone(title: str, facts: Sequence[str], body: Sequence[Html], data: Any) -> bytes:
    """Without `data` it has no graphs, and needs no chart library."""
    scripts = [_asset("theme.js")]
    if data is not None:
        scripts += [chart_library(), _asset("charts.js"), _asset("page.js")]
    # Only these scripts may run, and nothing may be fetched, whatever a label holds.
    policy = (
        f"default-src 'none'; script-src {' '.join(map(_digest, scripts))}; "
        "style-src 'unsafe-inline'; img-src data:"
    )
    content = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return frame(
        title,
        policy,
        styles=[tag("style", Html(_asset("page.css")))],
        facts=facts,
        body=[*body, tag("footer", f"Made by gputui {__version__}")],
        scripts=[
            tag("script", Html(content), id="data", type="application/json"),
            *(tag("script", Html(script)) for script in scripts),
        ],
    )


def frame(
    title: str,
    policy: str,
    *,
    styles: Iterable[Html],
    facts: Iterable[str],
    body: Iterable[Html],
    scripts: Iterable[Html],
) -> bytes:
    """What every page has. `policy` is its Content-Security-Policy."""
    listed = tag("p.facts", *(tag("span", fact) for fact in facts), id="facts")
    switch = tag("button", "Dark / light", id="theme", type="button")
    lines = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        '<link rel="icon" href="data:,">',
        tag("title", f"{title} - gputui"),
        *styles,
        "</head><body>",
        tag("main", tag("header", tag("div", tag("h1", title), listed), switch), *body),
        *scripts,
        "</body></html>\n",
    )
    return "\n".join(lines).encode()


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _digest(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
