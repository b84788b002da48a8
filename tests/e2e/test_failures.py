"""A call that fails spoils only what depends on it, and is named."""

import pytest

from harness.policies import STOP_NOW, rule

THREE_REGIONS = ["us-east-1", "eu-west-1", "us-west-2"]


def test_a_region_that_refuses_or_hangs_spoils_only_itself(world):
    world.policy(STOP_NOW, regions=THREE_REGIONS)
    world.give_up_quickly()
    fine, *_ = (world.instance(region=region) for region in THREE_REGIONS)
    world.aws.on(region="eu-west-1").refuse(
        "AuthFailure", "AWS was not able to validate the credentials", 401
    )
    world.aws.on(region="us-west-2").hang()

    report = world.apply(code=3)

    assert (report.complete, report.ids(), fine.state) == (False, {fine.id}, "stopped")
    assert {error["region"] for error in report.errors} == {"eu-west-1", "us-west-2"}
    assert "AuthFailure" in str(report.errors)


def test_the_table_never_passes_a_failed_region_off_as_clear(world):
    world.policy(rule(), regions=THREE_REGIONS)
    world.aws.on("DescribeInstances", region="eu-west-1").deny()

    table = world.run("sweep", code=3).out

    assert "eu-west-1" in table and "UnauthorizedOperation" in table
    assert "all clear" not in table.lower()


def test_a_listing_that_ends_part_way_is_no_empty_region(world):
    world.instance()
    world.aws.on("DescribeInstances").tear(before="<item>")

    report = world.sweep(code=3)

    assert not report.complete and "ends part-way" in str(report.errors)


def test_throttled_tags_still_land(world):
    world.policy(rule("tag"))
    box = world.instance()
    throttle = world.aws.on("CreateTags", times=3).throttle()

    assert world.apply()[box].outcome == "done"
    assert throttle.hits == 3 and "gpusweep:status" in box.tags


def test_reads_ride_out_passing_faults(world):
    box = world.instance()
    world.aws.on("DescribeInstances", nth=1).fail()
    world.aws.on("ListMetrics", nth=1).throttle()
    world.aws.on("GetMetricData", nth=1).drop_reply()

    report = world.sweep()

    assert report.complete and report[box].verdict == "flagged"


def test_a_metric_batch_that_is_always_throttled_alone_is_unknown(world):
    boxes = world.instances(70, "p4d.24xlarge", gpu=60)
    world.aws.on("GetMetricData", mentioning=boxes[0].id).throttle()

    report = world.sweep(code=3)

    refused = str([call.params for call in world.aws.calls("GetMetricData", mentioning=boxes[0].id)])
    untouched = {box.id for box in boxes if box.id not in refused}
    assert report[boxes[0]].verdict == "unknown" and not report[boxes[0]].unmonitored
    assert untouched and untouched <= report.ids(verdict="clear")


def test_losing_the_means_behind_the_energy_figures_is_a_note_and_changes_no_verdict(world):
    idle, busy = world.instance(), world.instance(gpu=60)
    means = world.aws.on(
        "GetMetricData",
        where=lambda call: call.params["MetricDataQueries"][0]["MetricStat"]["Period"] == 3600,
    ).deny()

    report = world.sweep()

    assert (means.hits, report[idle].verdict, report[busy].verdict) == (1, "flagged", "clear")
    assert report.complete and "from peaks, not means: GetMetricData failed" in str(report.notes)


@pytest.mark.parametrize("status", ["InternalError", "Forbidden", "PartialData"])
def test_a_failure_inside_a_200_is_not_idleness(world, status):
    world.policy(STOP_NOW)
    spoilt, spoilt_power, sound = world.instances(3)
    spoilt.gpu.status = spoilt_power.gpus[0]["power"].status = status

    report = world.apply(code=3)

    assert report.ids(verdict="unknown") == {spoilt.id, spoilt_power.id}
    assert [box.state for box in (spoilt, spoilt_power, sound)] == ["running", "running", "stopped"]


@pytest.mark.parametrize("action", ["DescribeInstanceTypes", "ListMetrics", "GetMetricData"])
def test_a_denied_read_is_named_and_nothing_is_stopped(world, action):
    world.policy(STOP_NOW)
    box = world.instance()
    world.aws.on(action).deny()

    report = world.apply(code=3)

    assert action in str(report.errors)
    assert (report.ids(verdict="flagged"), box.state) == (set(), "running")


def test_a_listing_cut_short_stops_nothing_whose_peers_it_may_have_missed(world):
    world.policy(STOP_NOW)
    world.aws.ec2.pages.size = 1
    box = world.instance(placement_group="train")
    world.instance(placement_group="train", gpu=90)
    world.aws.on("DescribeInstances", mentioning="NextToken").deny()

    assert not world.apply(code=3).complete
    assert box.state == "running"


def test_missing_credentials_get_one_sentence(world):
    del world.env["AWS_ACCESS_KEY_ID"], world.env["AWS_SECRET_ACCESS_KEY"]

    result = world.run("sweep", code=1)

    assert result.out == "" and "credentials" in result.err
    assert len(result.err.strip().splitlines()) == 1


def test_expired_credentials_get_one_sentence(world):
    world.policy(rule(), regions=THREE_REGIONS)
    world.aws.on().refuse("ExpiredToken", "The security token included in the request is expired", 403)

    result = world.run("sweep", code=1)

    assert result.out == "" and "expired" in result.err.lower()
    assert len(result.err.strip().splitlines()) == 1
