"""The sampler process for other hosts. It takes the same orders and sends the same frames."""

import os


def main() -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from gputui.hosts.group import Group
    from gputui.sampling import process

    process.main(Group)
