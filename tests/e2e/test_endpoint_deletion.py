"""Deleting, tagging and warning of idle endpoints, and what holds them."""

from itertools import count

import pytest

from harness.endpoint_kinds import DELETABLE_KINDS, DELETE, DELETE_NOW, endpoint_rule, tuned, with_components
from harness.endpoints import ENDPOINT_MONTHLY_USD, ROLE, variant
from harness.policies import STOP_NOW

STATUS = "gpusweep:status"
AFTER_THE_LEASE = "6m"


@pytest.fixture(autouse=True)
def delete_at_once(world):
    world.policy(DELETE_NOW)


def after_judging(world, callback):
    """Runs once a sweep has read traffic, tags and state: the look-ups on the flagged come last."""
    return world.aws.on("DescribeScalableTargets", nth=1).after(callback)


def test_an_idle_endpoint_is_warned_then_deleted_and_its_config_and_model_stay(world):
    world.policy(DELETE)
    endpoint = world.endpoint()
    config = endpoint.deployment.config["EndpointConfigName"]

    assert world.apply()[endpoint].outcome == "warned"
    assert len(world.slack.about(endpoint.id)) == 1
    assert world.apply(after="23h")[endpoint].outcome == "waiting"
    assert world.apply(after="1h5m")[endpoint].outcome == "done"

    assert (endpoint.status, len(world.slack.about(endpoint.id))) == ("gone", 2)
    assert {call.action for call in world.aws.mutations()} <= {"AddTags", "DeleteEndpoint"}
    assert config in str(world.store.contents(f"history/{endpoint.id}/"))


def test_a_dry_run_plans_what_apply_does_and_changes_nothing(world):
    deletable = {kind(world)[0].id for kind in DELETABLE_KINDS}
    hosting, _ = with_components(world)
    world.aws.read_only()

    plan = world.sweep()
    assert world.aws.mutations() == []
    world.aws.heal()
    applied = world.apply()

    assert plan.ids(outcome="planned") == applied.ids(outcome="done") == deletable
    assert (
        plan[hosting].decision == applied[hosting].decision == ("flagged", "held", ["inference-components"])
    )
    assert hosting.status == "InService"


def test_a_request_during_the_grace_voids_the_warning(world):
    world.policy(DELETE)
    endpoint = world.endpoint()
    world.apply()
    endpoint.traffic().add_point(world.clock.ahead("23h"), 1)

    assert world.apply(after="25h")[endpoint].verdict == "clear"
    assert STATUS not in endpoint.tags
    assert world.apply(after="9d")[endpoint].outcome == "warned"


def test_an_endpoint_made_anew_under_a_warned_name_gets_its_own_warning(world):
    world.policy(endpoint_rule("delete", for_="6h"))
    first = world.endpoint(name="chat")
    world.apply()
    first.delete()
    world.clock.advance("25h")
    second = world.endpoint(name="chat", age="20h")

    assert world.apply()[second].outcome == "warned"


def test_tags_hold_an_endpoint_and_its_cost_still_shows(world):
    stack = {"aws:cloudformation:stack-name": "serving", "aws:cloudformation:logical-id": "Endpoint"}
    held = {
        world.endpoint(tags={"gpusweep:keep": "true"}): "protected",
        world.endpoint(tags={"Environment": "Production"}): "protected",
        world.endpoint(tags={"gpusweep:snooze-until": "2999-01-01"}): "snoozed",
        world.endpoint(tags=stack): "stack",
    }

    report = world.apply()

    assert {each: report[each].holds for each in held} == {each: [code] for each, code in held.items()}
    assert report.totals["held_monthly_usd"] == pytest.approx(4 * ENDPOINT_MONTHLY_USD)
    assert world.aws.calls("DeleteEndpoint") == []


def test_an_endpoint_that_undo_could_not_rebuild_is_held(world):
    sagemaker = world.client("sagemaker")
    stepped = world.endpoint()
    world.client("application-autoscaling").put_scaling_policy(
        **stepped.auto_scale(),
        PolicyName="on-alarm",
        PolicyType="StepScaling",
        StepScalingPolicyConfiguration={
            "AdjustmentType": "ChangeInCapacity",
            "StepAdjustments": [{"MetricIntervalLowerBound": 0, "ScalingAdjustment": 1}],
        },
    )
    sagemaker.create_model(
        ModelName="retired", ExecutionRoleArn=ROLE, PrimaryContainer={"Image": "serving:1"}
    )
    modelless = world.endpoint(ShadowProductionVariants=[variant("shadow", ModelName="retired")])
    sagemaker.delete_model(ModelName="retired")
    world.aws.sagemaker.scaling.pages.size = 1

    report = world.apply()

    assert report[stepped].decision == report[modelless].decision == ("flagged", "held", ["cannot-rebuild"])
    assert world.aws.calls("DeleteEndpoint") == []


def test_an_endpoint_whose_config_is_gone_is_listed_but_not_deleted(world):
    endpoint = world.endpoint()
    config = endpoint.deployment.config["EndpointConfigName"]
    world.client("sagemaker").delete_endpoint_config(EndpointConfigName=config)

    finding = world.apply(code=None)[endpoint]

    assert finding.verdict == "unknown" or finding.outcome == "held"
    assert endpoint.status == "InService"


@pytest.mark.parametrize(
    "action",
    [
        "ListTags",
        "DescribeModel",
        "DescribeScalableTargets",
        "DescribeScalingPolicies",
        "DescribeScheduledActions",
    ],
)
def test_what_cannot_be_read_holds_the_endpoint_and_makes_the_sweep_incomplete(world, action):
    endpoint = tuned(world)
    world.aws.on(action).deny()

    report = world.apply(code=3)

    assert (report[endpoint].outcome, report.complete, endpoint.status) == ("held", False, "InService")
    assert action in str(report.errors)


def test_a_blank_reply_is_not_an_empty_list_of_tags(world):
    kept = world.endpoint(tags={"gpusweep:keep": "true"})
    world.aws.on("ListTags").tear(before="{")

    assert (world.apply(code=3)[kept].holds, kept.status) == (["unreadable"], "InService")


def test_a_keep_tag_that_times_out_spares_its_endpoint_alone(world):
    kept, other = world.endpoint(tags={"gpusweep:keep": "true"}), world.endpoint()
    world.aws.on("ListTags", mentioning=kept.arn).hang()
    world.give_up_quickly()

    report = world.apply(code=3)

    assert (report[kept].holds, kept.status, other.status) == (["unreadable"], "InService", "gone")
    assert [error["id"] for error in report.errors] == [kept.id]


def test_an_exception_by_tag_is_not_lost_when_tags_are_unreadable(world):
    world.policy(endpoint_rule(name="spared", select={"tags": {"team": "search"}}), DELETE_NOW)
    endpoint = world.endpoint(tags={"team": "search"})
    world.aws.on("ListTags").deny()

    assert endpoint.id in world.apply(code=3).ids()
    assert endpoint.status == "InService"


def test_nothing_is_deleted_if_its_undo_data_cannot_be_saved(world):
    world.use_s3_store()
    endpoint = tuned(world)
    world.aws.on("PutObject", where=lambda call: b"mornings" in call.request.body).deny()

    world.apply(code=3)

    assert endpoint.status == "InService"


CHANGES_OF_HEART = {
    "request": lambda world, endpoint: endpoint.traffic().add_point(world.clock.ago("30s"), 1),
    "keep-tag": lambda world, endpoint: endpoint.tags.update({"gpusweep:keep": "true"}),
    "update": lambda world, endpoint: setattr(endpoint.deployment, "status", "Updating"),
    "deletion": lambda world, endpoint: endpoint.delete(),
}


@pytest.mark.parametrize("change", CHANGES_OF_HEART.values(), ids=CHANGES_OF_HEART)
def test_the_reread_cancels_a_deletion_that_is_no_longer_right(world, change):
    endpoint = world.endpoint()
    after_judging(world, lambda: change(world, endpoint))

    assert world.apply()[endpoint].outcome == "cancelled"
    assert world.aws.calls("DeleteEndpoint") == []


def test_endpoints_and_instances_share_one_limit_costliest_first(world):
    world.policy(STOP_NOW, DELETE_NOW, limits={"max_actions": 1})
    box, endpoint = world.instance(), world.endpoint()

    report = world.apply()

    assert (report[endpoint].outcome, report[box].holds) == ("done", ["limit"])


def test_a_slow_deletion_is_started_then_done(world):
    endpoint = world.endpoint()
    world.aws.sagemaker.slow = True

    assert [world.apply(after="15m")[endpoint].outcome for _ in range(2)] == ["started", "started"]
    world.aws.sagemaker.settle()

    assert world.apply(after="15m")[endpoint].outcome == "done"
    assert len(world.aws.calls("DeleteEndpoint")) == 1


def test_a_deletion_whose_reply_is_lost_is_done_and_can_be_undone(world):
    endpoint = world.endpoint()
    world.aws.on("DeleteEndpoint", nth=1).drop_reply()

    assert world.apply()[endpoint].outcome == "done"
    world.run("undo", endpoint.id, "--yes")

    assert endpoint.status == "InService"


def test_a_refused_deletion_fails_and_is_tried_again_next_sweep(world):
    endpoint = world.endpoint()
    world.aws.on("DeleteEndpoint", nth=1).refuse("ValidationException", "Cannot update in-progress endpoint")

    assert world.apply(code=3)[endpoint].outcome == "failed"
    assert world.apply(after="15m")[endpoint].outcome == "done"


def test_a_sweep_killed_after_any_write_is_finished_by_the_next_and_can_be_undone(world):
    world.use_s3_store()
    world.policy(endpoint_rule("delete", grace="0s", for_="6h"))
    for step in count(1):
        endpoint = world.endpoint(tags={"team": "search"})
        endpoint.auto_scale()
        original = endpoint.snapshot()
        kill = world.aws.on(where=lambda call: call.mutates, nth=step).after(world.kill)
        world.run("sweep", "--apply", code=None)
        world.aws.heal()

        world.apply(after=AFTER_THE_LEASE)
        assert (endpoint.status, endpoint.accepted("DeleteEndpoint")) == ("gone", 1), f"write {step}"
        assert world.slack.about(endpoint.id), f"write {step}"
        world.run("undo", endpoint.id, "--yes")

        assert endpoint.snapshot() == original, f"write {step}"
        endpoint.delete()
        if not kill.hits:
            break
    assert step > 3


def test_a_saved_deletion_is_dropped_once_a_request_has_come(world):
    endpoint = world.endpoint()
    world.aws.on("DeleteEndpoint", nth=1).drop_request(then=world.kill)
    world.run("sweep", "--apply", code=-9)
    endpoint.traffic().add_point(world.clock.ahead("2m"), 1)

    world.apply(after=AFTER_THE_LEASE)

    assert endpoint.status == "InService"


def test_a_resumed_deletion_spares_a_new_endpoint_of_the_same_name(world):
    world.endpoint(name="chat")
    world.aws.on("DeleteEndpoint", nth=1).after(world.kill)
    world.run("sweep", "--apply", code=-9)
    world.clock.advance("3m")
    successor = world.endpoint(name="chat", age="0s")

    world.apply(after=AFTER_THE_LEASE)

    assert (successor.status, len(world.aws.calls("DeleteEndpoint"))) == ("InService", 1)
