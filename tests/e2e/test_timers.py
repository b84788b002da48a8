"""`overdue`: the owner's own shutdown timer."""

import pytest

from harness.clock import epoch, rfc3339
from harness.policies import STOP_NOW, rule

STOP_AT = "gpusweep:stop-at"
TIMERS = rule("stop", name="timers", when="overdue", grace="0s")


@pytest.fixture(autouse=True)
def honour_timers(world):
    world.policy(TIMERS)


def timed_out(world, type="g5g.xlarge", tags=None, **settings):
    return world.instance(type, tags={STOP_AT: rfc3339(world.clock.ago("1h"))} | (tags or {}), **settings)


def test_a_timer_stops_even_a_busy_box_with_a_local_disk_when_it_runs_out(world):
    box = world.instance("g5.xlarge", gpu=100)
    box.cpu.set(100)

    world.run("timer", box.id, "8h")

    assert epoch(box.tags[STOP_AT]) == pytest.approx(world.clock.ahead("8h"), abs=120)
    assert world.apply(after="7h55m")[box].verdict == "clear"
    assert world.apply(after="10m")[box].outcome == "done"


def test_timer_says_when_the_stop_will_erase_a_local_disk(world):
    with_disk, without = world.instance("g5.xlarge"), world.instance()

    assert "disk" in world.run("timer", with_disk.id, "8h").text
    assert "disk" not in world.run("timer", without.id, "8h").text


def test_a_timer_needs_no_metrics(world):
    box = timed_out(world, source=None)

    assert world.apply()[box].outcome == "done"


def test_a_timers_stop_says_what_gpu_memory_is_lost(world):
    box = timed_out(world)
    box.gpus[0]["memory"].set(12288)

    assert "12 GiB of GPU memory in use" in world.sweep()[box].loses


def test_a_timer_from_before_the_latest_start_is_spent(world):
    box = timed_out(world, age="30m")

    assert world.apply()[box].verdict == "clear"


def test_an_unreadable_timer_stops_nothing(world):
    box = world.instance(tags={STOP_AT: "tonight"})

    assert world.apply()[box].decision == ("unknown", "none", [])


def test_a_timer_yields_to_protection_and_to_managers(world):
    kept = timed_out(world, tags={"gpusweep:keep": "true"})
    managed = timed_out(world, tags={"aws:autoscaling:groupName": "workers"})

    report = world.apply()

    assert (report[kept].holds, report[managed].holds) == (["protected"], ["managed"])


@pytest.mark.parametrize("dry_run", [False, True])
def test_setting_a_timer_that_only_a_dry_run_rule_would_see_gives_a_warning(world, dry_run):
    world.policy(TIMERS | {"dry_run": dry_run})

    assert ("no `overdue` rule" in world.run("timer", world.instance().id, "8h").err) == dry_run


def test_a_box_both_idle_and_overdue_is_stopped_and_counted_once(world):
    world.policy(TIMERS, STOP_NOW)
    box = timed_out(world)

    report = world.apply()

    assert sorted(finding.outcome for finding in report.findings) == ["done", "none"]
    assert box.stop_calls == 1
    assert report.totals["reclaimable_monthly_usd"] == report[box, "timers"].monthly_cost_usd
