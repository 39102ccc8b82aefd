"""However a signal is sent, a wrapped command gets it once."""

import os
import signal
import time

import psutil
import pytest

from tests.recording.test_wrapping import ECHO_SIGNALS, WRAP
from tests.sampling.waiting import until
from tests.support.shell import finish, has_ended, python


def to_the_group(pid, number):
    os.killpg(pid, number)


def like_timeout(pid, number):
    os.kill(pid, number)
    time.sleep(0.002)
    os.killpg(pid, number)


def like_systemd(pid, number):
    for process in (main := psutil.Process(pid), *main.children(recursive=True)):
        process.send_signal(number)


def like_slurm(pid, number):
    for process in (*(main := psutil.Process(pid)).children(recursive=True), main):
        process.send_signal(number)


def ready_job(shell, *arguments):
    job = shell.start(*WRAP, *python(ECHO_SIGNALS), *arguments)
    assert job.stdout.readline() == "ready\n"
    until(lambda: len(psutil.Process(job.pid).children()) == 4)
    return job


@pytest.mark.parametrize("arguments", [(), ("in its own group",)])
@pytest.mark.parametrize("send", [to_the_group, like_timeout, like_systemd, like_slurm])
def test_a_signal_to_the_whole_job_arrives_once_and_so_does_one_to_gputui(shell, send, arguments):
    job = ready_job(shell, *arguments)
    send(job.pid, signal.SIGUSR1)
    assert job.stdout.readline() == "SIGUSR1\n"
    job.send_signal(signal.SIGHUP)
    assert job.stdout.readline() == "SIGHUP\n"
    job.send_signal(signal.SIGUSR1)
    assert job.stdout.readline() == "SIGUSR1\n"
    job.terminate()
    assert (job.stdout.read(), finish(job)[0]) == ("", 5)


def test_a_job_that_was_stopped_goes_on_and_leaves_no_process_behind(shell):
    job = ready_job(shell)
    children = psutil.Process(job.pid).children()
    for number in (signal.SIGSTOP, signal.SIGUSR1, signal.SIGCONT):
        os.killpg(job.pid, number)
    assert job.stdout.readline() == "SIGUSR1\n"
    job.terminate()
    assert (job.stdout.read(), finish(job)[0]) == ("", 5)
    until(lambda: all(map(has_ended, children)))


def test_a_signal_is_not_lost_behind_those_that_wait_to_be_passed_on(shell):
    job = ready_job(shell)
    job.send_signal(signal.SIGSTOP)
    until(lambda: psutil.Process(job.pid).status() == psutil.STATUS_STOPPED)
    os.killpg(job.pid, signal.SIGUSR1)
    assert job.stdout.readline() == "SIGUSR1\n"
    for number in (signal.SIGHUP, signal.SIGQUIT, signal.SIGCONT):
        job.send_signal(number)
    assert job.stdout.readline() == "SIGHUP\n"
    job.send_signal(signal.SIGUSR1)
    assert job.stdout.readline() == "SIGQUIT\n"
    job.terminate()
    assert job.stdout.readline() == "SIGUSR1\n"
    assert (job.stdout.read(), finish(job)[0]) == ("", 5)
