"""The process that sends one message through Apprise. The address comes on stdin, out of `ps`."""

import json
import logging
import re
import sys

_UNKNOWN_ADDRESS = 2
_MARKUP = re.compile(r"@(?=everyone|here|channel|all|room)|<(?=[!@#]|https?:)|\](?=\()")
"""Chat services act on these even in plain text: mentions, and links that hide their address."""


def inert(text: str) -> str:
    return _MARKUP.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)


class _Reasons(logging.Handler):
    """Apprise's own words may quote the address, so only what they mean is passed on."""

    why = "the service did not take it"

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if status := re.search(r"\berror=([1-5]\d\d)\b", text):
            self.why = f"the service answered with status {status[1]}"
        elif re.search("connection error", text, re.IGNORECASE):
            self.why = "the service could not be reached, or refused the login"


def main() -> None:
    import apprise

    message, reasons = json.load(sys.stdin), _Reasons(logging.WARNING)
    logging.getLogger("apprise").addHandler(reasons)
    sender = apprise.Apprise()
    if not sender.add(message["url"]):
        print("Apprise does not understand it")
        sys.exit(_UNKNOWN_ADDRESS)
    title, body = inert(message["title"]), inert(message["body"])
    if not sender.notify(body, title, message["type"], body_format=apprise.NotifyFormat.TEXT):
        print(reasons.why)
        sys.exit(1)
