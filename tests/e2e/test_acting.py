"""Stopping and tagging: the plan, the reread before acting, and the limit."""

import pytest

from harness.policies import STOP, STOP_NOW, rule

STATUS = "gpusweep:status"


def mixed_estate(world):
    """Five idle instances, of which the first three can be stopped."""
    boxes = [*world.instances(3), world.instance(spot="one-time"), world.instance()]
    boxes[4].protect_from_stop()
    return boxes


def after_judging(world, callback):
    """Runs once a sweep has read everything: the per-instance look-ups come last."""
    return world.aws.on("DescribeInstanceAttribute", nth=1).after(callback)


def test_a_dry_run_changes_nothing_and_needs_only_a_read_only_role(world, either_store):
    world.policy(STOP, rule("tag", name="label"), rule("notify", name="tell"))
    box = world.instance()
    world.aws.read_only()

    report = world.sweep()

    assert (report.mode, [finding.outcome for finding in report.findings]) == ("dry-run", ["planned"] * 3)
    # It tries to cache its prices, and does without if it may not.
    written = [call.params.get("Key", call.action) for call in world.aws.mutations()] + world.store.keys()
    assert [key for key in written if not key.endswith("prices/us-east-1.json")] == []
    assert (world.slack.attempts, box.tags) == (0, {})


def test_apply_does_exactly_what_the_dry_run_planned(world):
    world.policy(STOP_NOW, limits={"max_actions": 2})
    mixed_estate(world)
    world.instance(gpu=50)
    world.instance(source=None)
    world.instance("g5.xlarge")

    plan, applied = world.sweep(), world.apply()

    def decisions(report, acting):
        return {each.id: (each.verdict, each.outcome == acting, each.holds) for each in report.findings}

    assert decisions(plan, "planned") == decisions(applied, "done")
    stops = [call.params["InstanceId.1"] for call in world.aws.calls("StopInstances")]
    assert sorted(stops) == sorted(plan.ids(outcome="planned")) and len(stops) == 2


def test_one_instance_that_vanishes_or_cannot_stop_does_not_spoil_the_others(world):
    world.policy(STOP_NOW)
    first, second, vanishing, spot, protected = mixed_estate(world)
    plan = world.sweep()
    world.aws.on("DescribeInstanceAttribute", mentioning=vanishing.id, nth=1).after(vanishing.vanish)

    report = world.apply()

    assert report.ids(outcome="done") == {first.id, second.id}
    assert report[vanishing].outcome == "cancelled"
    for each in (plan, report):
        assert (each[spot].holds, each[protected].holds) == (["spot"], ["stop-protection"])
    assert all("InstanceId.2" not in call.params for call in world.aws.calls("StopInstances"))


CHANGES_OF_HEART = {
    "keep-tag": lambda box, peer: box.tag("gpusweep:keep", "true"),
    "gpu-work": lambda box, peer: box.gpu.set(95, ago="1m"),
    "host-work": lambda box, peer: box.cpu.set(95, ago="10m"),
    "peer-work": lambda box, peer: peer.cpu.set(95, ago="10m"),
    "stop-protection": lambda box, peer: box.protect_from_stop(),
    "restart": lambda box, peer: (box.stop(), box.start()),
}


@pytest.mark.parametrize("change", CHANGES_OF_HEART.values(), ids=CHANGES_OF_HEART)
def test_the_reread_cancels_a_stop_that_is_no_longer_right(world, change):
    world.policy(STOP_NOW)
    box, peer = world.instance(placement_group="train"), world.instance("m5.large", placement_group="train")
    after_judging(world, lambda: change(box, peer))

    assert world.apply()[box].outcome == "cancelled"
    assert world.aws.calls("StopInstances") == []


def test_a_pause_in_mid_sweep_prevents_the_stop(world):
    world.policy(STOP_NOW)
    box = world.instance()
    after_judging(world, lambda: world.run("pause"))

    assert world.apply()[box].outcome in ("cancelled", "held")
    assert world.aws.calls("StopInstances") == []


@pytest.mark.parametrize("action", ["DescribeInstances", "GetMetricData"])
def test_a_reread_that_fails_prevents_the_stop(world, action):
    world.policy(STOP_NOW)
    box = world.instance()
    after_judging(world, lambda: world.aws.on(action).deny())

    report = world.apply(code=3)

    assert report[box].outcome in ("cancelled", "failed")
    assert world.aws.calls("StopInstances") == []


def test_the_limit_takes_the_costliest_first(world):
    world.policy(STOP_NOW, limits={"max_actions": 2})
    middle, cheapest, dearest = (world.instance(f"g5g.{size}") for size in ("4xlarge", "xlarge", "8xlarge"))

    report = world.apply()

    assert report.ids(outcome="done") == {dearest.id, middle.id}
    assert (report[cheapest].holds, cheapest.state) == (["limit"], "running")


def test_the_limit_spans_sweeps_for_24_hours(world):
    world.policy(STOP_NOW, limits={"max_actions": 1})
    world.instance("g5g.2xlarge")
    waiting = world.instance()
    world.apply()

    assert world.apply(after="23h")[waiting].holds == ["limit"]
    assert world.sweep()[waiting].holds == ["limit"]
    assert world.apply(after="1h5m")[waiting].outcome == "done"


def test_each_region_has_its_own_limit(world):
    world.policy(STOP_NOW, regions=["us-east-1", "us-west-2"], limits={"max_actions": 1})
    world.instances(2)
    world.instances(2, region="us-west-2")

    world.apply()

    assert sorted(call.region for call in world.aws.calls("StopInstances")) == ["us-east-1", "us-west-2"]


def test_tag_writes_the_status_once_and_removes_it_on_recovery(world):
    world.policy(rule("tag", set_tags={"cost-review": "idle"}))
    box = world.instance(tags={"team": "vision"})

    assert world.apply()[box].outcome == "done"
    assert box.tags.keys() == {"team", "cost-review", STATUS} and box.tags["cost-review"] == "idle"
    writes = len(world.aws.mutations("ec2"))
    world.apply(after="15m")
    assert len(world.aws.mutations("ec2")) == writes

    box.gpu.set(70, ago="1m")
    world.apply()
    assert STATUS not in box.tags and (box.tags["team"], box.state) == ("vision", "running")


def test_only_protection_and_snooze_hold_a_tag(world):
    world.policy(rule("tag"))
    guarded = world.instance("g5.xlarge", spot="one-time", tags={"eks:cluster-name": "ml"})
    protected = world.instance(tags={"env": "prod"})
    snoozed = world.instance(tags={"gpusweep:snooze-until": "2999-01-01"})

    world.apply()

    assert [STATUS in box.tags for box in (guarded, protected, snoozed)] == [True, False, False]


def test_a_status_tag_is_never_read_as_an_order(world):
    world.policy(STOP, notify={"warn_by": "tag"})
    warned = world.instance()
    world.apply()
    world.clock.advance("3h")
    clone = world.instance(tags=warned.tags)

    report = world.apply()

    assert (report[warned].outcome, report[clone].outcome, clone.state) == ("done", "warned", "running")


def test_apply_saves_the_report_that_it_prints(world, either_store):
    world.policy(STOP_NOW)
    world.instance()

    report = world.apply()

    [key] = world.store.keys("reports/")
    assert key.endswith(f"/{report.run_id}.json")
    assert world.store.json(key)["findings"] == report.document["findings"]
