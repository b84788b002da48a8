"""Which endpoints are idle, and what the finding says of them."""

import json

import pytest

from harness.clock import rfc3339
from harness.endpoint_kinds import DELETE_NOW, KINDS, asynchronous, endpoint_rule, with_components
from harness.endpoints import ENDPOINT_MONTHLY_USD, MAIN, ROLE, serverless_variant, variant
from harness.services.deployment import arn

HOST_METRICS = ("CPUUtilization", "MemoryUtilization", "GPUUtilization", "GPUMemoryUtilization")


@pytest.fixture(autouse=True)
def report_idle_endpoints(world):
    world.policy(endpoint_rule())


def numbers(node):
    """Every number under a node of a finding's evidence."""
    found = []
    json.loads(json.dumps(node), parse_float=found.append, parse_int=found.append)
    return {float(number) for number in found}


def test_every_kind_is_idle_when_no_request_came(world):
    endpoints = [kind(world)[0] for kind in KINDS]

    report = world.sweep()

    assert report.ids(verdict="flagged", resource="endpoint") == {endpoint.id for endpoint in endpoints}


@pytest.mark.parametrize("ago", ["7d23h50m", "1m"])
def test_one_request_in_the_window_spares_every_kind(world, ago):
    world.policy(DELETE_NOW)
    for kind in KINDS:
        _, requests = kind(world)
        requests.add_point(world.clock.ago(ago), 1)

    report = world.apply()

    assert [finding.verdict for finding in report.findings] == ["clear"] * len(KINDS)
    assert world.aws.mutations() == []


def test_a_request_before_the_window_does_not_count(world):
    endpoint = world.endpoint()
    endpoint.traffic().add_point(world.clock.ago("8d3h"), 1)

    assert world.sweep()[endpoint].verdict == "flagged"


def test_steady_traffic_is_work_however_little_the_gpu_does_and_gets_advice_at_most(world):
    world.policy(DELETE_NOW, endpoint_rule("downsize", name="too-large", when="oversized", grace="0s"))
    endpoint = world.endpoint()
    endpoint.host("GPUUtilization").set(1.3)
    endpoint.traffic().set(400 / 60)

    report = world.apply()

    assert report[endpoint, "idle-endpoints"].decision == ("clear", "none", [])
    assert report[endpoint, "too-large"].outcome == "none"
    assert world.aws.mutations() == []


def test_an_async_backlog_is_work_though_nothing_was_processed(world):
    endpoint, _ = asynchronous(world)
    endpoint.backlog.set(3, ago="10m")

    assert world.sweep()[endpoint].verdict == "clear"


def test_absent_traffic_means_none_only_beside_host_metrics_that_cover_the_window(world):
    _, silent, stale, late = endpoints = [world.endpoint() for _ in range(4)]
    for endpoint in endpoints:
        endpoint.traffic().set(None)
    for name in HOST_METRICS:
        silent.host(name).set(None)
        stale.host(name).set(None, ago="5h")
        late.host(name).set(None, ago="60d", lasting="57d")

    report = world.sweep()

    assert [report[each].verdict for each in endpoints] == ["flagged", "unknown", "unknown", "unknown"]
    assert report[silent].monthly_cost_usd == pytest.approx(ENDPOINT_MONTHLY_USD)


def test_a_variant_without_host_metrics_leaves_the_whole_endpoint_unknown(world):
    endpoint = world.endpoint(variant(), variant("canary"))
    endpoint.traffic("canary").set(None)
    for name in HOST_METRICS:
        endpoint.host(name, "canary").set(None)

    assert world.sweep()[endpoint].verdict == "unknown"


@pytest.mark.parametrize("status", ["PartialData", "Forbidden"])
def test_traffic_that_was_not_read_in_full_is_unknown(world, status):
    for kind in KINDS:
        _, requests = kind(world)
        requests.status = status
    queued, _ = asynchronous(world)
    queued.backlog.status = status

    report = world.sweep(code=3)

    assert {finding.verdict for finding in report.findings} == {"unknown"}


def test_components_that_cannot_be_listed_leave_their_endpoint_unknown(world):
    hosting, _ = with_components(world)
    plain = world.endpoint()
    world.aws.on("ListInferenceComponents").deny()

    report = world.sweep(code=3)

    assert (report[hosting].verdict, report[plain].verdict) == ("unknown", "flagged")


def test_a_request_to_a_component_on_a_later_page_is_seen(world):
    endpoint, requests = with_components(world)
    requests.add_point(world.clock.ago("2d"), 1)
    world.aws.sagemaker.pages.size = 1

    assert world.sweep()[endpoint].verdict == "clear"


def test_an_endpoint_that_is_young_or_was_changed_in_the_window_is_not_flagged(world):
    young, changed = world.endpoint(age="7d"), world.endpoint()
    changed.deployment.modified = world.clock.ago("2d")

    report = world.sweep()

    assert "flagged" not in (report[young].verdict, report[changed].verdict)


def test_only_an_endpoint_in_service_is_acted_on(world):
    world.policy(DELETE_NOW)
    for status in (
        "Updating",
        "SystemUpdating",
        "RollingBack",
        "Deleting",
        "OutOfService",
        "Failed",
        "Creating",
    ):
        endpoint = world.endpoint()
        endpoint.deployment.status = status
    endpoint.deployment.weights.clear()  # While it is being created, it lists no variants.

    report = world.apply()

    assert report.ids(verdict="flagged") == set()
    assert world.aws.mutations() == []


def test_endpoints_that_cost_nothing_while_idle_are_left_alone(world):
    world.policy(DELETE_NOW)
    world.endpoint(serverless_variant())
    at_zero, _ = asynchronous(world)
    at_zero.deployment.counts[MAIN] = 0
    at_zero.deployment.go_dark(world.clock.ago("20d"))

    report = world.apply()

    assert report[at_zero].verdict == "clear"
    assert {finding.verdict for finding in report.findings} == {"clear"}
    assert world.aws.mutations() == []


def test_rules_select_accelerators_unless_they_name_other_types(world):
    world.policy(endpoint_rule(), endpoint_rule(name="cpu", select={"types": ["ml.m5.*"]}))
    gpu, neuron, cpu = (world.endpoint(variant(type=f"ml.{type}.xlarge")) for type in ("g5", "inf2", "m5"))

    report = world.sweep()

    assert report.ids(rule="idle-endpoints", verdict="flagged") == {gpu.id, neuron.id}
    assert report.ids(rule="cpu", verdict="flagged") == {cpu.id}
    assert len(report.findings) == 3


def test_rules_select_by_tag_and_findings_name_the_team(world):
    world.policy(endpoint_rule(select={"tags": {"team": "search"}}))
    ours, _ = world.endpoint(tags={"Team": "Search", "owner": "ml-ops"}), world.endpoint(tags={"team": "ads"})

    [finding] = world.sweep().findings

    assert (finding.id, finding.team, finding.owner) == (ours.id, "Search", "ml-ops")


def test_the_cost_covers_every_variant_and_its_live_instances(world):
    endpoint = world.endpoint(
        variant(), variant("canary", "ml.g4dn.xlarge"), ShadowProductionVariants=[variant("shadow")]
    )
    endpoint.deployment.counts |= {MAIN: 3, "canary": 2}

    report = world.sweep()

    monthly = pytest.approx(4 * ENDPOINT_MONTHLY_USD + 2 * 0.7364 * 730, abs=0.01)
    assert report[endpoint].monthly_cost_usd == monthly
    assert report[endpoint].monthly_saving_usd == monthly
    assert report.totals["reclaimable_monthly_usd"] == monthly


def test_an_unknown_price_is_null_and_never_part_of_a_sum(world):
    endpoint = world.endpoint(variant(), variant("unpriced", "ml.trn1.32xlarge"))

    finding = world.sweep()[endpoint]

    assert (finding.verdict, finding.monthly_cost_usd, finding.monthly_saving_usd) == ("flagged", None, None)


def test_the_evidence_gives_requests_and_use_for_one_gpu(world):
    endpoint = world.endpoint(variant(type="ml.g5.12xlarge"))
    endpoint.host("GPUUtilization").set(4 * 37)
    endpoint.host("GPUMemoryUtilization").set(4 * 61)
    last_request = world.clock.ago("3d")
    endpoint.traffic().add_point(world.clock.ago("5d"), 400)
    endpoint.traffic().add_point(last_request, 17)

    evidence = world.sweep()[endpoint].evidence

    assert {37, 61, 417} <= numbers(evidence)
    assert not {4 * 37, 4 * 61} & numbers(evidence)
    assert rfc3339(last_request)[:11] in json.dumps(evidence)


def test_an_endpoint_that_could_scale_to_zero_is_told_how(world):
    world.policy(DELETE_NOW)
    hosting, queued, plain = with_components(world)[0], asynchronous(world)[0], world.endpoint()

    report = world.sweep()

    advice = {each: {a["code"]: a["text"] for a in report[each].advice} for each in (hosting, queued, plain)}
    assert "MinInstanceCount" in advice[hosting]["scale-to-zero"]
    assert "scale-to-zero" in advice[queued] and "scale-to-zero" not in advice[plain]
    assert (report[hosting].holds, report[queued].outcome) == (["inference-components"], "planned")
    assert report.totals["held_monthly_usd"] == pytest.approx(ENDPOINT_MONTHLY_USD)


def test_an_endpoint_whose_components_were_removed_is_idle_only_if_it_stood_empty_throughout(world):
    empty, emptied = (world.endpoint(variant(ModelName=None), ExecutionRoleArn=ROLE) for _ in range(2))
    empty.host("GPUMemoryUtilization").set(0)
    emptied.host("GPUMemoryUtilization").set(0, ago="1d")
    emptied.component_traffic("removed-yesterday").add_point(world.clock.ago("2d"), 1)

    assert world.sweep().ids(verdict="flagged") == {empty.id}


def test_prepaid_capacity_promises_no_saving(world):
    world.policy(DELETE_NOW)
    plan = {
        "CapacityReservationPreference": "capacity-reservations-only",
        "MlReservationArn": arn("us-east-1", "training-plan", "launch"),
    }
    endpoint = world.endpoint(variant(CapacityReservationConfig=plan))

    finding = world.sweep()[endpoint]

    assert (finding.holds, finding.monthly_saving_usd) == (["reserved-capacity"], 0)


def test_a_capture_judged_offline_gives_the_same_findings(world):
    world.policy(DELETE_NOW)
    endpoints = [kind(world)[0] for kind in KINDS]
    endpoints[0].traffic().set(2)
    live = world.sweep()
    world.run("capture", "--out", "estate.json")
    world.aws.on().deny()

    offline = world.sweep("--from", "estate.json")

    assert [offline[each].decision for each in endpoints] == [live[each].decision for each in endpoints]
