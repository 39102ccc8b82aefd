"""Is each end told rightly by its wrapper and its report, and found again in the history?

    python tests/hardware/check_endings.py FOLDER

It takes about a minute, fills the memory of GPU 0 once, and starts a history of its own in FOLDER.
To rehearse it, put `tests/standin/with_gpus.py --simulate FILE --` before it.
"""

import json
import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from subprocess import PIPE

import psutil

JOB = Path(__file__).with_name("ending_job.py")
misses = []


def check(what, found, wanted):
    print(f"{'ok  ' if found == wanted else 'MISS'} {what}: {found!r}", flush=True)
    if found != wanted:
        misses.append(f"{what}: {found!r} and not {wanted!r}")


def gputui(*words):
    return subprocess.run(["gputui", *map(str, words)], capture_output=True, text=True, check=False)


def jobs_in(*words):
    done = gputui("report", *words, "--json")
    return json.loads(done.stdout)["jobs"] if not done.returncode else []


def until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (found := condition()) and time.monotonic() < deadline:
        time.sleep(0.5)
    return found


def told(job):
    exit_ = job.get("exit") or {}
    return job.get("outcome"), exit_.get("status"), exit_.get("signal")


def run_wrapped(folder, way):
    """The job's PID, the moment of its end, the summary's lines, and the job's own."""
    command = ["gputui", "record", "-o", folder / f"{way}.gpd", "--force", "--"]
    wrapper = subprocess.Popen(
        [*command, sys.executable, JOB, way], stdout=PIPE, stderr=PIPE, text=True
    )
    wrapper.stdout.readline()
    children = psutil.Process(wrapper.pid).children()
    job = next(it for it in children if it.cmdline()[1:2] == [str(JOB)])
    if way == "wait":
        time.sleep(4)
        job.kill()
    psutil.wait_procs([job], 90)
    ended = time.time()
    lines = wrapper.communicate(timeout=60)[1].splitlines()
    summary = [it for it in lines if it.startswith("gputui:")]
    return job.pid, ended, summary, [it for it in lines if it not in summary]


def check_wrapped(folder, way, wanted, words):
    pid, ended, summary, traceback = run_wrapped(folder, way)
    print("\n".join(summary))
    check(f"{way}: the summary leads with it", words in "".join(summary[:1]), True)
    text = gputui("report", folder / f"{way}.gpd").stdout
    (folder / f"{way}.txt").write_text(text)
    check(f"{way}: the report leads with it", words in text.partition("\n")[0], True)
    (job,) = [it for it in jobs_in(folder / f"{way}.gpd") if it["wrapped"] and it["exit"]] or [{}]
    check(f"{way}: recorded", told(job), wanted)
    check(f"{way}: on its GPU", len(job.get("gpus", ())), 1)
    off = job and abs(datetime.fromisoformat(job["ended"]).timestamp() - ended)
    print(f"     its end is dated {off or 0:.3f} s from when this script saw it")
    check(f"{way}: dated within a second", bool(job) and off < 1, True)
    past = until(lambda: [it for it in jobs_in("--job", pid) if it["exit"]]) or [{}]
    check(f"{way}: in the history", told(past[0]), wanted)
    if way == "memory":  # Either the leak or the step may be the one that finds no room.
        line = int(re.findall(rf'{JOB.name}", line (\d+)', "\n".join(traceback))[-1])
        for where, it in (("recorded", job), ("in the history", past[0])):
            exception = (it.get("exit") or {}).get("exception") or {}
            check(f"memory: the line, {where}", exception.get("line"), line)
        print("     before it:", [it["text"] for it in job.get("before", ())])


def check_followed(folder):
    """Of a process that is no child of gputui's, only Linux 6.15 is sure to tell the status."""
    job = subprocess.Popen([sys.executable, JOB, "wait"], stdout=PIPE, start_new_session=True)
    job.stdout.readline()
    path = folder / "followed.gpd"
    recorder = subprocess.Popen(["gputui", "record", "--force", "-o", path, "--pid", str(job.pid)])
    until(lambda: jobs_in(path))
    job.kill()
    job.wait()
    check("followed: the recorder ends with it", recorder.wait(30), 0)
    is_new = tuple(map(int, platform.release().split(".")[:2])) >= (6, 15)
    past = until(lambda: [it for it in jobs_in("--job", job.pid) if it["outcome"]])
    for where, jobs in (("recorded", jobs_in(path)), ("in the history", past)):
        found, unseen = told(jobs[0] if jobs else {}), ("ended", None, None)
        wanted = unseen if found == unseen and not is_new else ("killed", None, signal.SIGKILL)
        check(f"followed: {where}, on Linux {platform.release()}", found, wanted)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as runtime:
        os.environ.update(XDG_STATE_HOME=str(folder / "state"), GPUTUI_RUNTIME_DIR=runtime)
        history = subprocess.Popen(["gputui", "history", "run"])
        try:
            until(lambda: not gputui("report", "--json").returncode)
            check_wrapped(folder, "clean", ("finished", 0, None), "finished with status 0")
            check_wrapped(folder, "memory", ("out-of-memory", 1, None), "out of GPU memory")
            check_wrapped(folder, "wait", ("killed", None, signal.SIGKILL), "killed by SIGKILL")
            check_followed(folder)
            print(gputui("report", "--last", "10m").stdout)
        finally:
            history.terminate()
            history.wait(30)
    print("\n".join(misses) or "All were told rightly.")
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).absolute()))
