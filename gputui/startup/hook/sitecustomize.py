"""Runs gputui's start-up modules in a job's Python, and then leaves no trace of itself.

Every Python imports this, so it keeps to the syntax of 2.7, and to modules that `site` has loaded.
"""

# ruff: noqa: PTH118, PTH120, PTH123

import os
import sys

MODULES = ("GPUTUI_PTRACER", "ptracer.py"), ("GPUTUI_EXCEPTIONS", "exceptions.py")

this = sys.modules.pop(__name__)  # Python 2 clears the names of a module that nothing holds.
folder = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != folder]
sys.path_importer_cache.pop(folder, None)
try:
    # The job's own takes this one's place. If there is none, `site` expects the ImportError.
    __import__(__name__)
finally:
    for variable, name in MODULES:
        if sys.version_info[:2] >= (3, 7) and os.environ.get(variable):
            try:
                path = os.path.join(os.path.dirname(folder), name)
                names = {"__name__": "gputui_" + name[:-3], "__file__": path}
                with open(path, "rb") as source:
                    exec(compile(source.read(), path, "exec"), names)
                exec("install()", names)
            except Exception:  # No failure of ours reaches the job.
                pass
