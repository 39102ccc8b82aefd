"""The frame of every page, and a page that holds its own style, scripts and data."""

import base64
import hashlib
import json
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Any

from gputui.errors import GputuiError
from gputui.version import __version__
from gputui.web.markup import Html, tag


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


def page(title: str, facts: Sequence[str], body: Sequence[Html], data: Any) -> bytes:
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
