"""Ticks and clock steps, on clocks that the tests move."""

import asyncio
import random
import selectors
from types import SimpleNamespace

import pytest

from gputui.sampling.clock import SHORTEST_STEP_S, Clock, Schedule


@pytest.fixture
def world(monkeypatch):
    """An event loop whose time passes only when it would wait, and which always wakes late."""
    world = SimpleNamespace(now=100.0, monotonic=lambda: world.now)
    dice = random.Random(0)

    class Selector(selectors.SelectSelector):
        def select(self, timeout=None):
            world.now += timeout and timeout + dice.uniform(0.001, 0.005)
            return []

    class Loop(asyncio.SelectorEventLoop):
        def time(self):
            return world.now

    monkeypatch.setattr("gputui.sampling.clock.time", world)
    loop = Loop(Selector())

    def ticks(plan, work):
        """The times of the ticks up to the last, from when the first was due."""

        async def run():
            times, is_last = [], False
            while not is_last:
                is_last = await plan.next_tick()
                times.append(world.now - 100 - SHORTEST_STEP_S)
                world.now += work(len(times))
            return times

        return loop.run_until_complete(run())

    world.ticks = ticks
    yield world
    loop.close()


def timed(interval, duration):
    plan = Schedule(interval)
    plan.restart(interval, duration)
    return plan


@pytest.mark.parametrize("interval", [0.1, 1.0, 3600.0])
def test_lateness_never_adds_up(world, interval):
    times = world.ticks(timed(interval, 3000 * interval), work=lambda _: 0.7 * interval)
    assert times == pytest.approx([n * interval for n in range(3001)], abs=0.0051)


def test_missed_ticks_are_skipped_not_made_up(world):
    times = world.ticks(timed(1, 9), work=lambda tick: 4.2 if tick == 3 else 0)
    assert times == pytest.approx([0, 1, 2, 6.2, 7, 8, 9], abs=0.011)


def test_a_duration_ends_with_a_sample_even_between_ticks(world):
    assert world.ticks(timed(60, 90), work=lambda _: 0) == pytest.approx([0, 60, 90], abs=0.0051)


def test_stopping_does_not_wait_for_a_long_interval(world):
    plan = timed(3600, None)
    times = world.ticks(plan, work=lambda _: plan.end_soon() or 0)
    assert times == pytest.approx([0, SHORTEST_STEP_S], abs=0.011)


@pytest.fixture
def clocks():
    clocks = SimpleNamespace(wall=5000.0, monotonic=10.0)
    clocks.ours = Clock(lambda: clocks.wall, lambda: clocks.monotonic)
    return clocks


def pass_a_second(clocks, step=0.0):
    clocks.monotonic += 1
    clocks.wall += 1 + step
    return clocks.ours.follow_wall(), clocks.ours.now()


def test_sleep_or_a_step_forward_leaves_a_gap(clocks):
    assert pass_a_second(clocks, 3600) == (3600, 8601)
    assert pass_a_second(clocks) == (0, 8602)


def test_time_stays_ordered_when_the_clock_is_set_back_and_then_put_right(clocks):
    assert pass_a_second(clocks, -600) == (-600, 5001)
    assert pass_a_second(clocks) == (0, 5002)
    assert pass_a_second(clocks, 600) == (600, 5003)


def test_small_steps_are_followed_once_they_add_up(clocks):
    steps = [pass_a_second(clocks, 0.75) for _ in range(3)]
    assert steps == [(0, 5001), (0, 5002), (2.25, 5005.25)]
