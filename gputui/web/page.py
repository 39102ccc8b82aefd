"""A page's pieces and frame. Every plain string is escaped, so that outside text stays text."""

import base64
import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from typing import Any

from gputui.analysis.diagnosis import Diagnosis
from gputui.errors import GputuiError
from gputui.model.faults import Severity
from gputui.reports.run import Run
from gputui.reports.tables import Cell, Table
from gputui.text import capitalised, plain
from gputui.version import __version__
from gputui.web.glossary import MEANINGS, TERMS

Attributes = Mapping[str, object]
TONES = {
    Severity.INFO: "muted",
    Severity.NOTICE: "muted",
    Severity.WARNING: "warning",
    Severity.CRITICAL: "danger",
}
"""Like a verdict, a tone is the name of a colour in page.css."""
CHART_SCRIPTS = "readings.js", "figure.js", "charts.js"
_ESTIMATE = "An estimate: the readings that would settle it are missing."
_LONG_CELL = 28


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


def coloured(tone: str) -> str:
    """For a `style`."""
    return f"--colour:var(--{tone})"


def pill(text: str, tone: str, *, solid: bool = False) -> Html:
    return tag("span.badge" + ".solid" * solid, text, style=coloured(tone))


def badge(diagnosis: Diagnosis) -> Html:
    return pill(diagnosis.title, diagnosis.verdict.value)


def sentence(text: str) -> str:
    return capitalised(text) + "." * (not text.endswith("."))


def prose(text: str) -> Html:
    """A flag, and what stands between backticks, is code."""
    parts = enumerate(re.split(r"`([^`]+)`|(?<!\S)(--\w\S*\w)", text))
    return joined(*(tag("code", it) if place % 3 else it for place, it in parts if it))


def card(subject: str, name: str | None, *children: str | None, tone: str = "muted") -> Html:
    """What a reader is to see first."""
    heading = tag("p.over", subject), name and tag("p.name", name)
    return tag("div.card.verdict", *heading, *children, style=coloured(tone))


def cards(*children: Html) -> Html:
    return tag("div.verdicts", *children) if any(children) else Html()


def verdict_card(
    subject: str, diagnosis: Diagnosis | None, *more: Html, advises: bool = True
) -> Html:
    if diagnosis is None:
        why = "No load was measured, or only while ncu replayed kernels."
        return card(subject, None, tag("p", why), *more)
    return card(
        subject,
        joined(diagnosis.title, " ", tag("span.note", MEANINGS[diagnosis.verdict])),
        tag("p.evidence", sentence(diagnosis.evidence)),
        tag("p", prose(diagnosis.advice)) if advises else None,
        tag("p.note", _ESTIMATE) if diagnosis.estimate else None,
        *more,
        tone=diagnosis.verdict.value,
    )


def tiles(figures: Iterable[tuple[str, str, str]]) -> Html:
    """Each has a name, a value and a remark."""
    each = (
        tag("div.card", tag("p.over", name), tag("p.value", value), tag("p.note", remark))
        for name, value, remark in figures
    )
    return tag("div.tiles", *each)


def table(
    content: Table, run: Run | None = None, *, kind: str = "plain", rows: Sequence[Attributes] = ()
) -> Html:
    """Given the run, a click on a row zooms the graphs to its time. `rows` has their attributes.

    On a phone a row is a paragraph, so each cell carries the title of its column.
    """
    if not content.rows:
        return Html()
    classes = [
        ".number" if place in content.numbers else ".long" * any(map(_is_long, column))
        for place, column in enumerate(zip(*content.rows, strict=True))
    ]

    def row(place: int) -> Html:
        cells = (
            tag(f"td{name}", it if isinstance(it, str) else badge(it), data_title=title or None)
            for it, name, title in zip(content.rows[place], classes, content.heading, strict=True)
        )
        zoom = zooming(*map(run.elapsed, content.spans[place])) if run and content.spans else {}
        return tag("tr", *cells, **zoom, **(rows[place] if rows else {}))

    titles = (tag(f"th{name}", it) for it, name in zip(content.heading, classes, strict=True))
    body = tag("tbody", *map(row, range(len(content.rows))))
    whole = tag(f"table.{kind}", tag("thead", tag("tr", *titles)), body)
    return joined(tag("div.card.scroll", whole), content.note and tag("p.note", content.note))


def _is_long(cell: Cell) -> bool:
    return isinstance(cell, str) and not isinstance(cell, Html) and len(cell) > _LONG_CELL


def zooming(start: float, end: float) -> Attributes:
    """Of a row that leads to that time, as the graphs count it."""
    return {"data_zoom": f"{start} {end}", "tabindex": 0}


def definitions(title: str, pairs: Iterable[tuple[str, str]]) -> Html:
    """Closed until it is asked for, or printed."""
    listed = (joined(tag("dt", name), tag("dd", value)) for name, value in pairs)
    return tag("details", tag("summary", title), tag("dl.card", *listed))


def glossary() -> Html:
    words = TERMS | {str(verdict): meaning for verdict, meaning in MEANINGS.items()}
    return tag("section", definitions("What the words mean", words.items()))


def button(text: str, *, pressed: bool | None = None, **attributes: object) -> Html:
    state = None if pressed is None else str(pressed).lower()
    return tag("button", text, type="button", aria_pressed=state, **attributes)


def graphs(choices: Iterable[Html], reset: Html, *above: Html) -> Html:
    """The place that charts.js fills, and its controls."""
    zooms = (
        button("+", data_scale=0.5, aria_label="Zoom in"),
        button("−", data_scale=2, aria_label="Zoom out"),
    )
    toolbar = tag(
        "div.toolbar", *choices, tag("div.zoom", tag("output", id="range"), *zooms, reset)
    )
    figure = tag("div", tag("noscript", "The graphs need JavaScript."), id="figure")
    hints = (
        tag("span.with-mouse", "Point for values, drag to zoom, and double-click to undo that. "),
        tag("span.with-touch", "Tap for values, and then + to zoom in there. "),
        "Choose a name in a key to hide its line.",
    )
    return joined(tag("div.card", toolbar, *above, figure, id="graphs"), tag("p.note.hint", *hints))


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


def standalone(
    title: str, facts: Sequence[str], body: Sequence[Html], data: Any, *, style: str = ""
) -> bytes:
    """Without `data` it has no graphs, and needs no chart library. `style` names one more sheet."""
    scripts = [_asset("theme.js")]
    if data is not None:
        scripts += [chart_library(), *map(_asset, (*CHART_SCRIPTS, "page.js"))]
    # Only these scripts may run, and nothing may be fetched, whatever a label holds.
    policy = (
        f"default-src 'none'; script-src {' '.join(map(_digest, scripts))}; "
        "style-src 'unsafe-inline'; img-src data:"
    )
    content = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return frame(
        title,
        policy,
        styles=[tag("style", Html(_asset(name))) for name in ("page.css", style) if name],
        facts=facts,
        body=[*body, tag("footer", f"Made by gputui {__version__}")],
        scripts=[
            tag("script", Html(content), id="data", type="application/json"),
            *(tag("script", Html(script)) for script in scripts),
        ],
    )


def error_page(title: str, text: str) -> bytes:
    return standalone(title, [], [cards(tag("p.card", sentence(text)))], None)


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
    switch = button("Dark / light", id="theme")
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
