"""Runs the installed program in the test's folder, and leaves nothing of it running."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE

import psutil

from gputui.control import client
from gputui.errors import GputuiError
from gputui.importers.loading import load
from gputui.model.timeline import Timeline
from tests.sampling.waiting import TIMEOUT_S, until
from tests.support.shared import GPUTUI


def python(program):
    return [sys.executable, "-c", program]


def timeline_of(name="run.gpd"):
    """What can be read now, which is nothing before the recorder has begun."""
    try:
        return load(Path(name)).timeline
    except GputuiError:
        return Timeline()


def label_names(name="run.gpd"):
    labels = sorted(timeline_of(name).labels.values(), key=lambda label: label.start)
    return [label.name for label in labels]


def wait_for_samples(rows=1, name="run.gpd"):
    until(lambda: len(timeline_of(name)) >= rows)


def wait_for_another_sample(name="run.gpd"):
    wait_for_samples(len(timeline_of(name)) + 1, name)


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def finish(job):
    """Its exit status, stdout and stderr."""
    out, err = job.communicate(timeout=TIMEOUT_S)
    return job.returncode, out, err


class Shell:
    def __init__(self):
        self._jobs, self._processes = [], []

    def spawn(self, command, **options):
        defaults = {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE, "text": True}
        job = subprocess.Popen(command, **{**defaults, "start_new_session": True, **options})
        self._jobs.append(job)
        self._processes.append(psutil.Process(job.pid))
        return job

    def start(self, *arguments, before=(), **options):
        """`before` is a command that runs gputui, such as the stand-in driver."""
        return self.spawn([*before, GPUTUI, *arguments], **options)

    def run(self, *arguments, **options):
        return finish(self.start(*arguments, **options))

    def record(self, *arguments, name="run.gpd", **options):
        """Returns once a sample is on disk."""
        job = self.start("record", "-i", "100ms", "-o", name, *arguments, **options)
        until(lambda: len(timeline_of(name)) or job.poll() is not None)
        with suppress(psutil.Error):
            self._adopt(psutil.Process(job.pid))
        return job

    def refusal(self, *arguments, **options):
        status, out, err = self.run(*arguments, **options)
        assert (status != 0, out, err.count("\n")) == (True, "", 1), err
        return err

    def sampler_of(self, job):
        def find():
            for child in self._adopt(psutil.Process(job.pid)):
                with suppress(psutil.Error):
                    if "gputui.sampling" in " ".join(child.cmdline()):
                        return child
            return None

        return until(find)

    def daemons(self):
        """Only this test's recorders have a socket in its folder, and their id is their PID."""
        found = [psutil.Process(int(one.id.split("-")[0])) for one in client.running()]
        for process in found:
            self._adopt(process)
        return found

    def _adopt(self, process):
        children = process.children(recursive=True)
        self._processes += [process, *children]
        return children

    def clean_up(self):
        with suppress(psutil.Error):
            self.daemons()
        for process in list(self._processes):
            with suppress(psutil.Error):
                self._adopt(process)
        for process in self._processes:
            with suppress(psutil.Error):
                process.kill()
        for job in self._jobs:
            with suppress(BrokenPipeError), job:
                pass
        until(lambda: all(map(has_ended, self._processes)))
