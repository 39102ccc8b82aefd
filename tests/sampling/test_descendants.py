import os
import subprocess

import psutil

from gputui.sampling.opening import belongs_to_job


def test_descendants_belong_to_the_job_and_so_do_orphans_with_its_variable():
    def includes(root, pid):
        return belongs_to_job("77", root, psutil.Process(pid))

    waiting = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = ["/bin/sh", "-c", "echo; read line"]
    with (
        subprocess.Popen(command, env={"GPUTUI_RECORDER": "5,77"}, **waiting) as marked,
        subprocess.Popen(command, env={"GPUTUI_RECORDER": "777"}, **waiting) as other,
    ):
        assert marked.stdout.readline() == other.stdout.readline() == b"\n"
        assert includes(os.getpid(), other.pid)
        assert includes(-1, marked.pid)
        assert not includes(-1, other.pid)
