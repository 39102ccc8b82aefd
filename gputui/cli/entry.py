"""Where the program starts. A bare `gputui` and a plain `gputui label` skip click, to be quick."""

import os
import sys

_PLAIN_FORMS = ("", 1), ("--mark", 0), ("--mark", 1), ("--end", 0)
"""The flags, and how many other words."""


def main() -> None:
    words = sys.argv[2:]
    flags = [word for word in words if word.startswith("-")]
    texts = [word for word in words if word not in flags]
    is_plain = (" ".join(flags), len(texts)) in _PLAIN_FORMS or (not words and can_ask())
    if sys.argv[1:2] == ["label"] and is_plain:
        _label(texts[0] if texts else None, flags)
        return
    if os.environ.get("GPUTUI_DEBUG_LOG"):
        _start_debug_log()
    if _samples_this_machine(sys.argv[1:]):
        from gputui.sampling.launching import start_early

        start_early()
        if not sys.argv[1:] and "GPUTUI_GPM" not in os.environ:
            from gputui.cli import output, screen

            if screen.has_terminal():
                output.exit_with(screen.watch_this_machine)
    from gputui.cli.main import main as run_command

    run_command()


def _samples_this_machine(words: list[str]) -> bool:
    """Only where that is certain without parsing."""
    options = words[1:] if words[:1] in (["status"], ["health"]) else words
    is_completing = "_GPUTUI_COMPLETE" in os.environ
    return set(options[::2]) <= {"-i", "--interval", "--gpus"} and not is_completing


def _start_debug_log() -> None:
    from gputui import debug
    from gputui.cli.output import say
    from gputui.sources.secrets import masked_command, masked_text, without_random_words

    if problem := debug.start("command", masked_text):
        say(f"gputui: {problem}")
    debug.log(without_random_words(masked_command(["gputui", *sys.argv[1:]], 2000)))


def can_ask() -> bool:
    return os.isatty(0) and os.isatty(2)


def ask_for_text() -> str:
    try:
        print("Label: ", end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
    except KeyboardInterrupt:
        print(file=sys.stderr)
        raise
    print(end="\n" * (not line.endswith("\n")), file=sys.stderr)  # After ctrl+d.
    return line.strip()


def _label(text: str | None, flags: list[str]) -> None:
    from gputui.cli.output import say
    from gputui.control.client import send_label
    from gputui.errors import GputuiError

    ask = ask_for_text if text is None and not flags else None
    try:
        send_label(text, say, mark="--mark" in flags, end="--end" in flags, ask=ask)
    except (GputuiError, OSError) as error:
        say(f"gputui: {error}")
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
