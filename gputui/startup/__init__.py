"""What runs inside a wrapped command's Python processes as they start.

`hook/sitecustomize.py` runs each module of this package whose variable is set, and calls its
`install()`. Those modules use only the standard library, and work on Python 3.7 and later.
"""

import os
from collections.abc import Mapping

HOOK = os.path.join(os.path.dirname(__file__), "hook")  # noqa: PTH118, PTH120 (pathlib is slow)


def with_hook(environment: Mapping[str, str]) -> dict[str, str]:
    """The folder leads the search path, since Python imports only the first `sitecustomize`."""
    given = environment.get("PYTHONPATH", "")
    others = [it for it in given.split(os.pathsep) if it != HOOK] if given else []
    return {**environment, "PYTHONPATH": os.pathsep.join([HOOK, *others])}
