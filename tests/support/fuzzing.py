"""What the fuzzers share: ways to damage a file, what must come of it, and the long run."""

import re
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

from gputui.errors import GputuiError
from gputui.gpd.framing import deflate, inflate, pack, unpack

_ODD_VALUES = None, -1, 2**63, 2**64 - 1, 1.5, float("nan"), "x", b"x", [], [[]], {}, True
_CUTS = r"(?<=\n)", r"([,;\s]+)", r'([,;:"\s]+)', r"([0-9.]+)", r"\b", ""
_ENCODINGS = *["utf-8"] * 6, "utf-16", "latin-1"
_WORDS = (
    *("", " ", "0", "1", "-1", "9" * 30, "1e999", "nan", "1.234", "1,234", '"1,5"', "²", "٣"),
    *('"', "\0", "\r", "\n", "\t", ";", ","),
)


def damaged_text(dice, originals, words):
    """One of the originals, in some encoding. `words` are those that its format gives a meaning."""
    text = dice.choice(originals)
    for _ in range(dice.randint(1, 5)):
        pieces = re.split(dice.choice(_CUTS), text)
        here, there = (dice.randrange(len(pieces)) for _ in range(2))
        word = dice.choice((*_WORDS, *words))
        match dice.randrange(8):
            case 0 | 1 | 2:
                pieces[here] = word
            case 3:
                pieces = [word[:99] if piece == pieces[here] else piece for piece in pieces]
            case 4:
                del pieces[here]
            case 5:
                pieces[here], pieces[there] = pieces[there], pieces[here]
            case 6:
                pieces.insert(here, dice.choice((pieces[there], dice.choice(originals))))
            case _:
                pieces = pieces[:here] if dice.random() < 0.7 else pieces[here:]
        text = "".join(pieces)
    return text.encode(dice.choice(_ENCODINGS), "replace")


def with_a_value_replaced(dice, fields):
    """Those of a frame with a packed body, in which one value, at any depth, is an odd one."""
    body = holder = unpack(inflate(fields["body"]))
    while True:
        key = dice.choice([*holder] if isinstance(holder, dict) else range(len(holder)))
        if not (isinstance(holder[key], list | dict) and holder[key]) or dice.random() < 0.1:
            break
        holder = holder[key]
    holder[key] = dice.choice(_ODD_VALUES)
    return fields | {"body": deflate(pack(body))}


def outcome(open_timeline, check_sound=None):
    """A file must give a sound timeline or a refusal of one line, and Python must never warn."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            timeline = open_timeline()
        except GputuiError as error:
            refusal = str(error)
        else:
            if check_sound:
                check_sound(timeline)
            return "opened with a warning" if timeline.warnings else "opened"
    assert "\n" not in refusal
    return "refused"


def outcomes(try_seed, seeds, folder):
    return Counter(try_seed(seed, folder) for seed in range(seeds))


def try_seeds(try_seed):
    """The command line gives the first seed, and how many."""
    first, count = map(int, sys.argv[1:])
    found = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(first, first + count):
            try:
                found[try_seed(seed, Path(scratch))] += 1
            except Exception as error:
                found["failed"] += 1
                place = traceback.extract_tb(error.__traceback__)[-1]
                print(seed, repr(error)[:100], place, flush=True)
    print(dict(found))
    sys.exit("failed" in found)
