"""Checks the installed `gputui why` on slow jobs with a planted cause. See README.md."""

import argparse
import json
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from fnmatch import fnmatch
from pathlib import Path

from tests.hardware.why.cases import CASES, CUDA
from tests.hardware.why.running import Machine, Trial
from tests.hardware.why.scoring import figures, score

LONGEST_TRIAL_S = 30


def run(cases, args, results):
    """Saves after each case, and starts none that might outlast `--minutes`."""
    deadline = time.monotonic() + 60 * args.minutes - LONGEST_TRIAL_S
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="why-")))
        machine = Machine(args.folder, scratch, args.python, rehearsal=args.rehearse)
        if any(case.script == CUDA for case in cases):
            stack.callback(machine.compile().kill)
        trials = [stack.enter_context(closing(Trial(machine, case))) for case in cases]
        for number, trial in enumerate(trials):
            if time.monotonic() > deadline:
                print(f"{len(trials) - number} cases are left; --resume goes on with them")
                break
            began = time.monotonic()
            trial.prepare()
            for coming in trials[number + 1 : number + 2] if args.overlap else ():
                coming.prepare()
            results[trial.case.name] = result = trial.run()
            (args.folder / "results.json").write_text(json.dumps(results))
            took = f"{time.monotonic() - began:.0f} s"
            print(f"ran {trial.case.name} in {took}", result.get("error", ""), flush=True)


def report(scores):
    """Returns whether every figure is met."""
    met = []
    for held_out, title in (False, "Development"), (True, "Written after the rules were frozen"):
        if part := [it for it in scores if it.case.held_out == held_out]:
            print(f"\n{title}", *part, "", sep="\n")
            for text, is_met in figures(part):
                print(f"{'ok' if is_met else 'MISS':5}{text}")
                met.append(is_met)
    return bool(met) and all(met)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("names", nargs="*", help="of cases or scripts, with * and ?")
    parser.add_argument("--held-out", action="store_true", help="only those cases")
    parser.add_argument("--resume", action="store_true", help="skip what FOLDER has already")
    parser.add_argument("--replay", action="store_true", help="only score what FOLDER has")
    parser.add_argument("--rehearse", action="store_true", help="tiny, on the simulated GPU")
    parser.add_argument("--minutes", type=float, default=9, help="stop within this time")
    parser.add_argument("--no-overlap", dest="overlap", action="store_false", help="for few cores")
    parser.add_argument("--python", default=sys.executable, help="the one with the frameworks")
    args = parser.parse_intermixed_args()
    chosen = {}
    for pattern in args.names or ["*"]:
        found = [it for it in CASES.values() if fnmatch(it.name, pattern) or it.script == pattern]
        chosen |= {it.name: it for it in found} or parser.error(f"no case is named {pattern}")
    cases = [it for it in chosen.values() if it.held_out or not args.held_out]
    cases = [it for it in cases if not (args.rehearse and it.script == CUDA)]
    args.folder.mkdir(parents=True, exist_ok=True)
    kept = args.folder / "results.json"
    results = json.loads(kept.read_text()) if kept.exists() else {}
    if not args.replay:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        done = {name for name, it in results.items() if args.resume and "error" not in it}
        run([it for it in cases if it.name not in done], args, results)
    scores = [score(args.folder, it.name, results[it.name]) for it in cases if it.name in results]
    return 0 if report(scores) and len(scores) == len(cases) else 1


if __name__ == "__main__":
    sys.exit(main())
