"""The timer against a simulated card and clock, since no test may depend on a real one's speed."""

import math
from types import SimpleNamespace

import pytest
from support import HOPPER, variant

from lab.gpu.work import Timestamp
from lab.kernels.launcher import Inputs, Launcher
from lab.kernels.planner import make_plan
from lab.run import drift
from lab.run import timer as timing
from lab.run.contenders import OwnKernel
from lab.spec.problem import Problem

PLAN = make_plan(Problem("q4_K", 64, 1, 256), variant("after", "matvec"), HOPPER)


class SleepyCard:
    """After 5 s idle it runs five times slower, steadily, for the first 0.4 s of load."""

    facts, clock = HOPPER, SimpleNamespace(fault=None)

    def __init__(self):
        self.awake_at = self.idle_since = -math.inf
        self.now = self.slow_until = self.longest_us = 0.0
        self.dispatch_us, self.awake_probe_us = 150.0, math.inf
        self.dozes_at = math.inf  # when it slows down without having been idle

    def run(self, steps):
        if self.now - self.idle_since > 5:
            self.slow_until = self.now + 0.4
        started, stamps = self.now, []
        for step in steps:
            if isinstance(step, Timestamp):
                stamps.append(self.now * 1e6)
            else:
                if self.now > self.dozes_at:
                    self.slow_until, self.dozes_at = self.now + 0.4, math.inf
                self.now += self.dispatch_us * (5 if self.now < self.slow_until else 1) / 1e6
        self.idle_since, self.longest_us = self.now, max(self.longest_us, (self.now - started) * 1e6)
        return [stamps[i + 1] - stamps[i] for i in range(len(stamps) - 1)]


@pytest.fixture
def card(monkeypatch):
    card = SleepyCard()
    monkeypatch.setattr(timing, "time", SimpleNamespace(monotonic=lambda: card.now))
    return card


@pytest.fixture
def timer(card):
    return timing.Timer(card, lambda: None)


@pytest.fixture
def kernel(card):
    return OwnKernel(Launcher(Inputs(card, [0], 0, 0, None), {"d": SimpleNamespace(address=0)}), PLAN)


def test_an_idle_card_is_woken_before_any_sample(card, timer, kernel):
    for _ in range(2):
        assert timer.time([kernel])[0].samples_us == pytest.approx([150] * 8)
        card.now += 15


def test_a_busy_card_is_not_woken_again(card, timer, kernel):
    timer.time([kernel])
    started = card.now
    timer.time([kernel])
    assert card.now - started < 0.1


@pytest.mark.parametrize("after_s", [0, 0.005], ids=["between points", "during one"])
def test_a_card_that_slows_down_under_light_load_is_woken_again(card, timer, kernel, after_s):
    timer.time([kernel])
    card.dozes_at = card.now + after_s
    assert timer.time([kernel])[0].samples_us == pytest.approx([150] * 8)


def test_a_card_that_a_light_kernel_leaves_at_half_its_clock_is_woken_fully(card, timer, kernel):
    run, card.dispatch_us = card.run, 300.0

    def run_and_notice_load(steps):
        if any(step.groups[0] > 4 * timing._PROBE_GROUPS for step in steps if not isinstance(step, Timestamp)):
            card.dispatch_us = 150.0
        return run(steps)

    card.run = run_and_notice_load
    assert timer.time([kernel])[0].samples_us == pytest.approx([150] * 8)


def test_a_point_during_which_the_card_speeds_up_is_measured_again(card, timer, kernel):
    card.slow_until, card.idle_since = 4.0, 0.0  # longer than any waking
    assert timer.time([kernel])[0].samples_us == pytest.approx([750] * 8)
    card.slow_until = card.now + 0.02
    assert timer.time([kernel])[0].samples_us == pytest.approx([150] * 8)


def test_submissions_stay_short(card, timer, kernel):
    timer.time([kernel])
    assert card.longest_us < 100_000


@pytest.mark.parametrize(("later_us", "drifted"), [(151, False), (165, True)])
def test_a_card_that_heats_up_is_flagged(card, timer, kernel, later_us, drifted):
    watch = drift.DriftWatch(None, PLAN.problem, timer.time([kernel])[0].samples_us)
    card.dispatch_us = later_us
    watch.look(timer, kernel)
    assert (watch.drift, watch.drifted) == (pytest.approx(later_us / 150 - 1, abs=1e-3), drifted)


def test_variants_of_similar_speed_repeat_equally_often():
    assert timing.Timer(SleepyCard(), None)._repeats_of([100, 160, 1000, 1]) == [13, 13, 2, 256]


def test_a_slow_contender_does_not_shorten_the_others_samples_by_the_hosts_clock():
    assert timing.Timer(SleepyCard(), None, "host")._repeats_of([200, 220, 700]) == [37, 37, 12]


@pytest.mark.parametrize("slow_samples", [1, 4, 6])
def test_a_slow_start_does_not_leave_equal_contenders_with_unequal_repeats(card, timer, slow_samples):
    class Contender:
        submissions = 1

        def __init__(self, slow_samples):
            self.slow_samples = slow_samples

        def sample_us(self, repeats):
            self.slow_samples -= 1
            card.now += 0.002
            return (5000 if self.slow_samples >= 0 else 50) + 100 / repeats

        def pass_us(self):
            return {}

    cold, warm = timer.time([Contender(slow_samples), Contender(0)])
    assert (cold.repeats, cold.samples_us[-1]) == (warm.repeats, warm.samples_us[-1])
