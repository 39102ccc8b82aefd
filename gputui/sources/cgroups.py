"""Names a process's Slurm job, pod or container from its cgroup."""

import re

_KINDS = (
    (r"slurm.*?/job_(\d+)", "slurm"),
    (r"kubepods.*?pod([0-9a-f]{8})", "pod"),
    (r"docker[/-]([0-9a-f]{12})", "docker"),
    (r"libpod-(?:conmon-)?([0-9a-f]{12})", "podman"),
    (r"(?:containerd|crio|nerdctl)[/:-]([0-9a-f]{12})", "container"),
    (r"lxc(?:\.payload)?[./]([^/\n]+)", "lxc"),
)


def group_name(cgroup_file: str) -> str | None:
    for pattern, kind in _KINDS:
        if match := re.search(pattern, cgroup_file):
            return f"{kind} {match[1]}"
    return None
