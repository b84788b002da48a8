"""`undeploy` and `Apply=false` first bring back what is owed a wake, or is part-way through an operation."""

import pytest

from harness.diary import NIGHTS, Diary
from harness.endpoint_kinds import endpoint_rule
from harness.groups import Group, group_rule
from harness.instances import PLAIN_TYPE
from harness.moto_server import ACCOUNT
from harness.policies import STOP_NOW, policy_text
from harness.workloads import DOWNSIZE_NOW, LARGE, shape_of, workload
from harness.zero_cycle import allows_zero
from harness.zero_scaling import TO_ZERO_NOW, hosting, tracking_cpu

MEMBER = "222222222222"
WIND_DOWN = {"step": "wind-down", "scope": {"account": ACCOUNT, "region": "us-east-1"}}


@pytest.fixture
def diary(world):
    return Diary(world)


@pytest.fixture(params=["undeploy", "Apply=false"])
def switch_off(request, deployer):
    if request.param == "undeploy":
        return lambda *more, code=0: deployer.run("undeploy", *more, code=code)
    return lambda *more, code=0: deployer.deploy("Apply=false", *more, code=code)


def deploy(world, deployer):
    """A stack that acts by the world's policy, and whose store the world's sweeps share."""
    world.parameter("/hook", world.slack.url, "SecureString")
    deployer.deploy("--policy", world.env["GPUSWEEP_POLICY"], "Apply=true", "SlackWebhookParameter=/hook")
    world.env["GPUSWEEP_STATE"] = deployer.outputs["Store"]
    deployer.runs_function = True


def cut_short(world, deployer, action=None, **matching):
    """Kills a sweep just after that call. From then on, minutes pass between the function's looks."""
    world.aws.on(action, nth=1, **matching).after(world.kill)
    world.run("sweep", "--apply", code=-9)
    world.clock.advance("6m")
    deployer.after_each_invocation = lambda: world.clock.advance("10m")


def half_scaled_down(world, deployer, step):
    world.policy(group_rule("scale-down", grace="0s", for_="2h"))
    deploy(world, deployer)
    group = Group(world, scale_in_alarm=True)
    before = group.snapshot()
    cut_short(world, deployer, step)
    return group, before


def acts(deployer):
    stacks = deployer.cloudformation.stacks
    return any(each.status != "DELETE_COMPLETE" and each.parameters["Apply"] == "true" for each in stacks)


def status(world):
    return world.run("status", "--format", "json").json


def test_a_machine_that_is_off_for_the_night_is_started_first(world, deployer, diary, switch_off):
    deploy(world, deployer)
    box = diary.asleep()
    acted = []
    world.aws.on("StartInstances").before(lambda: acted.append(acts(deployer) and status(world)["paused"]))

    said = switch_off()

    assert (box.state, acted, acts(deployer)) == ("running", [True], False)
    assert f"Bringing back {box.id}" in said
    assert {name: status(world)[name] for name in ("paused", "open")} == {"paused": False, "open": []}


def test_so_is_one_in_a_member_account(world, deployer, diary):
    box = world.member(MEMBER).instance()
    diary.policy(NIGHTS, accounts=[MEMBER])
    deploy(world, deployer)
    assert diary.states(box, "Mon 10:00", "Mon 20:00") == ["running", "stopped"]
    members_act = []
    members = deployer.stack_sets.sets["gpusweep-member"]
    world.aws.on("StartInstances").before(lambda: members_act.append(members.parameters["Apply"]))

    deployer.deploy("Apply=false")

    assert (box.state, members_act, members.parameters["Apply"]) == ("running", ["true"], "false")


def test_a_policy_with_no_members_left_first_starts_theirs_and_no_others(world, deployer, diary):
    theirs, own = world.member(MEMBER).instance(), world.instance()
    diary.policy(NIGHTS, accounts=[ACCOUNT, MEMBER])
    deploy(world, deployer)
    assert diary.states(theirs, "Mon 10:00", "Mon 20:00") == ["running", "stopped"]
    diary.policy(NIGHTS)

    deployer.deploy("--policy", world.env["GPUSWEEP_POLICY"])

    assert (theirs.state, own.state) == ("running", "stopped")


def test_a_wake_that_missed_its_day_does_not_wait_for_the_next(world, deployer, diary):
    deploy(world, deployer)
    box = diary.asleep()
    diary.go("Tue 21:00")

    deployer.run("undeploy")

    assert box.state == "running"


@pytest.mark.parametrize("step", ["StopInstances", "ModifyInstanceAttribute"])
def test_a_resize_that_was_cut_short_is_taken_back(world, deployer, step):
    world.policy(DOWNSIZE_NOW)
    deploy(world, deployer)
    box = workload(world)
    cut_short(world, deployer, step)
    assert box.state == "stopped"

    deployer.run("undeploy")

    assert (shape_of(box), status(world)["open"]) == ((LARGE, "running"), [])


@pytest.mark.parametrize("step", ["SuspendProcesses", "StopInstances"])
def test_so_is_a_groups_scale_down(world, deployer, step):
    group, before = half_scaled_down(world, deployer, step)

    deployer.run("undeploy")

    assert group.snapshot() == before


def test_so_is_a_scale_to_zero(world, deployer):
    world.policy(TO_ZERO_NOW)
    deploy(world, deployer)
    endpoint = hosting(world)
    tracking_cpu(world, endpoint)
    before = endpoint.snapshot()
    cut_short(world, deployer, where=allows_zero)

    deployer.run("undeploy")

    assert endpoint.snapshot() == before


@pytest.mark.parametrize("denied", ["DescribeAutoScalingGroups", "ExitStandby"])
def test_a_refusal_is_named_at_once_and_not_repeated_for_ever(world, deployer, denied):
    group, before = half_scaled_down(world, deployer, "EnterStandby")
    world.aws.on(denied).deny()

    assert f"{denied} failed" in deployer.run("undeploy", code=1)

    assert len(world.aws.calls("SuspendProcesses")) < 5
    world.aws.heal()
    deployer.run("undeploy")
    assert group.snapshot() == before


def test_an_undo_that_failed_is_still_owed_at_the_next_try(world, deployer):
    world.policy(endpoint_rule("delete", grace="0s", for_="6h"))
    deploy(world, deployer)
    endpoint = world.endpoint()
    cut_short(world, deployer, "DeleteEndpoint")
    world.aws.on("CreateEndpoint").refuse("ResourceLimitExceeded", "over quota")

    assert "over quota" in deployer.run("undeploy", code=1)
    world.aws.heal()
    deployer.run("undeploy")

    assert endpoint.status == "InService"


def test_neither_a_lost_policy_nor_a_deletion_that_failed_keeps_a_machine_off(world, deployer, diary):
    deploy(world, deployer)
    box = diary.asleep()
    deployer.stack.parameters["Policy"], deployer.stack.status = "ssm:/gone", "DELETE_FAILED"

    deployer.run("undeploy")

    assert box.state == "running"


def test_the_pause_of_a_killed_command_is_told_of_and_lifted_by_the_next(world, deployer, diary):
    deploy(world, deployer)
    box = diary.asleep()
    world.aws.on("StartInstances", nth=1).drop_request(then=lambda: killed.kill())
    killed = world.spawn("undeploy", env={"AWS_ENDPOINT_URL": deployer.server.url})
    killed.wait()

    assert "run gpusweep resume" in deployer.deploy()
    deployer.run("undeploy")

    assert (box.state, status(world)["paused"]) == ("running", False)


def test_what_was_stopped_as_idle_stays_stopped_and_a_pause_stays_too(world, deployer, switch_off):
    world.policy(STOP_NOW)
    deploy(world, deployer)
    box = world.instance()
    assert world.apply()[box].outcome == "done"
    world.run("pause", "--region", "eu-west-1")

    switch_off()

    assert box.state == "stopped" and [each["region"] for each in status(world)["pauses"]] == ["eu-west-1"]


def test_a_pause_of_everything_keeps_its_terms(world, deployer, diary):
    deploy(world, deployer)
    box = diary.asleep()
    world.run("pause", "--reason", "incident")
    before = status(world)["pauses"]

    deployer.deploy("Apply=false")

    assert (box.state, status(world)["pauses"]) == ("running", before)


def test_a_machine_that_cannot_start_stops_the_switch_unless_it_is_forced(world, deployer, diary, switch_off):
    deploy(world, deployer)
    box = diary.asleep()
    world.aws.ec2.no_capacity.add(PLAIN_TYPE)

    said = switch_off(code=1)

    assert f"{box.id}: " in said and "capacity" in said and "--force" in said
    assert acts(deployer) and not status(world)["paused"]
    assert f"not brought back: {ACCOUNT} us-east-1: {box.id}" in switch_off("--force")
    assert not acts(deployer)


def test_the_plan_names_what_will_be_brought_back_and_a_no_starts_nothing(world, deployer, diary):
    deploy(world, deployer)
    box = diary.asleep()

    said = deployer.deploy("Apply=false", answer="n\n", code=2)

    assert f"part-way through a change: {box.id}." in said and box.state == "stopped"


def test_the_function_does_it_only_while_sweeps_are_paused_and_only_if_it_may_act(world, deployer, diary):
    deploy(world, deployer)
    box = diary.asleep()

    assert "run gpusweep pause" in deployer.invoke(WIND_DOWN).error
    world.run("pause")
    assert "has no dry run" in deployer.invoke(WIND_DOWN | {"dry_run": True}).error
    deployer.stack.parameters["Apply"] = "false"
    assert "a function that may act" in deployer.invoke(WIND_DOWN).error

    assert f"this stack cannot act, so it leaves {box.id}" in deployer.run("undeploy")
    assert box.state == "stopped"


def test_a_released_stack_that_owes_something_must_be_upgraded_first(world, deployer, diary):
    policy = world.parameter("/policy", policy_text(STOP_NOW))
    world.env["GPUSWEEP_STATE"] = deployer.release_stack(Policy=policy, Apply="true").outputs["Store"]
    box = diary.asleep()
    deployer.runs_function = True

    assert "upgrade the stack first" in deployer.run("undeploy", code=1)
    deployer.deploy()
    deployer.run("undeploy")

    assert box.state == "running"
