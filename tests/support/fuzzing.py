"""What the fuzzers of imported files share."""

import sys
import tempfile
import traceback
import warnings
from pathlib import Path

from gputui.errors import GputuiError
from gputui.formats.loading import load


def opens(paths, check_sound, **options):
    """Whether the files opened. If not, they must be refused in one line, and never warn."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            timeline = load(*paths, **options).timeline
        except GputuiError as error:
            refusal = str(error)
        else:
            check_sound(timeline, paths[0].parent)
            return True
    assert "\n" not in refusal
    return False


def try_seeds(try_seed):
    """The command line gives the first seed, and how many."""
    first, count = map(int, sys.argv[1:])
    opened = failed = 0
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(first, first + count):
            try:
                opened += try_seed(seed, Path(scratch))
            except Exception as error:
                failed += 1
                place = traceback.extract_tb(error.__traceback__)[-1]
                print(seed, repr(error)[:100], place, flush=True)
    print(f"{count} seeds: {opened} opened, {failed} failed")
    sys.exit(failed > 0)
