import random
from dataclasses import replace

from gputui.model.processes import Page, Process, ProcessLog, Snapshot, Usage


def page(start, lists=1):
    usages = [(Usage(Process(start + n, command="train"), "gpu", 1, 1),) for n in range(lists)]
    return Page(start, lambda: [Snapshot(start + n, it) for n, it in enumerate(usages)])


def hidden(process):
    return replace(process, command=None)


def test_pages_that_are_kept_open_answer_as_fresh_ones_do():
    dice, log = random.Random(0), ProcessLog([page(0)])
    for start in range(3, 900, 3):
        log.append(page(start, dice.choice((1, 1, 3))))
        log.trim(start - 60)
        if dice.random() < 0.2:
            log.rewrite = dice.choice((None, hidden))
        moment = start - dice.randrange(40)
        assert log.at(moment) == log.copy().at(moment)
        assert [*log.between(moment, moment + 9)] == [*log.copy().between(moment, moment + 9)]
