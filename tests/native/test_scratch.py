import os
import subprocess
import sys
from contextlib import closing

from gputui.native.scratch import Scratch

KILLED = """import os, pathlib, sys
from gputui.native.scratch import Scratch
left = Scratch(pathlib.Path(sys.argv[1]))
os._exit(9)"""


def test_the_next_one_removes_only_what_a_dead_process_left(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED, tmp_path], check=False)
    (left,) = tmp_path.iterdir()
    (kept := tmp_path / f"{left.name}-notes").mkdir(0o700)
    with closing(Scratch(tmp_path)) as living:
        assert left.exists()  # So new a one may be about to take its lock.
        for file in tmp_path.glob("*/*"):
            os.utime(file, (0, 0))
        Scratch(tmp_path).close()
        assert set(tmp_path.iterdir()) == {living.path, kept}
    assert list(tmp_path.iterdir()) == [kept]
