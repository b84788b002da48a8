"""The benchmark's own checks, on a small estate. Nothing here is timed."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

import cbor2
import pytest
from benches import cluster, custodian, history, large, prometheus, pruning
from function import invoke_cold
from invented_cluster.layout import Cluster
from long_history import nightly_stops, refusals
from loopback_aws import limits
from loopback_aws.cloudwatch import CloudWatch
from loopback_aws.estate import ACCOUNT, HOME_REGION, HOUR, Estate, fleet_of_instances, instance_id
from loopback_aws.wire import Call, Request
from measure import Invalid, check_findings
from rules import IDLE_ORPHANED_AND_STALE, OTHER_SPEND, policy

BINARIES = Path(os.environ.get("GPUSWEEP_BIN_DIR", Path(__file__).parents[2] / "target/debug")).resolve()


def call(service: str, operation: str, params: dict[str, Any], region: str = HOME_REGION) -> Call:
    return Call(Request("POST", "/", {}, b""), ACCOUNT, region, service, "cbor", operation, params)


def test_a_sweep_stops_the_idle_and_none_of_the_four_decoys():
    estate = Estate(fleet_of_instances(160))

    measured = custodian.gpusweep(BINARIES, estate)

    assert len(estate.instances_to_stop()) == 12
    assert measured.billed_metrics >= sum(estate.fleet)


def test_a_large_fleet_lists_each_page_once_and_all_names_side_by_side():
    measured = custodian.gpusweep(BINARIES, Estate(fleet_of_instances(220)))

    listings = [call for call in measured.calls if call.operation == "ListMetrics"]
    pages = Counter(call.detail for call in listings)
    assert max(pages.values()) == pages["nvidia_smi_power_draw"] == 2
    # In the order of their answers.
    order = [call.detail if call in listings else call.operation for call in measured.calls]
    assert order.index("nvidia_smi_memory_used") < order.index("GetMetricData")


def test_the_function_finds_each_kind_and_a_wrong_verdict_is_refused():
    estate = Estate(fleet_of_instances(10), endpoints=2, volumes=10, training_runs=1, objects_a_step=60)

    _, report = invoke_cold(
        BINARIES, estate, policy(*IDLE_ORPHANED_AND_STALE, OTHER_SPEND), rate_limits=False
    )

    check_findings(report, estate)
    next(finding for finding in report["findings"] if finding["verdict"] == "clear")["verdict"] = "flagged"
    with pytest.raises(Invalid, match="flagged 24 and not 23"):
        check_findings(report, estate)


@pytest.mark.parametrize("make", [nightly_stops, refusals])
def test_a_long_history_in_s3_is_answered_from_its_index(make):
    estate = Estate(fleet_of_instances(4))

    runs = history.measure(BINARIES, estate, make(estate, 2400), in_s3=True, repeats=1)

    calls = {what: len(each.calls) for what, each in runs.items()}
    assert calls.pop(history.FIRST_SWEEP) > 1600
    assert calls.pop("explain") < 200 and max(calls.values()) < 40, calls


@pytest.mark.parametrize("all_idle", [False, True])
def test_a_fleet_is_judged_from_prometheus_and_its_queries_are_counted(all_idle):
    _, queries = prometheus.measure(BINARIES, 20, all_idle=all_idle)

    assert 10 < queries <= 50


def test_a_cluster_is_judged_with_fewer_calls_than_it_has_workloads():
    runs = cluster.measure(BINARIES, 60, list(cluster.CASES))

    for swept in runs.values():
        assert swept.pods == 600 and swept.calls["list pods"] > 0
        assert swept.calls.total() < 30 and 0 < swept.queries < 30


def test_the_function_judges_groups_notebooks_and_a_cluster_in_one_run():
    estate = Estate(fleet_of_instances(10), notebooks=2).with_groups(12)

    measured = large.measure(BINARIES, estate, Cluster(20), rate_limits=False)

    calls = [call.operation for call in measured.calls]
    assert (calls.count("DescribeLifecycleHooks"), calls.count("DescribeNotebookInstance")) == (2, 1)


def test_pruning_leaves_only_the_last_checkpoints():
    assert pruning.prune(BINARIES, 2)[1] > 0


def test_a_bucket_gives_its_burst_and_then_its_rate_in_each_region(monkeypatch):
    buckets, listing = limits.Limits(enforced=True), call("ec2", "DescribeVolumes", {"MaxResults": "5"})
    for now, allowed in ((0.0, 100), (1.0, 20)):
        monkeypatch.setattr(limits, "monotonic", lambda now=now: now)
        for _ in range(allowed):
            buckets.admit(listing)
        with pytest.raises(limits.Throttled):
            buckets.admit(listing)

    assert buckets.least_seconds() == 1
    buckets.admit(call("ec2", "DescribeVolumes", {"MaxResults": "5"}, "eu-west-1"))


def test_more_points_than_a_page_holds_come_in_two():
    estate = Estate((1,))
    read = CloudWatch(estate, limits.Limits(enforced=False)).operations()["GetMetricData"]
    dimensions = [{"Name": "InstanceId", "Value": instance_id(0)}]
    metric = {"Namespace": "AWS/EC2", "MetricName": "CPUUtilization", "Dimensions": dimensions}
    stat = {"Metric": metric, "Period": 300, "Stat": "Average"}
    queries = [{"Id": f"q{number}", "MetricStat": stat} for number in range(400)]
    params = {
        "MetricDataQueries": queries,
        "StartTime": estate.made_at - 24 * HOUR,
        "EndTime": estate.made_at,
    }

    first = cbor2.loads(read(call("monitoring", "GetMetricData", params)).body)
    second = cbor2.loads(
        read(call("monitoring", "GetMetricData", params | {"NextToken": first["NextToken"]})).body
    )

    points = [sum(len(result["Values"]) for result in page["MetricDataResults"]) for page in (first, second)]
    assert points == [100_800, 400 * 288 - 100_800]
    assert "NextToken" not in second
