"""Whatever interrupts a scale to zero or its undo, the endpoint is never left without a way back."""

from itertools import count, takewhile

import cbor2
import pytest

from harness.loopback import Reply
from harness.zero_cycle import allows_zero, changes_scaling, never_stranded, take_to_zero, undo
from harness.zero_scaling import TO_ZERO_NOW, alarm, hosting, queueing, step, tracking_cpu

AFTER_THE_LEASE = "6m"
NO_ALARMS = Reply(200, cbor2.dumps({"MetricAlarms": []}), {"smithy-protocol": "rpc-v2-cbor"})

# Just short of a call, its intent is saved and not carried out. Just after, it is carried out and not noted.
KILLS = {
    "before": lambda fault, kill: fault.drop_request(then=kill),
    "after": lambda fault, kill: fault.after(kill),
}
either_side = pytest.mark.parametrize("kill", KILLS.values(), ids=KILLS)


@pytest.fixture(autouse=True)
def to_zero_at_once(world):
    world.policy(TO_ZERO_NOW)
    with never_stranded(world):
        yield


def mixed(world):
    """Two components, of which one has its owner's scaling: between them they need every kind of call."""
    endpoint = hosting(world)
    tracking_cpu(world, endpoint)
    return endpoint


def remove(world, endpoint):
    world.aws.sagemaker.components.clear()
    endpoint.delete()


@either_side
def test_a_sweep_killed_at_any_call_is_finished_by_the_next_and_can_be_undone(world, kill):
    for number in count(1):
        endpoint = mixed(world)
        original = endpoint.snapshot()
        fault = kill(world.aws.on(where=changes_scaling, nth=number), world.kill)
        world.run("sweep", "--apply", code=None)
        world.aws.heal()

        world.apply(after=AFTER_THE_LEASE)
        endpoint.scale_in()
        assert endpoint.instances == 0, f"call {number}"
        undo(world, endpoint)

        assert endpoint.snapshot() == original, f"call {number}"
        remove(world, endpoint)
        if not fault.hits:
            break
    assert number > 10


@either_side
def test_an_undo_killed_at_any_call_is_finished_by_the_next_sweep(world, kill):
    for number in count(1):
        endpoint = mixed(world)
        original = take_to_zero(world, endpoint)
        fault = kill(world.aws.on(where=changes_scaling, nth=number), world.kill)
        undo(world, endpoint, code=None)
        world.aws.heal()

        world.apply(after=AFTER_THE_LEASE)

        assert endpoint.snapshot() == original, f"call {number}"
        remove(world, endpoint)
        if not fault.hits:
            break
    assert number > 6


def test_a_refusal_of_any_call_puts_everything_back(world):
    for number in count(1):
        endpoint = mixed(world)
        original = endpoint.snapshot()
        fault = world.aws.on(where=changes_scaling, nth=number).deny()

        finding = world.apply(code=None)[endpoint]

        if not fault.hits:
            break
        assert (finding.outcome, endpoint.snapshot()) == ("failed", original), f"call {number}"
        remove(world, endpoint)
        world.aws.heal()
    assert number > 10


def test_a_role_that_may_not_put_alarms_is_told_so_and_succeeds_once_it_may(world):
    endpoint = queueing(world)
    original = endpoint.snapshot()
    world.aws.on("PutMetricAlarm").deny()

    finding = world.apply(code=3)[endpoint]

    assert "PutMetricAlarm" in finding.note and endpoint.snapshot() == original
    world.aws.heal()
    world.clock.advance("15m")
    take_to_zero(world, endpoint)


@pytest.mark.parametrize("action", ["DeleteScalingPolicy", "DeregisterScalableTarget", "DeleteAlarms"])
def test_a_removal_whose_reply_is_lost_is_taken_as_done_when_its_repeat_finds_nothing(world, action):
    endpoint = mixed(world)
    original = take_to_zero(world, endpoint)
    world.aws.on(action, nth=1).drop_reply()

    undo(world, endpoint)

    assert endpoint.snapshot() == original


def spoil_alarm(**settings):
    def spoil(world, unit):
        name = f"gpusweep-wake/{unit.resource_id}"
        [policy] = world.aws.cloudwatch.alarms.stored[unit.region, name]["AlarmActions"]
        alarm(world, unit, name, policy, **settings)

    return spoil


SPOILT = {
    "disabled": spoil_alarm(ActionsEnabled=False),
    "no-action": spoil_alarm(AlarmActions=[]),
    "deleted": lambda world, unit: world.aws.cloudwatch.alarms.stored.clear(),
    "policy-made-anew": lambda world, unit: (
        world.aws.sagemaker.scaling.targets[unit.region, unit.resource_id].policies.clear(),
        step(world, unit, "gpusweep-wake"),
    ),
}


@pytest.mark.parametrize("spoil", SPOILT.values(), ids=SPOILT)
def test_zero_is_never_allowed_if_the_way_back_fails_its_check(world, spoil):
    endpoint = queueing(world)
    original = endpoint.snapshot()
    # A sweep that lived would go on looking for as long as AWS's reads may be stale.
    check = world.aws.on("DescribeAlarms", where=lambda _: bool(world.aws.calls("PutMetricAlarm")), nth=1)
    check.drop_request(then=world.kill)
    world.run("sweep", "--apply", code=-9)
    spoil(world, endpoint.units[0])

    finding = world.apply(after=AFTER_THE_LEASE, code=3)[endpoint]

    assert (finding.outcome, endpoint.snapshot()) == ("failed", original)
    assert "alarm" in finding.note and not any(map(allows_zero, world.aws.log))


def test_zero_waits_until_aws_shows_the_new_alarm(world):
    endpoint, alarms = queueing(world), world.aws.cloudwatch.alarms
    stale = world.aws.on("DescribeAlarms", where=lambda _: bool(alarms.stored), nth=1)
    stale.answer(lambda: NO_ALARMS)

    assert (world.apply()[endpoint].outcome, endpoint.minimums) == ("started", [0])

    before_zero = takewhile(lambda call: not allows_zero(call), world.aws.log)
    looks = [call.status for call in before_zero if call.action == "DescribeAlarms"]
    assert 200 in looks[looks.index(None) :]


def test_the_way_back_is_checked_again_by_the_sweep_that_takes_over(world):
    endpoint = queueing(world)
    world.aws.on(where=allows_zero, nth=1).drop_request(then=world.kill)
    world.run("sweep", "--apply", code=-9)
    world.aws.cloudwatch.alarms.stored.clear()

    world.apply(after=AFTER_THE_LEASE, code=None)

    assert endpoint.stranded == []


OBJECTIONS = {
    "request": lambda world, endpoint: endpoint.request(-1),
    "keep-tag": lambda world, endpoint: endpoint.tags.update({"gpusweep:keep": "true"}),
    "snooze": lambda world, endpoint: endpoint.tags.update({"gpusweep:snooze-until": "2999-01-01"}),
}


@pytest.mark.parametrize("objection", OBJECTIONS.values(), ids=OBJECTIONS)
def test_an_objection_after_a_sweep_died_part_way_puts_everything_back(world, objection):
    endpoint = mixed(world)
    original = endpoint.snapshot()
    world.aws.on("PutMetricAlarm", nth=1).after(world.kill)
    world.run("sweep", "--apply", code=-9)
    objection(world, endpoint)

    world.apply(after=AFTER_THE_LEASE)

    assert endpoint.snapshot() == original
    assert not any(map(allows_zero, world.aws.log))


def test_a_request_after_it_was_judged_cancels_it(world):
    endpoint = queueing(world)
    original = endpoint.snapshot()
    queued = world.clock.ago("30s")
    world.aws.on("DescribeScalableTargets", nth=1).after(lambda: endpoint.backlog.add_point(queued, 1))

    assert (world.apply()[endpoint].outcome, endpoint.snapshot()) == ("cancelled", original)


@pytest.mark.parametrize(
    "action",
    [
        "RegisterScalableTarget",
        "PutScalingPolicy",
        "DeleteScalingPolicy",
        "DeregisterScalableTarget",
        "DeleteAlarms",
    ],
)
def test_an_undo_that_is_refused_part_way_names_the_call_and_can_be_run_again(world, action):
    endpoint = mixed(world)
    original = take_to_zero(world, endpoint)
    world.aws.on(action).deny()

    assert action in undo(world, endpoint, code=3).text
    world.aws.heal()
    undo(world, endpoint)

    assert endpoint.snapshot() == original


def test_a_policy_whose_reply_has_no_arn_is_put_again_before_its_alarm(world):
    queueing(world)
    world.aws.on("PutScalingPolicy", nth=1).answer(lambda: Reply(200, b"{}"))

    world.apply()
    world.apply(after=AFTER_THE_LEASE)

    assert any(map(allows_zero, world.aws.log))


def test_an_undo_while_it_is_being_taken_back_keeps_the_next_sweep_from_beginning_again(world):
    endpoint = queueing(world)
    original = endpoint.snapshot()
    world.aws.on("PutMetricAlarm").deny()
    world.aws.on("DeregisterScalableTarget").drop_request(then=world.kill)
    world.run("sweep", "--apply", code=-9)
    world.aws.heal()
    world.clock.advance(AFTER_THE_LEASE)

    undo(world, endpoint, code=None)

    assert "recently-restored" in world.apply(after="65m")[endpoint].holds
    assert endpoint.snapshot() == original
