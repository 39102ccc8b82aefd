"""The options that say where alerts go, for `record` and `history on`."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

import click

from gputui.cli.options import Command
from gputui.cli.output import say
from gputui.errors import GputuiError

if TYPE_CHECKING:
    from gputui.alerts.alerter import Alerter
    from gputui.alerts.settings import AlertSettings

_CHOSEN = "gputui.alerts"
_TEST = "notify_test"
_INSTALL = "install gputui with its `notify` extra, or run `pip install apprise`"


def notifying(command: Command) -> Command:
    """`chosen_alerts` gives what was chosen."""

    def note(ctx: click.Context, param: click.Parameter, given: Sequence[str] | bool) -> None:
        if given:
            ctx.meta.setdefault(_CHOSEN, {})[param.name] = given

    option: Callable[..., Callable[[Command], Command]]
    option = partial(click.option, multiple=True, expose_value=False, callback=note)
    for add in (
        option("--notify-test", is_flag=True, multiple=False, help="Only send a test alert."),
        option("--notify-if", metavar="CONDITION", help="Also alert on this, as in --fail-if."),
        option("--notify-command", metavar="COMMAND", help="Give each alert to this, as JSON."),
        option("--notify", metavar="URL", help="Send alerts here, such as ntfy://TOPIC."),
    ):
        command = add(command)
    return command


def has_alert_options() -> bool:
    return _CHOSEN in click.get_current_context().meta


def is_test() -> bool:
    return _TEST in click.get_current_context().meta.get(_CHOSEN, {})


def given_alerts() -> dict[str, Sequence[str]]:
    """The options alone, checked. From here on, `ps` does not show them."""
    from gputui.alerts import settings
    from gputui.native.arguments import hide_arguments

    chosen = dict(click.get_current_context().meta.get(_CHOSEN, {}))
    chosen.pop(_TEST, None)
    hide_arguments([*chosen.get("notify", ()), *chosen.get("notify_command", ())])
    for name, check in (
        ("notify", settings.scheme_of),
        ("notify_command", settings.check_command),
        ("notify_if", settings.check_rule),
    ):
        try:
            for text in chosen.get(name, ()):
                check(text)
        except GputuiError as error:
            raise click.UsageError(f"--{name.replace('_', '-')}: {error}") from None
    return chosen


def chosen_alerts(
    given: Mapping[str, Sequence[str]], *, optional: bool = False
) -> "AlertSettings | None":
    """With the settings. None if they have nowhere to go. A test is sent, and ends the program.

    The settings serve every environment, so an `optional` user of them runs on without Apprise.
    """
    from gputui.alerts.settings import load_settings

    chosen = load_settings().overridden(given)
    if not chosen.has_targets:
        if is_test() or given:
            raise click.UsageError("say where alerts go, with --notify or --notify-command")
        return None
    if chosen.notify and not find_spec("apprise"):
        if given or is_test() or not optional:
            raise GputuiError(f"--notify needs Apprise; {_INSTALL}")
        say(f"gputui: no alert goes to the addresses in your settings without Apprise; {_INSTALL}")
        if not (chosen := replace(chosen, notify=())).has_targets:
            return None
    if not (given.keys() - {"notify_if"}):
        _warn_if_readable()
    if is_test():
        _send_test(chosen)
    return chosen


def chosen_alerter() -> "Alerter | None":
    if not (chosen := chosen_alerts(given_alerts(), optional=True)):
        return None
    from gputui.alerts.alerter import Alerter

    return Alerter(chosen)


def _warn_if_readable() -> None:
    from gputui.folders import settings_file

    path = settings_file()
    is_reachable = all(it.stat().st_mode & 0o011 for it in path.parents)
    if sys.platform != "win32" and is_reachable and path.stat().st_mode & 0o044:
        say(f"gputui: others can read the addresses of your alerts; run: chmod 600 {path}")


def _send_test(settings: "AlertSettings") -> None:
    import platform

    from gputui.alerts.delivery import Courier, Failure, targets_of
    from gputui.alerts.messages import TEST, Alert

    alert = Alert(TEST, time.time(), platform.node(), "a test of gputui's alerts", ["They work."])
    status = 0
    for target in targets_of(settings):
        try:
            Courier(target, say).deliver(alert)
            say(f"Sent a test alert to {target.name}")
        except Failure as failure:
            say(f"gputui: the test alert did not reach {target.name}, since {failure}")
            status = 1
    sys.exit(status)
