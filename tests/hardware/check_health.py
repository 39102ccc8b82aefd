"""Checks `health` against `nvidia-smi -q`, and that three jobs send just the alerts they should.

    python tests/hardware/check_health.py FOLDER [--simulated]

Nothing is muted, so each job's end is told, and that is all that the healthy one may send.
It takes about a minute and a half, and exits with 1 on a miss. With --simulated it rehearses the
jobs under `tests/standin/with_gpus.py --simulate`, and compares with the captured `nvidia-smi -q`.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
SIMULATED = "--simulated" in sys.argv
HUNG_AFTER_S = 8
"""Shorter than the healthy job's checkpoint, so that patience excuses nothing."""
ACTIONS = {"None": 0, "Reset": 1, "Reboot": 2, "Drain P2P": 3, "Drain and Reset": 4}
COUNTERS = {
    "ecc_corrected": r"ECC Errors/Volatile/\w+ Correctable",
    "ecc_uncorrected": r"ECC Errors/Volatile/\w+ Uncorrectable.*",
    "ecc_corrected_lifetime": r"ECC Errors/Aggregate/\w+ Correctable",
    "ecc_uncorrected_lifetime": r"ECC Errors/Aggregate/\w+ Uncorrectable.*",
    "remapped_rows": r"Remapped Rows/(Unc|C)orrectable Error",
    "remap_pending": "Remapped Rows/Pending",
    "remap_failed": "Remapped Rows/Remapping Failure Occurred",
    "retired_pages": r"Retired Pages/\w+ Bit ECC",
    "recovery_action": "GPU Recovery Action",
    "pcie_replays": "PCI/Replays Since Reset",
    "temp_memory_c": "Temperature/Memory Current Temp",
    "thermal_slowdown_s": "Clocks Event Reasons Counters/SW Thermal Slowdown",
    "overheated_s": "Clocks Event Reasons Counters/HW Thermal Slowdown",
    "power_brake_s": "Clocks Event Reasons Counters/HW Power Braking",
}
MARGINS = {"temp_memory_c": 15 if SIMULATED else 3, "pcie_replays": 2, "thermal_slowdown_s": 2}


def smi_facts(folder):
    """Of GPU 0, by the titles that lead to each."""
    if SIMULATED:
        text = (HERE.parent / "captures/h100/nvidia-smi-q.txt").read_text()
    else:
        text = subprocess.check_output(["nvidia-smi", "-q", "-i", "0"], text=True)
    (folder / "nvidia-smi-q.txt").write_text(text)
    facts, path = {}, []
    for line in filter(str.strip, text.splitlines()):
        title, _, value = line.partition(" : ")
        path[(len(line) - len(line.lstrip())) // 4 :] = [title.strip()]
        facts["/".join(path[1:])] = value.strip()
    return facts


def number(text):
    if (word := {"No": 0, "Yes": 1, **ACTIONS}.get(text)) is not None:
        return word
    found = re.fullmatch(r"(\d+)( us| C)?", text)
    return found and int(found[1]) / (1e6 if found[2] == " us" else 1)


def check_health(folder):
    began = time.monotonic()
    done = subprocess.run(["gputui", "health", "--json"], stdout=subprocess.PIPE, text=True)
    took, facts = time.monotonic() - began, smi_facts(folder)
    (folder / "health.json").write_text(done.stdout)
    subprocess.run(["gputui", "health"])
    gpu = json.loads(done.stdout)["gpus"][0]
    agreed, theirs = [], {}
    for id_, pattern in COUNTERS.items():
        values = [number(it) for title, it in facts.items() if re.fullmatch(pattern, title)]
        known = [it for it in values if it is not None]
        ours, theirs[id_] = gpu["counters"].get(id_), sum(known) if known else None
        both = ours, theirs[id_]
        agreed.append(
            ours == theirs[id_] if None in both else abs(ours - both[1]) <= MARGINS.get(id_, 0)
        )
        print(f"{id_}: {ours}, nvidia-smi {theirs[id_]}{'' if agreed[-1] else '  MISS'}")
    fabric = facts.get("Fabric/State", "N/A")
    print(f"fabric: {gpu['counters'].get('fabric_state')}, nvidia-smi {fabric}")
    agreed.append((gpu["counters"].get("fabric_state") == 0) == (fabric == "Completed"))
    bad = "ecc_uncorrected", "remap_pending", "remap_failed", "recovery_action"
    is_sick = any(theirs[id_] for id_ in bad)
    print(f"health: {gpu['status']}, status {done.returncode}, in {took:.2f} s")
    return all(agreed) and (gpu["status"] != "ok") == is_sick and (took < 2 or SIMULATED)


def alerts_of(folder, name):
    """The hung job ends as soon as it is told of, as its user would end it."""
    told = folder / f"{name}.jsonl"
    told.unlink(missing_ok=True)
    job = [
        sys.executable,
        str(HERE / "alerting_job.py"),
        name,
        str(told),
        *["simulated"] * SIMULATED,
    ]
    notify = "--notify-command", f"cat >> {shlex.quote(str(told))}"
    record = ["gputui", "record", "--force", "-o", str(folder / f"{name}.gpd"), *notify, "--", *job]
    subprocess.run(record, env={**os.environ, "XDG_CONFIG_HOME": str(folder)}, timeout=240)
    alerts = [json.loads(line) for line in told.read_text().splitlines()] if told.exists() else []
    print(f"\n{name}: {[it['kind'] for it in alerts]}", *(it["text"] for it in alerts), sep="\n")
    return [(it["kind"], it["text"]) for it in alerts]


def main():
    folder = Path(sys.argv[1]).resolve()
    (folder / "gputui").mkdir(parents=True, exist_ok=True)
    settings = f'[alerts]\nhung_after = "{HUNG_AFTER_S}s"\n'
    (folder / "gputui/settings.toml").write_text(settings)
    results = {"health agrees with nvidia-smi": check_health(folder)}
    for name, kinds, words in (
        ("hung", ["job-hung", "job-ended"], "alerting_job.py:"),
        ("out_of_memory", ["job-failed"], "out of GPU memory"),
        ("healthy", ["job-ended"], "finished with status 0"),
    ):
        found = alerts_of(folder, name)
        is_met = [kind for kind, _ in found] == kinds and words in found[0][1]
        results[f"{name} sends just {' and '.join(kinds)}"] = is_met
    print(*(f"{'ok  ' if is_met else 'MISS'} {name}" for name, is_met in results.items()), sep="\n")
    sys.exit(not all(results.values()))


if __name__ == "__main__":
    main()
