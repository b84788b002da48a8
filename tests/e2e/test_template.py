"""infra/*.yaml at work: the binaries run with a stack's variables, and only what its roles allow."""

import json

import pytest

from harness.checkpoints import Bucket, checkpoint_rule, prune_rule
from harness.cluster import SUSPEND
from harness.cluster_workloads import Deployment
from harness.endpoint_kinds import DELETE, tuned
from harness.endpoints import variant
from harness.grants import refusals
from harness.iam.identities import Role
from harness.moto_server import ACCOUNT
from harness.policies import STOP, STOP_NOW, policy_text, rule
from harness.slack_api import BOT_TOKEN
from harness.slack_presses import SIGNING_SECRET, press, signed, url_event
from harness.stack import MEMBER_TEMPLATE, Stack
from harness.volumes import Volume, volume_rule
from harness.workloads import DOWNSIZE_NOW, SMALL, oversized_rule, shape_of, workload

MEMBER = "222222222222"


def join(world, role="MemberRole", **parameters):
    """A member account, as the StackSet leaves it."""
    stack = Stack(MEMBER_TEMPLATE, account=MEMBER, SweeperRoleArn=world.role.arn(), **parameters)
    member = world.member(MEMBER, role=stack[role]["RoleName"])
    member.role.policy = stack.policy(role)
    return member, stack


def deploy(world, *rules, settings=None, **parameters):
    """Gives the binaries the stack's variables and role. Returns a function that runs every schedule."""
    world.use_s3_store()
    policy = policy_text(*rules, regions=["us-east-1"], **settings or {})
    usual = {
        "Policy": world.parameter("/gpusweep/policy", policy),
        "SlackWebhookParameter": "/gpusweep/slack-webhook",
    }
    world.parameter("/gpusweep/slack-webhook", world.slack.url, "SecureString")
    stack = Stack(**usual | parameters)
    world.env |= stack.variables()
    world.role.policy = stack.policy("SweeperRole")

    def run_schedules(after="0s"):
        world.clock.advance(after)
        function = world.function()
        summaries = [function.invoke(event).summary for event in stack.events]
        run_schedules.log = function.stop().out
        assert refusals(world) == []
        assert all(summary["complete"] for summary in summaries), run_schedules.log
        return summaries

    run_schedules.stack = stack
    return run_schedules


def keep_by_button(world, stack, member, member_stack, *resources):
    """With the variables and roles of the buttons' function, and then the sweeper's again."""
    sweeper = (dict(world.env), world.role.policy, member.role.name, member.role.policy)
    for name in stack.variables():
        del world.env[name]
    world.env |= stack.variables("ButtonsFunction")
    world.role.policy = stack.policy("ButtonsRole")
    member.role.name = member_stack["ButtonsRole"]["RoleName"]
    member.role.policy = member_stack.policy("ButtonsRole")
    function = world.function()
    for each in resources:
        body = press(world, world.slack.about(each.id)[0], each.id, "keep-day").body
        function.invoke(url_event(body, signed(body, world.clock.now())))
    world.env, world.role.policy, member.role.name, member.role.policy = sweeper


def test_with_no_parameters_it_audits_every_region(world):
    world.instance()
    world.instance(region="eu-west-1")
    world.endpoint()
    Volume(world)

    summaries = deploy(world, Policy="", SlackWebhookParameter="")()

    assert sum(summary["totals"]["reclaimable"] for summary in summaries) == 4


@pytest.mark.parametrize("home", ["ssm", "s3"])
def test_a_dry_run_reads_its_policy_and_posts_its_digest(world, home):
    box = world.instance(spot="persistent", placement_group="train")
    source = {}
    if home == "s3":
        world.client("s3").create_bucket(Bucket="config")
        world.client("s3").put_object(Bucket="config", Key="ml/policy.yaml", Body=policy_text(STOP))
        source = {"Policy": "s3://config/ml/policy.yaml"}

    summaries = deploy(world, STOP, **source)()

    assert {summary["mode"] for summary in summaries} == {"dry-run"}
    assert (len(world.slack.messages), box.state, box.tags) == (1, "running", {})


def test_switched_on_it_warns_stops_and_clears_its_tag(world):
    idle, resumed = world.instance(spot="persistent", placement_group="train"), world.instance()
    run_schedules = deploy(world, STOP, rule("tag", name="label"), Apply="true", TagKeys="")

    run_schedules()
    assert "gpusweep:status" in resumed.tags
    resumed.gpu.set(80)
    run_schedules(after="3h")

    assert (idle.state, resumed.state, resumed.tags) == ("stopped", "running", {})


def test_switched_on_it_deletes_an_endpoint_and_may_put_it_back(world):
    endpoint = tuned(world)
    original = endpoint.snapshot()
    run_schedules = deploy(world, DELETE, Apply="true")

    run_schedules()
    run_schedules(after="25h")
    assert endpoint.status == "gone"
    world.run("undo", endpoint.id, "--yes")

    assert endpoint.snapshot() == original


def test_switched_on_it_deletes_a_volume_and_later_expires_its_snapshot(world):
    volume = Volume(world)
    run_schedules = deploy(world, volume_rule("delete"), Apply="true")

    for wait in ("0s", "14d1h", "7d1h"):
        run_schedules(after=wait)
    volume.finish_snapshots()
    run_schedules(after="1d")
    assert (volume.exists, len(volume.snapshots)) == (False, 1)
    run_schedules(after="31d")

    assert volume.snapshots == []


def test_switched_on_it_prunes_and_tags_checkpoints_in_the_buckets_that_it_was_given(world):
    pruned, tagged = Bucket(world), Bucket(world, "archive")
    (old, _), _ = pruned.run(), tagged.run()
    label = checkpoint_rule("tag", name="label", under=["s3://archive/"])
    buckets = "arn:aws:s3:::ml-runs,arn:aws:s3:::archive"

    deploy(world, prune_rule(), label, Apply="true", CheckpointBuckets=buckets)()

    assert (pruned.gone, tagged.gone) == (old.keys, set())
    assert "gpusweep:status" in tagged.tags("bert/checkpoint-100/optimizer.pt")


def test_the_frequent_schedule_finishes_a_resize_that_the_daily_one_began(world):
    box = workload(world, slow=True)
    key = world.aws.ec2.root_keys[box.id] = world.aws.kms.new_key("us-east-1")
    run_schedules = deploy(world, DOWNSIZE_NOW, Apply="true", KmsKeys=key.arn)

    run_schedules()
    assert box.state == "stopping"
    box.settle()
    box.machine.slow = False
    world.clock.advance("5m")
    world.function().invoke(json.loads(Stack()["FrequentSchedule"]["Target"]["Input"]))

    assert shape_of(box) == (SMALL, "running")


def test_switched_on_it_changes_the_type_of_an_auto_scaled_endpoint(world):
    endpoint = world.endpoint(variant(type="ml.g5.12xlarge"))
    endpoint.auto_scale()
    scaling = endpoint.scaling
    endpoint.traffic().set(200)
    for name in ("GPUUtilization", "GPUMemoryUtilization", "CPUUtilization", "MemoryUtilization"):
        endpoint.host(name).set(5)
    smaller = oversized_rule("downsize", resource="endpoint", to="ml.g5.xlarge", grace="0s")

    deploy(world, smaller, Apply="true")()

    assert (endpoint.types, endpoint.scaling) == ({"main": "ml.g5.xlarge"}, scaling)


def test_the_command_line_finds_the_stacks_store_by_its_parameter(world):
    box = world.instance()
    run_schedules = deploy(world, STOP, Apply="true")
    published = Stack()["StateParameter"]
    world.parameter(published["Name"], published["Value"])
    function_store = world.env.pop("GPUSWEEP_STATE")
    function_policy, world.role.policy = world.role.policy, None

    world.run("pause")
    world.role.policy = function_policy
    world.env["GPUSWEEP_STATE"] = function_store
    run_schedules()

    assert box.tags == {}
    assert [message.payload["text"] for message in world.slack.messages] == ["gpusweep is paused"]


def test_a_dry_runs_role_changes_nothing_even_if_the_function_is_told_to_act(world):
    box, endpoint, _ = world.instance(), world.endpoint(), Volume(world)
    deploy(world, STOP_NOW, DELETE | {"grace": "0s"}, volume_rule("tag"))
    world.env["GPUSWEEP_APPLY"] = "true"

    summary = world.function().invoke({}).summary

    assert not summary["complete"] and refusals(world)
    assert (box.state, box.tags, endpoint.status) == ("running", {}, "InService")
    assert {call.service for call in world.aws.mutations() if call.status == 200} == {"s3"}


def test_the_alarms_and_the_dashboard_read_what_the_schedules_publish(world):
    world.instance()
    Volume(world)
    run_schedules = deploy(world, STOP, volume_rule())
    run_schedules()
    stack = run_schedules.stack

    published = set()
    for line in (json.loads(line) for line in run_schedules.log.splitlines() if '"_aws"' in line):
        [directive] = line["_aws"]["CloudWatchMetrics"]
        dimensions = [word for name in directive["Dimensions"][0] for word in (name, line[name])]
        published |= {(directive["Namespace"], each["Name"], *dimensions) for each in directive["Metrics"]}
    widgets = json.loads(stack["Dashboard"]["DashboardBody"])["widgets"]
    charted = {tuple(row[:-1]) for widget in widgets for row in widget["properties"].get("metrics", [])}
    watched = [each["MetricStat"]["Metric"] for each in stack["IncompleteAlarm"]["Metrics"][1:]]
    alarmed = {
        (
            each["Namespace"],
            each["MetricName"],
            *(word for pair in each["Dimensions"] for word in pair.values()),
        )
        for each in [*watched, stack["SilentAlarm"]]
    }

    read = {tuple(word.replace("<Function>", "gpusweep") for word in each) for each in charted | alarmed}
    assert read == published


def test_it_reads_the_secrets_of_teams_and_the_bot_and_the_grids_file(world):
    channel, inbox = world.slack.channel(), world.slack.api.member("ml@example.com").inbox
    routed, owned = (
        world.instance(tags={"team": "research"}),
        world.instance(tags={"owner": "ml@example.com"}),
    )
    teams = {"research": world.parameter("/gpusweep/slack/research", channel.url, "SecureString")}
    world.parameter("/bot", BOT_TOKEN, "SecureString")
    world.env["GPUSWEEP_SLACK_API"] = world.slack.api.url
    hours = "hour,g/kWh\n" + "".join(f"{hour},{300 + hour}\n" for hour in range(24))
    world.client("s3").create_bucket(Bucket="config")
    world.client("s3").put_object(Bucket="config", Key="grid.csv", Body=hours)
    options = {"SlackBotTokenParameter": "/bot", "GridIntensity": "s3://config/grid.csv"}

    deploy(world, STOP, settings={"notify": {"teams": teams}}, Apply="true", **options)()

    assert channel.about(routed.id) and inbox.about(owned.id)
    assert world.aws.calls("GetObject", mentioning="grid.csv")


def test_a_member_is_swept_and_a_button_snoozes_there_through_a_role_of_its_own(world):
    member, member_stack = join(world, Apply="true", ButtonsRoleArn=world.role.arn())
    kept, idle, at_home = *member.instances(2), world.instance()
    world.parameter("/signing", SIGNING_SECRET, "SecureString")
    options = {"Apply": "true", "ManyAccounts": "true", "SlackSigningSecretParameter": "/signing"}
    run_schedules = deploy(world, STOP, settings={"accounts": "organization"}, **options)
    run_schedules()

    keep_by_button(world, run_schedules.stack, member, member_stack, kept, at_home)
    run_schedules(after="3h")

    assert (kept.state, at_home.state, idle.state) == ("running", "running", "stopped")


@pytest.mark.parametrize("is_members", [False, True])
def test_a_workload_on_eks_is_suspended_unless_a_button_snoozes_it(world, cluster, is_members):
    member, member_stack = join(world, Apply="true", ButtonsRoleArn=world.role.arn())
    cluster.move_to_eks(member if is_members else None)
    kept, idle = Deployment(cluster, "kept"), Deployment(cluster, "idle")
    world.parameter("/signing", SIGNING_SECRET, "SecureString")
    options = {"ManyAccounts": str(is_members).lower(), "SlackSigningSecretParameter": "/signing"}
    run_schedules = deploy(world, SUSPEND, settings={"clusters": [cluster.settings]}, Apply="true", **options)
    run_schedules()

    keep_by_button(world, run_schedules.stack, member, member_stack, kept)
    run_schedules(after="3h")

    assert (kept.state, idle.state) == ("up", "down")


@pytest.mark.parametrize(("access", "may_snooze"), [("read", False), ("operate", True)])
def test_people_reach_a_member_through_the_operator_role(world, access, may_snooze):
    member, _ = join(world, "OperatorRole", OperatorRoleArns=world.role.arn(), OperatorAccess=access)
    box = member.instance()
    world.policy(STOP, accounts=[MEMBER], regions=["us-east-1"])
    world.env["GPUSWEEP_MEMBER_ROLE"] = "gpusweep-member-operator"

    assert world.sweep()[box].outcome == "planned"
    world.run("doctor", "--access", "read", code=None)
    assert member.aws.calls("SimulatePrincipalPolicy") and world.aws.refusals == []
    snoozed = world.run("snooze", box.id, "1d", code=None)

    assert (snoozed.code == 0, "gpusweep:snooze-until" in box.tags) == (may_snooze, may_snooze)


@pytest.mark.parametrize(("apply", "status"), [("true", "ok"), ("false", "failed")])
def test_doctor_finds_whether_the_stacks_role_can_act_on_a_policy(world, apply, status):
    Bucket(world)
    label = rule("tag", name="label", set_tags={"cost-review": "needed"})
    rules = (STOP, label, DOWNSIZE_NOW, DELETE, volume_rule("delete"), prune_rule())
    fitted = {"CheckpointBuckets": "arn:aws:s3:::ml-runs", "TagKeys": "cost-review"}
    deploy(world, *rules, Apply=apply, **fitted)
    stacks = Role(ACCOUNT, "stack", policy=world.role.policy)
    world.aws.sts.roles.append(stacks)
    world.role.policy = None

    said = world.run("doctor", "--access", "act", "--role-arn", stacks.arn(), "--format", "json", code=None)

    [check] = (each for each in json.loads(said.out)["checks"] if each["name"] == "permissions")
    assert check["status"] == status, check
