"""Calls are batched, concurrent and staged, so that a large estate is cheap to sweep."""

import threading
from collections import Counter

from harness.policies import STOP_NOW, rule


def test_busy_gpus_cost_no_host_metrics_and_no_call_of_their_own(world):
    world.policy(STOP_NOW)
    busy, idle = world.instances(520, gpu=60), world.instances(2)

    report = world.sweep()

    assert (len(report.ids(verdict="clear")), len(report.ids(outcome="planned"))) == (len(busy), len(idle))
    host_queries = [
        query["MetricStat"]["Metric"]
        for call in world.aws.calls("GetMetricData")
        for query in call.params["MetricDataQueries"]
        if query["MetricStat"]["Metric"]["Namespace"] == "AWS/EC2"
    ]
    assert {metric["Dimensions"][0]["Value"] for metric in host_queries} == {box.id for box in idle}
    counts = Counter(call.action for call in world.aws.log)
    assert (counts["DescribeInstanceAttribute"], counts["DescribeInstanceTypes"]) == (len(idle), 1)
    assert len(world.aws.log) < 50, counts


def test_regions_are_read_at_the_same_time(world):
    world.policy(rule(), regions="all")
    # No region gets its answer until all have asked.
    together = threading.Barrier(len(world.aws.ec2.regions), timeout=15)
    hook = world.aws.on("DescribeInstances", times=together.parties).before(together.wait)

    assert world.sweep().complete
    assert hook.hits == together.parties and not together.broken


def test_metric_batches_are_read_at_the_same_time(world):
    world.instances(70, "p4d.24xlarge", gpu=60)
    together = threading.Barrier(2, timeout=15)
    hook = world.aws.on("GetMetricData", times=2).before(together.wait)

    assert world.sweep().complete
    assert hook.hits == 2 and not together.broken


def test_no_name_is_listed_twice_and_a_small_namespace_takes_one_call(world):
    box = world.instance()

    assert world.sweep()[box].verdict == "flagged"

    asked = [
        (call.params.get("Namespace"), call.params.get("MetricName"))
        for call in world.aws.calls("ListMetrics")
    ]
    assert len(asked) == len(set(asked))
    assert {each for each in asked if each[0]} == {("GpuSweep", None), ("ContainerInsights", None)}


def test_stop_protection_is_asked_of_many_at_the_same_time(world):
    world.policy(STOP_NOW)
    boxes = world.instances(20)
    together = threading.Barrier(len(boxes), timeout=15)
    hook = world.aws.on("DescribeInstanceAttribute", times=len(boxes)).before(together.wait)

    assert world.sweep().complete
    assert hook.hits == len(boxes) and not together.broken


def test_a_region_without_accelerators_costs_no_cloudwatch_call(world):
    world.instance("m5.large")

    world.sweep()

    assert world.aws.calls("DescribeInstances")
    assert [call for call in world.aws.log if call.service == "monitoring"] == []


def test_the_store_is_looked_up_once_while_signing_in(world):
    del world.env["GPUSWEEP_STATE"]
    together = threading.Barrier(2, timeout=15)
    hooks = [world.aws.on(action).before(together.wait) for action in ("GetCallerIdentity", "GetParameter")]

    assert world.sweep().complete
    assert [hook.hits for hook in hooks] == [1, 1] and not together.broken
