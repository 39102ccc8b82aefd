import pynvml as nvml

from gputui.model.system import State
from gputui.sources import discovery
from gputui.sources.processes import ProcessDirectory
from gputui.sources.protocol import Unavailable


def fails(code):
    def call(*_):
        raise nvml.NVMLError(code)

    return call


def discover(indices=None, report=print, **options):
    return discovery.discover(indices, ProcessDirectory(), report, gpm=True, **options)


def state_of(source):
    try:
        source.read()
    except Unavailable as error:
        return error.state
    return State.OK
