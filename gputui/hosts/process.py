"""The sampler process for other hosts. It takes the same orders and sends the same frames."""

import os

from gputui.sampling.launching import USERS_PYTHONPATH


def main() -> None:
    # A ProxyCommand, such as a cloud's, may be a program for another Python.
    del os.environ["PYTHONPATH"]
    if users := os.environ.pop(USERS_PYTHONPATH, ""):
        os.environ["PYTHONPATH"] = users
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from gputui.hosts.group import Group
    from gputui.sampling import process

    process.main(Group)
