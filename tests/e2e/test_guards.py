"""What holds an idle instance back from a stop."""

from datetime import UTC, datetime, timedelta, timezone

import pytest

from harness.clock import rfc3339
from harness.policies import STOP_NOW, rule
from harness.publishers import GPUSWEEP_AGENT

MEGABYTE = 1_000_000
TOKYO = timezone(timedelta(hours=9))

MANAGED_BY = {
    "aws:autoscaling:groupName": "workers",
    "eks:nodegroup-name": "gpu",
    "kubernetes.io/cluster/ml": "owned",
    "karpenter.sh/nodepool": "gpu",
    "AmazonECSManaged": "",
    "aws:elasticmapreduce:job-flow-id": "j-1",
    "AWSBatchServiceTag": "batch",
    "parallelcluster:cluster-name": "hpc",
    "aws:ec2:fleet-id": "fleet-1",
    "aws:ec2spot:fleet-request-id": "sfr-1",
}


@pytest.fixture(autouse=True)
def stop_at_once(world):
    world.policy(STOP_NOW)


def assert_holds(world, code, *, held, stopped):
    """One sweep with --apply holds exactly these for `code` alone, and stops exactly those."""
    report = world.apply()
    assert [report[box].decision for box in held] == [("flagged", "held", [code])] * len(held)
    assert [report[box].outcome for box in stopped] == ["done"] * len(stopped)
    assert {call.params["InstanceId.1"] for call in world.aws.calls("StopInstances")} == {
        box.id for box in stopped
    }
    return report


def tagged(world, *pairs):
    return [world.instance(tags={key: value}) for key, value in pairs]


def test_the_keep_tag_and_its_near_misses_protect(world):
    keys = ["gpusweep:keep", "GpuSweep:Keep", " gpusweep:keep ", "gpusweep-keep", "gpusweep_keep"]
    kept = tagged(
        world, *((key, "true") for key in keys), ("gpusweep:keep", ""), ("gpusweep:keep", "until May")
    )
    released = tagged(world, *(("gpusweep:keep", value) for value in ("false", "No", "0")))

    assert_holds(world, "protected", held=kept, stopped=released)


def test_production_is_protected_by_default(world):
    production = tagged(world, ("env", "prod"), ("Environment", "Production"))

    assert_holds(world, "protected", held=production, stopped=tagged(world, ("env", "preprod")))


def test_any_one_of_the_policys_protected_tags_is_enough(world):
    world.policy(STOP_NOW, protect={"tags": {"tier": ["gold", "silver"], "team": "serving"}})
    protected = tagged(world, ("Tier", "SILVER"), ("team", "serving"), ("gpusweep:keep", "yes"))

    assert_holds(world, "protected", held=protected, stopped=tagged(world, ("tier", "bronze")))


def test_a_snooze_is_an_instant_in_its_own_zone_or_the_end_of_a_day(world):
    soon, past = world.clock.ahead("1h"), world.clock.ago("1h")
    today = datetime.fromtimestamp(soon, UTC).date()

    def snoozed_until(instant, day):
        values = (rfc3339(instant), datetime.fromtimestamp(int(instant), TOKYO).isoformat(), day.isoformat())
        return tagged(world, *(("gpusweep:snooze-until", value) for value in values))

    assert_holds(
        world, "snoozed", held=snoozed_until(soon, today), stopped=snoozed_until(past, today - timedelta(1))
    )


def test_an_unreadable_snooze_holds_is_reported_and_affects_nothing_else(world):
    vague = world.instance(tags={"gpusweep:snooze-until": "next friday"})

    report = assert_holds(world, "snoozed", held=[vague], stopped=[world.instance()])

    assert "next friday" in str(report[vague].guards)


def test_a_busy_host_is_held_naming_the_signal(world):
    computing, downloading, uploading = world.instances(3)
    computing.cpu.set(70)
    downloading.network_in.set(40_000 * MEGABYTE / 60, ago="3h", lasting="1h")
    uploading.network_out.set(20 * MEGABYTE, ago="3h", lasting="1h")

    report = assert_holds(world, "busy-host", held=[computing, downloading, uploading], stopped=[])

    assert "cpu" in str(report[computing].guards).lower()
    assert "network" in str(report[downloading].guards).lower()


def test_one_thread_shows_on_a_host_with_192_vcpus(world):
    world.policy(STOP_NOW | {"local_disk": "discard"})
    large, small = world.instance("g5.48xlarge"), world.instance()
    for box in (large, small):
        box.cpu.set(100 / 192)

    assert_holds(world, "busy-host", held=[large], stopped=[small])


def test_a_brief_spike_holds_only_while_it_is_the_latest_reading(world):
    just_now, nightly_cron, for_a_while, trickle = world.instances(4)
    just_now.cpu.set(90, ago="7m")
    nightly_cron.cpu.set(90, ago="3h", lasting="4m")
    for_a_while.cpu.set(90, ago="3h", lasting="25m")
    trickle.network_in.set(2 * MEGABYTE)

    assert_holds(world, "busy-host", held=[just_now, for_a_while], stopped=[nightly_cron, trickle])


def test_a_host_whose_cpu_or_network_cannot_be_read_is_held(world):
    no_cpu, no_network = world.instances(2)
    no_cpu.cpu.set(None)
    no_network.network_in.set(None)

    assert_holds(world, "unreadable", held=[no_cpu, no_network], stopped=[world.instance()])


def test_typing_holds_for_an_hour_but_a_silent_terminal_does_not(world):
    typing, typed_earlier, silent = world.instances(3, source=GPUSWEEP_AGENT)
    silent.metric("GpuSweep", "TerminalInput").set(0)
    typing.metric("GpuSweep", "TerminalInput").set(0).set(1, ago="2m", lasting="1m")
    typed_earlier.metric("GpuSweep", "TerminalInput").set(0).set(1, ago="90m", lasting="1m")

    assert_holds(world, "terminal-input", held=[typing], stopped=[typed_earlier, silent])


@pytest.mark.parametrize("tag", [None, "ray-cluster-name", "skypilot-cluster-name"])
def test_a_peer_that_is_not_shown_idle_holds_its_cluster(world, tag):
    def member(cluster, type="g5g.xlarge", **settings):
        bond = {"tags": {tag: cluster}} if tag else {"placement_group": cluster}
        return world.instance(type, **bond, **settings)

    member("gpu-at-work", gpu=80)
    member("gpu-unmonitored", source=None)
    member("head-node-at-work", "m5.large").cpu.set(80)
    member("all-quiet", "m5.large")
    member("all-quiet", gpu=80).stop()
    held = [member(name) for name in ("gpu-at-work", "gpu-unmonitored", "head-node-at-work")]

    assert_holds(world, "busy-peer", held=held, stopped=[member("all-quiet"), member("all-quiet")])


def test_a_peer_counts_even_if_no_rule_selects_it(world):
    world.policy(STOP_NOW | {"select": {"types": ["g5g.*"]}})
    world.instance("g5.xlarge", gpu=80, placement_group="train")

    assert_holds(world, "busy-peer", held=[world.instance(placement_group="train")], stopped=[])


def test_a_spread_placement_group_is_not_a_cluster(world):
    world.aws.ec2.placement_strategies["apart"] = "spread"
    world.instance(gpu=80, placement_group="apart")

    assert_holds(world, "busy-peer", held=[], stopped=[world.instance(placement_group="apart")])


def test_what_another_system_manages_is_held(world):
    managed = [*tagged(world, *MANAGED_BY.items()), world.instance(managed_by_operator=True)]

    report = assert_holds(world, "managed", held=managed, stopped=[])

    assert all(report[box].guards[0]["lever"] for box in managed)


def test_only_persistent_spot_can_stop(world):
    assert_holds(
        world, "spot", held=[world.instance(spot="one-time")], stopped=[world.instance(spot="persistent")]
    )


def test_stop_protection_holds(world):
    box = world.instance()
    box.protect_from_stop()

    assert_holds(world, "stop-protection", held=[box], stopped=[])


def test_an_instance_store_root_holds(world):
    assert_holds(
        world, "instance-store-root", held=[world.instance(root_device="instance-store")], stopped=[]
    )


def test_reserved_capacity_is_held_and_saves_nothing(world):
    reserved = [world.instance(reservation="cr-0abc"), world.instance(lifecycle="capacity-block")]

    report = assert_holds(world, "reserved-capacity", held=reserved, stopped=[])

    assert [report[box].monthly_saving_usd for box in reserved] == [0, 0]
    assert all(report[box].monthly_cost_usd > 0 for box in reserved)


def test_a_local_disk_holds_unless_shown_empty_or_given_up_by_its_owner(world):
    unknown, in_use, empty, once_empty = world.instances(4, "g5.xlarge", source=GPUSWEEP_AGENT)
    in_use.metric("GpuSweep", "LocalDiskUsedBytes").set(0).set(5e9, ago="3m")
    empty.metric("GpuSweep", "LocalDiskUsedBytes").set(0)
    once_empty.metric("GpuSweep", "LocalDiskUsedBytes").set(0).set(None, ago="2h")
    given_up = world.instance("g5.xlarge", tags={"gpusweep:local-disk": "discard"})

    report = assert_holds(world, "local-disk", held=[unknown, in_use, once_empty], stopped=[empty, given_up])

    assert report.totals["held_monthly_usd"] == pytest.approx(3 * 734.38)


def test_a_rule_may_discard_local_disks(world):
    world.policy(STOP_NOW | {"local_disk": "discard"})

    assert_holds(world, "local-disk", held=[], stopped=[world.instance("g5.xlarge")])


def test_every_reason_to_hold_is_listed(world):
    box = world.instance("g5.xlarge", tags={"env": "prod", "eks:cluster-name": "ml"})
    box.cpu.set(80)

    assert sorted(world.sweep()[box].holds) == ["busy-host", "local-disk", "managed", "protected"]


def test_a_report_rule_shows_what_would_hold_a_stop(world):
    world.policy(rule())
    box = world.instance("g5.xlarge")

    assert world.sweep()[box].decision == ("flagged", "none", ["local-disk"])


@pytest.mark.parametrize(
    ("look_up", "settings"),
    [
        ("DescribeInstanceAttribute", {}),
        ("DescribeSpotInstanceRequests", {"spot": "persistent"}),
    ],
)
def test_a_failed_look_up_holds_and_is_reported(world, look_up, settings):
    box = world.instance(**settings)
    world.aws.on(look_up).deny()

    report = world.apply(code=3)

    assert report[box].decision == ("flagged", "held", ["unreadable"])
    assert look_up in str(report.errors) and box.state == "running"


def test_a_placement_group_that_cannot_be_read_is_not_taken_for_harmless(world):
    world.instance(gpu=80, placement_group="train")
    box = world.instance(placement_group="train")
    world.aws.on("DescribePlacementGroups").deny()

    assert world.apply(code=3)[box].outcome == "held"
    assert box.state == "running"
