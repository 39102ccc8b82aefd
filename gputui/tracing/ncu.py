"""The command line that runs a program under Nsight Compute."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

SECTIONS = "LaunchStats", "Occupancy", "SpeedOfLight", "MemoryWorkloadAnalysis"


@dataclass(frozen=True)
class NcuChoices:
    kernel: str | None = None
    """A regular expression."""
    count: int | None = None
    skip: int | None = None
    replay: str | None = None
    clocks: str | None = None


def ncu_command(ncu: Path, choices: NcuChoices, table: Path, command: Sequence[str]) -> list[str]:
    """All that ncu has to say goes to `table`, so that stdout stays the program's."""
    options = {
        "--target-processes": "all",
        # By itself, ncu would lock the GPU's clocks, for its other users too.
        "--clock-control": choices.clocks or "none",
        "--kernel-name-base": "demangled",
        "--kernel-name": choices.kernel and f"regex:{choices.kernel}",
        "--launch-count": choices.count,
        "--launch-skip": choices.skip,
        "--replay-mode": choices.replay,
        "--page": "raw",
        "--print-units": "base",
        "--log-file": table,
    }
    words = [f"{name}={value}" for name, value in options.items() if value]
    return [str(ncu), *(f"--section={name}" for name in SECTIONS), *words, "--csv", *command]
