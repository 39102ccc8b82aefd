"""HTML in which every plain string is escaped, so that outside text stays text."""

from html import escape

from gputui.text import plain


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
