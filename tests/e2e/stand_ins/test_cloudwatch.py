"""The CloudWatch stand-in keeps series apart, pages, forgets and refuses as CloudWatch does."""

from datetime import UTC, datetime

import pytest

from harness.publishers import CLOUDWATCH_AGENT

from .calling import refused


def query(dimensions, id="q", period=300, stat="Maximum"):
    metric = {
        "Namespace": CLOUDWATCH_AGENT.namespace,
        "MetricName": CLOUDWATCH_AGENT.utilization,
        "Dimensions": [{"Name": name, "Value": value} for name, value in dimensions.items()],
    }
    return {"Id": id, "MetricStat": {"Metric": metric, "Period": period, "Stat": stat}}


def read(world, queries, window="1h"):
    start, end = (
        datetime.fromtimestamp(t // 300 * 300, UTC) for t in (world.clock.ago(window), world.clock.now())
    )
    pages = world.client("cloudwatch").get_paginator("get_metric_data")
    found = pages.paginate(MetricDataQueries=queries, StartTime=start, EndTime=end)
    return [result for page in found for result in page["MetricDataResults"]]


def dimensions_of(box):
    return CLOUDWATCH_AGENT.dimensions(box.host, 0)


def test_cloudwatch_reads_only_exact_dimensions_but_lists_by_subset(world):
    box = world.instance()
    box.gpu.set(90, ago="10m", lasting="1m")

    exact, subset = read(world, [query(dimensions_of(box)), query({"InstanceId": box.id}, id="subset")])
    listed = world.client("cloudwatch").list_metrics(
        MetricName=CLOUDWATCH_AGENT.utilization, Dimensions=[{"Name": "InstanceId", "Value": box.id}]
    )

    assert exact["Values"] == [0, 90] + [0] * 10
    assert (subset["Values"], subset["StatusCode"]) == ([], "Complete")
    assert len(listed["Metrics"]) == 1


def test_cloudwatch_splits_one_result_across_pages(world):
    box = world.instance()
    world.aws.cloudwatch.data_pages.size = 7

    parts = read(world, [query(dimensions_of(box), stat="SampleCount")])

    assert [(part["StatusCode"], part["Values"]) for part in parts] == [
        ("PartialData", [5] * 7),
        ("Complete", [5] * 5),
    ]


def test_cloudwatch_has_nothing_for_a_period_finer_than_it_keeps(world):
    box = world.instance()

    fine, coarse = read(world, [query(dimensions_of(box), period=60), query(dimensions_of(box), "c")], "16d")

    assert (len(fine["Values"]), len(coarse["Values"])) == (0, 16 * 288)


@pytest.mark.parametrize("ids", [["i-0abc"], ["Q"], ["q", "q"], [f"q{n}" for n in range(501)]])
def test_cloudwatch_refuses_bad_ids_and_too_many_queries(world, ids):
    with refused("ValidationError"):
        read(world, [query({}, id) for id in ids])


def test_cloudwatch_returns_what_was_put(world):
    datum = query({"host": "a"})["MetricStat"]["Metric"]
    at = datetime.fromtimestamp(world.clock.ago("10m"), UTC)

    world.client("cloudwatch").put_metric_data(
        Namespace=datum.pop("Namespace"), MetricData=[datum | {"Value": 7.0, "Timestamp": at}]
    )

    assert read(world, [query({"host": "a"})])[0]["Values"] == [7]


def test_a_stopped_instance_is_silent_and_a_start_renews_its_launch_time(world):
    box = world.instance(slow=True)

    box.stop()
    assert box.state == "stopping"
    with refused("IncorrectInstanceState"):
        box.start()
    box.settle()
    world.clock.advance("2h")
    assert read(world, [query(dimensions_of(box))])[0]["Values"] == []
    box.start()

    assert box.describe()["LaunchTime"].timestamp() == pytest.approx(world.clock.now(), abs=60)
