"""Checks that the real OOM killer is told from another SIGKILL, in a QEMU guest.

    python -m tests.check_oom KERNEL

`tests/support/guest.py` says how to get the folder KERNEL. gputui runs as an ordinary user.
"""

import sys
import tempfile
from pathlib import Path

from gputui.importers.loading import load
from tests.support.guest import run_in_guest

# As under Slurm, the limit is on a parent of the job's own cgroup.
PRELUDE = """
mkdir /cg
inside() {
    mkdir -p /cg/$2/step; echo 250M >/cg/$2/$1
    sh -c "echo 0 >/cg/$2/step/cgroup.procs; exec su user1 -c '/record $2'"
}
"""
BOOTS = {
    "mount -t cgroup -o memory none /cg; inside memory.limit_in_bytes v1": {"v1": "cgroup"},
    "mount -t cgroup2 none /cg; echo +memory >/cg/cgroup.subtree_control; inside memory.max v2;"
    " inside memory.max by-hand; su user1 -c '/record machine'": {
        "v2": "cgroup",
        "by-hand": None,
        "machine": "kernel",
    },
}
RECORD = f"""#!/bb/sh
job='sleep 3; echo 1000 >/proc/self/oom_score_adj; exec /usr/bin/tail /dev/zero'
[ $1 = by-hand ] && job='sleep 3; kill -9 $$'
exec {sys.executable} -m gputui record -o /tmp/$1.gpd -- sh -c "$job"
"""


def checks(kernel):
    for commands, killers in BOOTS.items():
        with tempfile.TemporaryDirectory() as scratch:
            script = f"{PRELUDE}{commands}; cp /tmp/*.gpd /out"
            run_in_guest(kernel, Path(scratch), script, {"record": RECORD}, memory="700M")
            for case, killer in killers.items():
                events = load(Path(scratch, f"{case}.gpd")).timeline.events
                found = [(it.exit.signal, it.exit.oom_killer) for it in events if it.exit]
                yield f"{case}: {found}", found == [(9, killer)]


if __name__ == "__main__":
    results = dict(checks(Path(sys.argv[1]).absolute()))
    for text, holds in results.items():
        print("ok  " if holds else "MISS", text)
    sys.exit(not all(results.values()))
