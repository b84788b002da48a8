"""`gpusweep doctor`: each check, how it fails, and the fix that it gives."""

import json
import shlex
from types import SimpleNamespace

import pytest

from harness.checkpoints import Bucket
from harness.endpoint_kinds import endpoint_rule
from harness.grants import generated
from harness.iam.coverage import EVERY_RULE
from harness.iam.identities import Role
from harness.iam.policy import Policy, listed
from harness.loopback import Reply
from harness.moto_server import ACCOUNT
from harness.policies import STOP, policy_text, rule
from harness.workloads import DOWNSIZE_NOW, workload

CHECKS = {
    *("credentials", "policy", "accounts", "permissions", "reading"),
    *("kms-keys", "store", "slack", "last-sweep", "metrics"),
}
RESEARCH, LOCKED = "222222222222", "444444444444"
_WORST_FIRST = ["failed", "warning", "ok"]


def doctor(world, *options, code=0):
    """Each check by name; where several share one, the worst, with all their words."""
    document = json.loads(world.run("doctor", "--format", "json", *options, code=code).out)
    checks = document["checks"]
    assert document["schema"] == 1 and {each["name"] for each in checks} <= CHECKS
    assert document["healthy"] == all(each["status"] != "failed" for each in checks)
    assert all(each["detail"] and (each["fix"] or each["status"] == "ok") for each in checks), checks
    found = {}
    for name in {each["name"] for each in checks}:
        named = [each for each in checks if each["name"] == name]
        found[name] = SimpleNamespace(
            status=min((each["status"] for each in named), key=_WORST_FIRST.index),
            **{part: "\n".join(each[part] or "" for each in named) for part in ("detail", "fix")},
        )
    return found


def failed(checks):
    return {name for name, check in checks.items() if check.status == "failed"}


def without(policy, *actions):
    for statement in policy.statements:
        statement["Action"] = [each for each in listed(statement["Action"]) if each not in actions]
    return policy


def test_a_sound_deployment_passes_every_check_and_nothing_is_changed_or_posted(world):
    world.instance()
    world.use_s3_store()
    world.policy(rule("stop", grace="2h"))
    world.invoke()
    world.role.policy = generated(world, "operate")
    stored, posts = world.store.contents(), world.slack.attempts
    world.aws.log.clear()

    checks, table = doctor(world, "--access", "act"), world.run("doctor").out

    assert {name: check.status for name, check in checks.items() if check.status != "ok"} == {}
    assert checks.keys() >= CHECKS - {"accounts", "kms-keys"} and all(name in table for name in checks)
    assert ACCOUNT in checks["credentials"].detail and "100%" in checks["metrics"].detail
    assert (world.aws.mutations(), world.store.contents(), world.slack.attempts) == ([], stored, posts)


def test_it_simulates_every_generated_action_for_the_role_behind_the_session(world):
    world.role.path = "/ops/"
    world.aws.iam.pages.size = 2
    world.use_s3_store()
    world.policy(STOP, endpoint_rule("delete"))
    # A key has a policy of its own, which the simulator does not read: the dry run tries keys.
    needed = {each for each in generated(world, "act").actions() if not each.startswith("kms:")}

    doctor(world, "--access", "act")

    calls = world.aws.calls("SimulatePrincipalPolicy")
    assert {call.params["PolicySourceArn"] for call in calls} == {world.role.arn()}
    asked = {value for call in calls for name, value in call.params.items() if name.startswith("ActionNames")}
    assert asked == needed


def test_a_missing_permission_is_named_with_the_command_that_prints_it(world):
    world.aws.iam.pages.size = 1
    world.policy(STOP)
    world.role.policy = without(generated(world, "operate"), "ec2:StartInstances", "ec2:DeleteTags")

    assert failed(doctor(world, "--access", "read")) == set()
    checks = doctor(world, "--access", "act", code=3)

    assert failed(checks) == {"permissions"}
    detail, fix = checks["permissions"].detail, checks["permissions"].fix
    assert "ec2:StartInstances" in detail and "ec2:DeleteTags" in detail and "StopInstances" not in detail
    assert "gpusweep iam --access act" in fix
    assert "".join(fix.split()) in "".join(world.run("doctor", "--access", "act", code=3).out.split())


def test_the_command_in_a_fix_prints_what_is_missing_with_no_variable_set(world):
    world.use_s3_store()
    world.parameter("/gpusweep/state", world.env.pop("GPUSWEEP_STATE"))
    policy = world.write("my policy.yaml", policy_text(STOP, regions=["us-east-1"]))
    del world.env["GPUSWEEP_POLICY"]
    function = Role(ACCOUNT, "function", policy=generated(world, "read"))
    world.aws.sts.roles.append(function)
    options = ("--policy", policy, "--region", "eu-west-1", "--access", "act", "--role-arn", function.arn())

    _, *command = shlex.split(doctor(world, *options, code=3)["permissions"].fix.split("`")[1])
    function.policy = Policy(world.run(*command).json)

    assert doctor(world, *options)["permissions"].status == "ok"


@pytest.mark.parametrize("apart", [set(), {"s3:GetLifecycleConfiguration", "sagemaker:DescribeModel"}])
def test_a_correct_role_passes_however_its_statements_mix_actions_and_types_of_resource(world, apart):
    Bucket(world)
    world.policy(*EVERY_RULE)
    world.role.policy = generated(world, "operate")
    world.aws.iam.simulated_apart = apart

    assert doctor(world, "--access", "operate")["permissions"].status == "ok"

    without(world.role.policy, "sagemaker:DescribeModel")
    detail = doctor(world, "--access", "operate", code=3)["permissions"].detail
    assert detail.endswith("lacks sagemaker:DescribeModel")


def test_an_action_that_is_allowed_on_only_some_of_its_resources_is_named_with_its_statement(world):
    world.policy(STOP, endpoint_rule("delete"))
    world.role.policy = generated(world, "operate")
    by_name = {each["Sid"]: each for each in world.role.policy.statements}
    by_name["StartLicensedInstances"]["Resource"].pop(), by_name["RestoreEndpoints"]["Resource"].pop()

    detail = doctor(world, "--access", "act", code=3)["permissions"].detail

    assert detail.endswith("lacks ec2:StartInstances (in StartLicensedInstances), sagemaker:CreateEndpoint")


def test_a_statement_that_the_simulator_will_not_take_leaves_the_others_checked(world):
    world.policy(STOP)
    world.role.policy = generated(world, "operate")
    world.aws.on("SimulatePrincipalPolicy", mentioning="license-manager").refuse("InvalidInput")

    check = doctor(world, "--access", "act")["permissions"]
    assert check.status == "warning" and "StartLicensedInstances could not be checked" in check.detail

    without(world.role.policy, "ec2:DeleteTags")
    assert "lacks ec2:DeleteTags" in doctor(world, "--access", "act", code=3)["permissions"].detail


def test_the_root_user_is_asked_for_a_role_to_check(world):
    identity = f"<Account>{ACCOUNT}</Account><Arn>arn:aws:iam::{ACCOUNT}:root</Arn>"
    body = f"<GetCallerIdentityResponse><GetCallerIdentityResult>{identity}</GetCallerIdentityResult>"
    world.aws.on("GetCallerIdentity").answer(
        lambda: Reply(200, f"{body}</GetCallerIdentityResponse>".encode())
    )

    check = doctor(world)["permissions"]

    assert (check.status, "--role-arn" in check.fix) == ("warning", True)


def test_it_checks_the_functions_role_when_given_one(world):
    world.use_s3_store()
    world.policy(STOP, DOWNSIZE_NOW, endpoint_rule("delete"))
    function = Role(ACCOUNT, "function", policy=generated(world, "read"))
    world.aws.sts.roles.append(function)

    assert doctor(world, "--access", "read", "--role-arn", function.arn())["permissions"].status == "ok"
    assert (
        "StopInstances"
        in doctor(world, "--access", "act", "--role-arn", function.arn(), code=3)["permissions"].detail
    )
    function.policy = generated(world, "act")
    assert doctor(world, "--access", "act", "--role-arn", function.arn())["permissions"].status == "ok"

    mistyped = doctor(world, "--role-arn", function.arn() + "s", code=3)["permissions"]
    assert mistyped.status == "failed" and "role/functions" in mistyped.detail


def test_when_it_may_not_simulate_it_warns_and_the_dry_run_still_finds_what_is_missing(world):
    world.instance()
    world.role.policy = without(generated(world, "read"), "cloudwatch:GetMetricData")

    checks = doctor(world, code=3)

    assert checks["permissions"].status == "warning"
    assert "iam:SimulatePrincipalPolicy" in checks["permissions"].fix
    assert checks["reading"].status == "failed" and "GetMetricData" in checks["reading"].detail


def test_each_member_is_checked_with_its_own_role_and_one_that_refuses_is_named(world):
    research, _ = world.member(RESEARCH), world.member(LOCKED, refuses=True)
    world.policy(endpoint_rule("delete"), accounts="organization")
    research.role.policy = without(
        generated(world, "operate", "--role", "member"), "sagemaker:DeleteEndpoint"
    )

    checks = doctor(world, "--access", "act", code=3)

    assert {"accounts", "permissions"} <= failed(checks)
    assert LOCKED in checks["accounts"].detail and "member.yaml" in checks["accounts"].fix
    assert RESEARCH in checks["permissions"].detail and "DeleteEndpoint" in checks["permissions"].detail


def test_a_key_that_would_leave_a_resized_instance_unable_to_start_is_named(world):
    box = workload(world)
    key = world.aws.ec2.root_keys[box.id] = world.aws.kms.new_key("us-east-1")
    world.policy(DOWNSIZE_NOW)
    world.role.policy = for_another_key = generated(
        world, "operate", "--kms-key", world.aws.kms.new_key("us-east-1").arn
    )

    check = doctor(world, "--access", "act", code=None)["kms-keys"]

    assert check.status != "ok" and key.arn in check.detail + check.fix and "--kms-key" in check.fix
    world.role.policy = generated(world, "operate", "--kms-key", key.arn)
    assert doctor(world, "--access", "act")["kms-keys"].status == "ok"

    world.aws.sts.roles.append(function := Role(ACCOUNT, "function", policy=for_another_key))
    check = doctor(world, "--access", "act", "--role-arn", function.arn(), code=None)["kms-keys"]
    assert check.status != "ok" and key.arn in check.detail, "the caller may use it, but not the function"
    assert all(call.params.get("DryRun") for call in world.aws.mutations())


@pytest.mark.parametrize("trouble", ["absent", "expired"])
def test_without_working_credentials_it_says_how_to_get_them_and_exits_1(world, trouble):
    if trouble == "absent":
        del world.env["AWS_ACCESS_KEY_ID"], world.env["AWS_SECRET_ACCESS_KEY"]
    world.aws.on().refuse("ExpiredToken", "The security token included in the request is expired", 403)

    text = world.run("doctor", code=1).text

    assert "credentials" in text and ("AWS_PROFILE" in text or "aws sso login" in text)


def test_a_bad_policy_is_a_failed_check_with_its_line_and_the_store_is_still_checked(world):
    world.write("policy.yaml", policy_text(STOP) + "  exlude: [i-0abc]\n")

    checks = doctor(world, code=3)

    assert failed(checks) == {"policy"} and "exlude" in checks["policy"].detail
    assert checks["store"].status == "ok"


def test_a_store_that_is_missing_unreadable_or_paused_is_reported(world):
    world.policy(STOP)
    world.run("pause")
    paused = doctor(world)
    assert [check.status for check in paused.values() if "gpusweep resume" in check.fix] == ["warning"]

    world.env["GPUSWEEP_STATE"] = "s3://no-such-bucket/state"
    assert "no-such-bucket" in doctor(world, code=3)["store"].detail

    del world.env["GPUSWEEP_STATE"]
    assert doctor(world, "--access", "read")["store"].status == "warning"
    check = doctor(world, "--access", "act", code=3)["store"]
    assert check.status == "failed" and "GPUSWEEP_STATE" in check.fix


def test_slack_is_posted_to_only_when_asked_and_each_channel_that_fails_is_named(world):
    vision = world.slack.channel()
    world.env["VISION_WEBHOOK"] = vision.url
    world.policy(STOP, notify={"teams": {"vision": "env:VISION_WEBHOOK"}})

    assert "--post" in str(doctor(world)["slack"])
    assert world.slack.attempts == vision.attempts == 0
    assert doctor(world, "--post")["slack"].status == "ok"
    assert (len(world.slack.messages), len(vision.messages)) == (1, 1)

    vision.go_down()
    detail = doctor(world, "--post", code=3)["slack"].detail
    assert "vision" in detail and "channel_is_archived" in detail


def test_a_webhook_that_warnings_need_and_cannot_have_is_a_failure(world):
    world.policy(STOP)
    world.env["GPUSWEEP_SLACK_WEBHOOK"] = "ssm:/gpusweep/absent"
    assert "/gpusweep/absent" in doctor(world, code=3)["slack"].detail

    del world.env["GPUSWEEP_SLACK_WEBHOOK"]
    check = doctor(world, "--access", "act", code=3)["slack"]
    assert check.status == "failed" and "GPUSWEEP_SLACK_WEBHOOK" in check.fix

    world.policy(STOP, notify={"warn_by": "tag"})
    assert doctor(world, "--access", "act")["slack"].status != "failed"


def test_the_last_sweeps_age_and_whether_it_was_complete_are_told(world):
    world.use_s3_store()
    assert doctor(world)["last-sweep"].status == "warning"

    world.aws.on("DescribeInstances", times=1).deny()
    world.invoke()
    assert doctor(world, code=None)["last-sweep"].status != "ok"

    world.clock.advance("15m")
    world.invoke()
    world.clock.advance("10m")
    fresh = doctor(world)["last-sweep"]
    assert fresh.status == "ok" and "10m" in fresh.detail

    world.clock.advance("3d")
    stale = doctor(world, code=None)["last-sweep"]
    assert stale.status != "ok" and "3d" in stale.detail


def test_metric_coverage_is_by_dollars_and_counts_a_resource_once(world):
    world.instances(3)  # $0.42 an hour each.
    world.instance("g5g.16xlarge", source=None)  # $2.744.
    world.policy(STOP, rule(name="again"))

    check = doctor(world, code=None)["metrics"]

    assert check.status != "ok" and "31%" in check.detail and "agent" in check.fix
