"""`gputui record --ncu`"""

import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from gputui.cli.output import say
from gputui.cli.programs import find_program
from gputui.cli.record.wrapping import record_command
from gputui.control.protocol import Options, Plan
from gputui.errors import GputuiError, cause
from gputui.gpd.writer import Writer
from gputui.importers.profilers import ncu
from gputui.importers.profilers.ncu import find_ncu
from gputui.importers.profilers.tables import Source, rows
from gputui.model.kernels import Counters, Operation
from gputui.model.system import Gpu
from gputui.native.files import open_movable
from gputui.sampling.session import Session
from gputui.sources.pci import bus_id
from gputui.text import count
from gputui.tracing.collector import Devices

if TYPE_CHECKING:
    from gputui.alerts.alerter import Alerter

_SECTIONS = "LaunchStats", "Occupancy", "SpeedOfLight", "MemoryWorkloadAnalysis"
_ITS_STATUS = "The application returned an error code"
"""ncu calls that an error of its own."""


def _ncu_command(
    tool: Path, choices: dict[str, Any], table: Path, command: Sequence[str]
) -> list[str]:
    """All that ncu has to say goes to `table`, so that stdout stays the program's."""
    options = {
        "--target-processes": "all",
        # By itself, ncu would lock the GPU's clocks, for its other users too.
        "--clock-control": choices["clocks"] or "none",
        "--kernel-name-base": "demangled",
        "--kernel-name": choices["kernel"] and f"regex:{choices['kernel']}",
        "--launch-count": choices["count"],
        "--launch-skip": choices["skip"],
        "--replay-mode": choices["replay"],
        "--page": "raw",
        "--print-units": "base",
        "--log-file": table,
    }
    words = [f"{name}={value}" for name, value in options.items() if value]
    return [str(tool), *(f"--section={name}" for name in _SECTIONS), *words, "--csv", *command]


def record_counters(
    settings: Options, plan: Plan, command: Sequence[str], alerter: "Alerter | None", **choices: Any
) -> NoReturn:
    find_program(command[0])
    if not (tool := find_ncu()):
        raise GputuiError("--ncu needs NVIDIA's Nsight Compute; install it, and put ncu on PATH")
    with tempfile.TemporaryDirectory(prefix="gputui-ncu-") as folder:
        table = Path(folder, "ncu.csv")

        def afterwards(session: Session) -> None:
            gpus = session.system.gpus if session.system else ()
            for line in store_counters(table, session.files()[-1], gpus):
                say(f"gputui: {line}")
            table.unlink(missing_ok=True)  # A signal that ended the command ends us too.
            table.parent.rmdir()

        def has_begun() -> bool:
            """Of a command that it could not launch, ncu leaves nothing, or only errors."""
            with suppress(OSError), table.open(errors="replace") as lines:
                return any(it.startswith(("==PROF==", '"ID"')) or _ITS_STATUS in it for it in lines)
            return False

        wrapped = _ncu_command(tool, choices, table, command)
        record_command(
            settings, plan, wrapped, afterwards=afterwards, has_begun=has_begun, alerter=alerter
        )


def store_counters(table: Path, recording: Path, gpus: Sequence[Gpu]) -> list[str]:
    """Adds ncu's table to the recording, and returns what to tell."""
    notices, has_table = [], False
    for line in Source(table).lines() if table.exists() else ():
        has_table |= line.startswith('"ID"')
        if line.startswith("==") and _ITS_STATUS not in line:
            notices.append(line)
    complaint = ncu.error_in("\n".join(notices))
    if not has_table:
        return [complaint or "ncu profiled no kernels"]
    try:
        profile = ncu.read_csv(Source(table))
        _append(recording, _placed(profile.counters, table, gpus))
    except (GputuiError, OSError) as error:
        # It may have taken hours.
        kept = recording.with_name(f"{recording.stem}-{table.parent.name}.csv")
        with table.open("rb") as source, open(kept, "xb", opener=open_movable) as copy:
            shutil.copyfileobj(source, copy)
        why = cause(error)
        return [f"the counters are not in the recording: {why}; ncu's table is in {kept}"]
    counted = count(len(profile.counters), "kernel")
    warnings = [it for it in (complaint, *profile.warnings) if it and _ITS_STATUS not in it]
    done = f"read the counters of {counted}; `gputui kernels` shows them"
    return [*dict.fromkeys(warnings), done]


def _placed(launches: list[Counters], table: Path, gpus: Sequence[Gpu]) -> list[Counters]:
    """ncu numbers GPUs as each process sees them, but its table has their bus ids too."""
    devices, keys = Devices(gpus), {}
    for row in rows(Source(table), "id processid kernelname"):
        pid, name = row.integer("processid"), row["deviceattributedisplayname"] or "GPU"
        parts = (row.integer(f"deviceattributepci{part}id") for part in ("domain", "bus", "device"))
        if pid is not None:
            description = f"\t{bus_id(*parts, 0) or ''}\t{name}"
            keys[pid, str(row.integer("device") or 0)] = devices.key(description)

    def placed(operation: Operation) -> Operation:
        return operation._replace(gpu=keys.get((operation.pid or 0, operation.gpu), "GPU"))

    return [it._replace(operation=placed(it.operation)) for it in launches]


def _append(recording: Path, launches: list[Counters]) -> None:
    writer = Writer(recording, "append")
    for launch in launches:
        writer.add(launch)
    writer.finish()
