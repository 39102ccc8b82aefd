"""How bad a fault is, whose it is, and what to do about it. Also NVIDIA's XIDs, in those terms."""

from enum import Enum, IntEnum
from typing import NamedTuple

from gputui.text import capitalised


class Severity(IntEnum):
    INFO = 0
    """No fault."""
    NOTICE = 1
    """A program's own fault, or one that the GPU put right. The GPU is healthy."""
    WARNING = 2
    """Something is wrong with the hardware, which can still work."""
    CRITICAL = 3
    """It is not fit for work."""

    def __str__(self) -> str:
        return self.name.lower()


class Blame(Enum):
    PROGRAM = "program"
    DRIVER = "driver"
    HARDWARE = "hardware"
    UNKNOWN = "unknown"


class Action(Enum):
    """From the mildest."""

    NOTHING = "nothing"
    RESTART_JOB = "restart the job"
    RESET_GPU = "reset the GPU"
    RESTART_MACHINE = "restart the machine"
    CALL_VENDOR = "call the vendor"

    @property
    def sentence(self) -> str:
        """Without a full stop."""
        if self is Action.NOTHING:
            return "Nothing needs doing"
        return capitalised(self.value)


class Judgement(NamedTuple):
    severity: Severity
    blame: Blame
    action: Action


NO_FAULT = Judgement(Severity.INFO, Blame.UNKNOWN, Action.NOTHING)
PROGRAM_FAULT = Judgement(Severity.NOTICE, Blame.PROGRAM, Action.RESTART_JOB)
PUT_RIGHT = Judgement(Severity.NOTICE, Blame.HARDWARE, Action.NOTHING)
WEARING = Judgement(Severity.WARNING, Blame.HARDWARE, Action.CALL_VENDOR)
NEEDS_RESET = Judgement(Severity.CRITICAL, Blame.HARDWARE, Action.RESET_GPU)
NEEDS_RESTART = Judgement(Severity.CRITICAL, Blame.HARDWARE, Action.RESTART_MACHINE)
NEEDS_REPAIR = Judgement(Severity.CRITICAL, Blame.HARDWARE, Action.CALL_VENDOR)
_AFTERMATH = PROGRAM_FAULT._replace(action=Action.NOTHING)
_FIRMWARE = NEEDS_RESET._replace(blame=Blame.DRIVER)
_ENGINE = Judgement(Severity.WARNING, Blame.UNKNOWN, Action.RESTART_JOB)
_NOTE = PUT_RIGHT._replace(blame=Blame.UNKNOWN)
_UNCLEAR = NEEDS_RESET._replace(blame=Blame.UNKNOWN)

RECOVERY_CHANGED = 154
_ENGINE_XIDS = [8, 11, 25, 39, 40, 41, 60, *range(68, 73), 75, 76, 77, 80, *range(82, 87), 88, 89]
_ENGINE_XIDS += [*range(96, 106), *range(126, 136), 139]
_IGNORED_XIDS = 14, 37, 38, 44, 66, 67, 93, 106, 107, 108, 121, 137, 141, 152, 153, 157, 160, 161
_XIDS = {
    **dict.fromkeys(_ENGINE_XIDS, ("an engine of the GPU failed at a program's work", _ENGINE)),
    **dict.fromkeys(_IGNORED_XIDS, ("a note from the driver, which NVIDIA says to ignore", _NOTE)),
    13: ("a program faulted on the GPU", PROGRAM_FAULT),
    31: ("a program used a bad GPU memory address", PROGRAM_FAULT),
    32: ("a program sent the GPU a corrupt command", PROGRAM_FAULT),
    43: ("a program was stopped after a fault", _AFTERMATH),
    45: ("the driver cleaned up after a program", _AFTERMATH),
    48: ("uncorrectable ECC error", NEEDS_RESET),
    62: ("a microcontroller in the GPU halted", NEEDS_RESET),
    63: ("a memory row or page was marked for remapping", PUT_RIGHT),
    64: ("remapping a memory row or page failed", NEEDS_RESET),
    74: ("NVLink error", NEEDS_RESET),
    79: ("the GPU has fallen off the bus", NEEDS_RESTART),
    92: ("many corrected ECC errors", WEARING),
    94: ("contained memory error", WEARING._replace(action=Action.RESTART_JOB)),
    95: ("uncontained memory error", NEEDS_RESET),
    109: ("the GPU timed out while switching between programs", _UNCLEAR),
    119: ("the GPU's system processor timed out", _FIRMWARE),
    120: ("the GPU's system processor failed", _FIRMWARE),
    140: ("an ECC error could not be recovered from", NEEDS_RESET),
    **dict.fromkeys(range(144, 151), ("NVLink error", NEEDS_RESET)),
    RECOVERY_CHANGED: ("the driver changed its recovery action", _NOTE),
}
"""The actions are the immediate ones of NVIDIA's XID catalogue. The blame is model-labelled."""
_OTHER_XID = "see NVIDIA's XID catalogue", _UNCLEAR


def xid_text(code: int) -> str:
    return f"XID {code}: {_XIDS.get(code, _OTHER_XID)[0]}"


def judge_xid(code: int | None) -> Judgement:
    return _XIDS.get(code or 0, _OTHER_XID)[1]
