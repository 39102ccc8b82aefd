"""`gputui history`"""

import os
import time
from functools import partial

import click

from gputui.cli import options
from gputui.cli.history.alerts import describe_alerts, forget_alerts, send_test, store_alerts
from gputui.cli.history.recorder import Status, command_for, index_history, record_history
from gputui.cli.history.systemd import Service
from gputui.cli.notifying import has_alert_options, is_test, notifying
from gputui.cli.output import say
from gputui.cli.record.daemon import detach
from gputui.errors import GputuiError
from gputui.history.places import Place
from gputui.history.upkeep import Settings, admit_readers, create_folder, group_id, size_of
from gputui.text import aligned, count, plain
from gputui.units import format_bytes, format_clock, format_duration, format_mib

_LEAST_MIB = 16
"""The part that is being written may take a quarter of this."""
_START_TIMEOUT_S = 60.0


@click.command()
@click.argument(
    "action", metavar="[on | off]", required=False, type=click.Choice(["on", "off", "run", "index"])
)
@click.option("--keep", type=options.DURATION, help="Delete what is older.  [default: 30d]")
@click.option(
    "--max-size", type=options.SIZE_MIB, help="Delete the oldest past this size.  [default: 2GiB]"
)
@options.interval
@click.option("--system", is_flag=True, help="The whole machine's history, which root records.")
@click.option(
    "--readers", metavar="GROUP", help="With --system: this group may read it.  [default: none]"
)
@notifying
def history(
    action: str | None,
    keep: float | None,
    max_size: float | None,
    interval: float | None,
    system: bool,
    readers: str | None,
) -> None:
    """Record all the time, so that the past is there when you need it.

    With no argument, it says what is kept. With the history on, the monitor scrolls back into it,
    and `report`, `export` and `usage` need no FILE. Limits stay as they were last given.
    `run` records in the foreground, for a container or another init system.

    \b
    Examples:
      gputui history on --keep 7d
      gputui history
      gputui history off
    """
    given = {"keep_s": keep, "max_mib": max_size, "interval_s": interval, "readers": readers}
    changes = {name: value for name, value in given.items() if value is not None}
    place = Place.machine_wide() if system else Place.own()
    starts = action in ("on", "run")
    if is_test():
        send_test(place)
    for clash, problem in (
        (has_alert_options() and not starts, "alerts go with `gputui history on`"),
        (changes and not starts, "limits and readers go with `gputui history on`"),
        (readers and not system, "--readers is for the machine's history; add --system"),
        (max_size is not None and max_size < _LEAST_MIB, f"--max-size is at least {_LEAST_MIB}MiB"),
    ):
        if clash:
            raise click.UsageError(problem)
    if action and system and not _may_write(place):
        raise GputuiError(f"only root can change the machine's history, in {place.folder}")
    if action == "run":
        _run(place, Settings.of(place)._replace(**changes))  # type: ignore[arg-type]
    elif action == "index":
        index_history(place)
    elif action == "on":
        _turn_on(place, Settings.of(place)._replace(**changes))  # type: ignore[arg-type]
        _describe(place)
    elif action == "off":
        _turn_off(place)
        _describe(place)
    else:
        _describe(place)
        if not system and Place.machine_wide().folder.exists():
            click.echo()
            _describe(Place.machine_wide())


def _may_write(place: Place) -> bool:
    return os.access(
        next(it for it in (place.folder, *place.folder.parents) if it.exists()), os.W_OK
    )


def _run(place: Place, settings: Settings) -> None:
    if not Status(place).is_running:  # Else it is refused, and the running one's choices stay.
        if settings != Settings.of(place):
            if settings.readers:
                group_id(settings.readers)
            create_folder(place)
            settings.save(place)
        if has_alert_options() or not Service(place).is_installed:
            store_alerts(place)
    record_history(place, lambda: None)


def _turn_on(place: Place, settings: Settings) -> None:
    if settings.readers:
        group_id(settings.readers)
    service, status = Service(place), Status(place)
    is_as_asked = not store_alerts(place) and status.has_begun and settings == Settings.of(place)
    if is_as_asked and (service.is_installed or not service.is_possible):
        return
    if service.is_installed and not service.is_possible:
        raise GputuiError(
            f"the history is the service {service.name}, and this session cannot reach systemd; "
            "use a login session, or turn the history off first"
        )
    create_folder(place)
    settings.save(place)
    admit_readers(place, settings.readers)
    status.stop()
    status.path.unlink(missing_ok=True)
    if not service.is_possible:
        detach(partial(record_history, place))
        return
    try:
        service.install(command_for(place, "run"))
        deadline = time.monotonic() + _START_TIMEOUT_S
        while not Status(place).has_begun:
            if service.is_failing or time.monotonic() > deadline:
                unknown = f"the service did not start; see `{service.log_command}`"
                raise GputuiError(Status(place).problem or unknown)
            time.sleep(0.1)
    except BaseException:
        service.remove()
        raise


def _turn_off(place: Place) -> None:
    if (service := Service(place)).is_installed:
        service.remove()
    (status := Status(place)).stop()
    forget_alerts(place)
    status.path.unlink(missing_ok=True)
    if not place.is_machine_wide and Place.machine_wide().is_recording():
        say("gputui: the machine's history goes on; root ends it with --system")


def _describe(place: Place) -> None:
    subject = "The machine's history" if place.is_machine_wide else "History"
    if place.is_closed:
        click.echo(f"{subject} is closed to you; its administrator chooses who may read it.")
        return
    status = Status(place)
    is_on = status.has_begun or place.is_recording()
    turn_on = f"`gputui history on{' --system' * place.is_machine_wide}`"
    if is_on:
        lines = [f"{subject} is on, {_lifetime(place, status)}"]
    elif status.problem:
        lines = [f"{subject} is not being recorded: {status.problem}"]
    elif status.path.exists():
        lines = [f"{subject} has stopped, as at a reboot or a kill. {turn_on} starts it again."]
    else:
        lines = [f"{subject} is off. {turn_on} starts it."]
    if place.parts():
        lines += ["", *aligned(_facts(place, is_on))]
    click.echo("\n".join(map(plain, lines)))


def _lifetime(place: Place, status: Status) -> str:
    if (service := Service(place)).is_installed:
        kind = "a systemd service" if place.is_machine_wide else "a systemd user service"
        if service.outlives_logout:
            return f"as {kind}. It outlives logout and reboot."
        return (
            f"as {kind}. It stops at your last logout, and starts again when you log in; "
            "after `loginctl enable-linger` it outlives logout and reboot."
        )
    if status.slurm_job:
        return f"as a daemon. It ends with Slurm job {status.slurm_job}, and at a reboot."
    return "as a daemon. It outlives logout, but not a reboot."


def _facts(place: Place, is_on: bool) -> list[tuple[str, str]]:
    from gputui.gpd.skimming import skim

    parts, settings = place.parts(), Settings.of(place)
    first = next(filter(None, (skim(it).span for it in parts)), None)
    last = next(filter(None, (skim(it).span for it in reversed(parts))), None)
    kept = f"{format_bytes(size_of(place))} in {count(len(parts), 'part')}"
    if first and last:
        end = "now" if is_on else format_clock(last.end, date=True)
        lasts = format_duration(round(last.end - first.start))
        kept = f"{format_clock(first.start, date=True)} to {end} ({lasts}), {kept}"
    limits = f"{format_duration(settings.keep_s, exact=True)} and {format_mib(settings.max_mib)}"
    limits += f", a sample every {format_duration(settings.interval_s)}"
    readers = "only you" if not place.is_machine_wide else "only its owner"
    if settings.readers:
        readers = f"group {settings.readers}, who see every user's command lines and folders"
    folder = f"{place.folder}{'' if is_on else ' (it stays until you delete it)'}"
    return [
        ("Kept", kept),
        ("Limits", limits),
        ("Readers", readers),
        ("Folder", folder),
        *describe_alerts(place),
    ]
