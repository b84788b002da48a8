"""`gpusweep deploy` and `undeploy`, and the archives that carry them.

moto makes the function, roles, bucket, queue, parameter, dashboard and state machine. It skips the schedules,
the alarms, the StackSet and the buckets' policies, and cannot make a Function URL.
"""

import json
import subprocess
import tarfile
import zipfile

import pytest

from harness.checkpoints import prune_rule
from harness.deployer import CODE_BUCKET, program, script
from harness.policies import REPORT, STOP, policy_text, rule
from harness.profiles import log_in
from harness.services.cloudformation import for_moto
from harness.stack import MEMBER_TEMPLATE, load


def test_from_an_empty_account_to_a_dry_run_and_back(world, deployer):
    said = deployer.deploy()

    outputs = deployer.outputs
    function = deployer.client("lambda").get_function_configuration(FunctionName=outputs["FunctionName"])
    published = deployer.client("ssm").get_parameter(Name="/gpusweep/state")["Parameter"]["Value"]
    assert "It is a dry run" in said and deployer.sent.keys() == load()["Parameters"].keys()
    assert (function["Runtime"], function["Role"]) == ("provided.al2023", outputs["SweeperRoleArn"])
    assert function["Environment"]["Variables"]["GPUSWEEP_STATE"] == published == outputs["Store"]
    uploaded = deployer.client("s3").get_object(Bucket=CODE_BUCKET, Key=deployer.sent["CodeKey"])
    assert uploaded["Body"].read() == deployer.zip.read_bytes()

    said = deployer.run("undeploy")

    assert deployer.buckets == {published.split("/")[2]} and f"undo ID --state {published}" in said
    assert deployer.client("lambda").list_functions()["Functions"] == []
    assert "there is no stack gpusweep" in deployer.run("undeploy", code=2)


def test_the_role_is_fitted_to_the_policy_and_a_second_deployment_keeps_what_it_is_not_told(world, deployer):
    label = rule("tag", name="label", set_tags={"cost-review": "needed"})
    policy = world.policy(STOP, label, prune_rule(), accounts={"include": ["organization"], "role": "sweep"})
    world.parameter("/hook", world.slack.url, "SecureString")
    deployer.build("arm64")

    deployer.deploy("--policy", policy, "SlackWebhookParameter=/hook", "Apply=true")

    first = deployer.sent
    assert {
        "Architecture": "arm64",
        "CheckpointBuckets": "arn:aws:s3:::ml-runs",
        "ManyAccounts": "true",
        "MemberRole": "sweep",
        "TagKeys": "cost-review",
    }.items() <= first.items()
    uploaded = deployer.client("s3").get_object(Bucket=CODE_BUCKET, Key=first["Policy"].split("/", 3)[3])
    assert uploaded["Body"].read() == policy.read_bytes()
    assert deployer.outputs["StateMachineArn"].endswith(":gpusweep-sweep")

    assert "Nothing had changed. It warns and acts." in deployer.deploy()
    assert deployer.sent == first

    assert "Deployed." in deployer.deploy("RetentionDays=30")
    assert deployer.sent == first | {"RetentionDays": "30"}


@pytest.mark.parametrize(("unreserved", "reserved"), [(10, 0), (102, 2), (105, 5), (None, 5)])
def test_the_buttons_reserve_no_more_concurrency_than_the_account_can_spare(
    world, deployer, unreserved, reserved
):
    world.parameter("/signing", "secret", "SecureString")
    deployer.unreserved_concurrency = unreserved

    said = deployer.deploy("SlackSigningSecretParameter=/signing")

    assert (deployer.reserved, "note:" in said) == (reserved, unreserved != 105)
    assert "note:" not in deployer.deploy() and deployer.reserved == reserved


def test_concurrency_that_was_asked_for_and_cannot_be_had_is_refused_before_anything_is_made(world, deployer):
    world.parameter("/signing", "secret", "SecureString")
    deployer.unreserved_concurrency = 10

    for value, fix in (("3", "--set ButtonsConcurrency=0"), ("few", "a whole number")):
        assert fix in deployer.deploy(
            "SlackSigningSecretParameter=/signing", f"ButtonsConcurrency={value}", code=2
        )

    assert deployer.buckets == set()


def test_it_deploys_with_a_profile_made_by_aws_login(world, deployer):
    key = log_in(world, lasting=900)
    signatures = []

    def noting_who_signed(request):
        signatures.append(request.headers["authorization"])
        deployer.replies.clear()
        return deployer.moto.send(request)

    deployer.replies["DescribeStacks"] = noting_who_signed

    assert "Deployed." in deployer.deploy()
    assert [f"Credential={key}/" in each for each in signatures] == [True]


def test_a_mistake_is_refused_with_its_fix_before_anything_is_made(world, deployer):
    misspelt = world.write("misspelt.yaml", "version: 1\nrulez: []\n")
    elsewhere = world.policy(STOP, notify={"teams": {"research": "ssm:/hooks/research"}})

    for arguments, expected in [
        (["--policy", misspelt], "rulez"),
        (["--policy", elsewhere], "SlackTeamsPath"),
        (["Aply=true"], "did you mean `Apply`?"),
        (["SlackWebhookParameter=/absent"], "aws ssm put-parameter --name /absent --region us-east-1"),
        ([f"SlackWebhookParameter={world.slack.url}"], "never the URL"),
        (["--zip", misspelt], "make lambda"),
    ]:
        said = deployer.deploy(*arguments, code=2)
        assert expected in said and world.slack.url not in said

    assert deployer.buckets == set()


def test_a_member_role_with_a_path_is_refused_unless_another_takes_its_place(world, deployer):
    policy = world.policy(STOP, accounts={"include": ["organization"], "role": "ops/sweep"})

    said = deployer.deploy("--policy", policy, code=2)

    assert "ops/sweep" in said and "--set MemberRole=NAME" in said and deployer.buckets == set()
    deployer.deploy("--policy", policy, "MemberRole=sweep")
    assert deployer.sent["MemberRole"] == "sweep"


def test_a_rollback_fails_the_deployment_and_names_its_cause(deployer):
    deployer.cloudformation.failing = {"StateParameter": "/gpusweep/state already exists"}

    said = deployer.deploy(code=1)

    assert said.endswith("ended as ROLLBACK_COMPLETE\n  StateParameter: /gpusweep/state already exists\n")
    deployer.cloudformation.failing = {}
    assert "Deployed." in deployer.deploy()


def test_a_failed_update_names_its_own_cause_and_not_an_earlier_ones(deployer):
    deployer.deploy()

    for resource in ("Logs", "StateBucket"):
        deployer.cloudformation.failing = {resource: "AWS says no"}
        said = deployer.deploy("RetentionDays=30", code=1)
        assert said.endswith(f"ended as UPDATE_ROLLBACK_COMPLETE\n  {resource}: AWS says no\n")


def test_a_change_that_fails_its_checks_names_the_resource(deployer):
    for _ in ("made", "updated"):
        deployer.cloudformation.refused = {"Logs": "Resource of that name already exists"}
        assert "\n  Logs: Resource of that name already exists\n" in deployer.deploy("Apply=true", code=1)
        deployer.cloudformation.refused = {}
        deployer.deploy()

    assert not deployer.cloudformation.change_sets


def test_a_change_that_would_replace_the_store_is_refused(deployer):
    deployer.deploy()
    deployer.cloudformation.replaced = {"StateBucket"}

    assert "would replace StateBucket" in deployer.deploy("RetentionDays=30", code=1)
    assert "ExecuteChangeSet" not in deployer.actions


def test_a_stack_that_is_being_changed_is_left_alone(deployer):
    deployer.deploy()
    deployer.stack.status = "UPDATE_IN_PROGRESS"

    assert "try again when that has ended" in deployer.deploy(code=1)
    assert "try again when that has ended" in deployer.run("undeploy", code=1)


@pytest.mark.parametrize("answer", ["", "n\n", "yesterday\n"])
def test_without_a_yes_nothing_is_made(deployer, answer):
    said = deployer.deploy(answer=answer, code=2)

    assert "This makes the stack gpusweep in account 123456789012 in us-east-1" in said
    assert (deployer.buckets, deployer.cloudformation.stacks) == (set(), [])


def test_it_shows_what_changes_in_the_stack_and_on_the_estate_before_it_asks(world, deployer):
    box = world.instance()
    deployer.deploy("--policy", world.policy(REPORT))
    before, arguments = dict(deployer.stack.parameters), ("--policy", world.policy(STOP), "Apply=true")

    said = deployer.deploy(*arguments, answer="n\n", code=2)

    assert box.id in said and "Apply: true (was false)" in said and "Replaces the policy" in said
    assert "  Adds PermissionToAct, PermissionToScale\n" in said and "  Changes Function" in said
    assert "must tell owners, so its sweeps will fail" in said
    assert (deployer.stack.parameters, deployer.cloudformation.change_sets) == (before, {})

    said = deployer.deploy(*arguments, answer="y\n")

    assert "  UPDATE_COMPLETE PermissionToAct\n" in said and "Deployed. It warns and acts." in said


@pytest.mark.parametrize("accounts", [[], ["123456789012", "222222222222"]], ids=["one", "many"])
def test_the_first_sweep_is_a_dry_run_that_tells_nobody_and_whose_report_can_be_fetched(
    world, deployer, accounts
):
    deployer.runs_function = True
    boxes = [world.instance(), *([world.member(accounts[1]).instance()] if accounts else [])]
    policy = world.policy(rule("stop", grace="0s"), **({"accounts": accounts} if accounts else {}))
    world.parameter("/hook", world.slack.url, "SecureString")

    said = deployer.deploy("--policy", policy, "Apply=true", "SlackWebhookParameter=/hook")

    bucket, key = said.split("aws s3 cp s3://")[1].split()[0].split("/", 1)
    page = deployer.client("s3").get_object(Bucket=bucket, Key=key)["Body"].read().decode()
    assert f"It has {len(boxes)} finding" in said and "incomplete" not in said
    assert [(box.id in page, box.state) for box in boxes] == [(True, "running")] * len(boxes)
    assert world.slack.messages == []


def test_a_first_sweep_that_cannot_run_gives_the_functions_reason(world, deployer):
    deployer.runs_function = True
    policy = world.parameter("/policy", policy_text(STOP))
    world.aws.on("GetParameter").deny()

    said = deployer.deploy("--policy", policy, code=3)

    assert "Deployed." in said and "first sweep did not run" in said and "SSM parameter /policy" in said


def test_someone_who_may_deploy_but_not_invoke_leaves_the_first_sweep_to_the_schedule(deployer):
    deployer.may_invoke = False

    assert "left to the schedule" in deployer.deploy()


def test_it_upgrades_the_released_stack_and_keeps_its_store_and_parameters(world, deployer):
    world.parameter("/hook", world.slack.url, "SecureString")
    given = {"Apply": "true", "RetentionDays": "30", "SlackWebhookParameter": "/hook", "TagKeys": "review"}
    stack = deployer.release_stack(Policy=world.parameter("/policy", policy_text(STOP)), **given)
    before, store = dict(stack.parameters), stack.outputs["Store"]

    said = deployer.deploy()

    assert {name for name in before if stack.parameters[name] != before[name]} == {"CodeKey"}
    assert stack.parameters.keys() == load()["Parameters"].keys() and stack.outputs["Store"] == store
    assert (
        "Replaces the function's code" in said
        and "Removes" not in said
        and "DeleteStack" not in deployer.actions
    )


def test_no_variable_changes_the_stacks_policy_and_a_flag_gives_its_region(world, deployer):
    del world.env["AWS_REGION"]

    assert "--region" in deployer.deploy(code=2)
    assert "leave out --state" in deployer.deploy("--region", "us-east-1", "--state", "here", code=2)
    deployer.deploy("--region", "us-east-1")

    assert world.env["GPUSWEEP_POLICY"] and deployer.sent["Policy"] == ""


def test_a_stack_that_is_not_gpusweeps_is_left_alone(deployer):
    template = {"Resources": {"Queue": {"Type": "AWS::SQS::Queue"}}}
    deployer.client("cloudformation").create_stack(StackName="billing", TemplateBody=json.dumps(template))

    assert "is not the sweeper's" in deployer.deploy("--stack", "billing", code=2)
    assert "is not the sweeper's" in deployer.run("undeploy", "--stack", "billing", code=2)

    assert len(deployer.client("sqs").list_queues()["QueueUrls"]) == 1


def test_the_member_template_makes_its_role_and_is_never_taken_for_the_sweepers_stack(deployer):
    sweeper = "arn:aws:iam::999999999999:role/sweeper"

    deployer.client("cloudformation").create_stack(
        StackName="member",
        TemplateBody=for_moto(MEMBER_TEMPLATE, SweeperRoleArn=sweeper),
        Parameters=[{"ParameterKey": "SweeperRoleArn", "ParameterValue": sweeper}],
        Capabilities=["CAPABILITY_NAMED_IAM"],
    )

    assert "is not the sweeper's" in deployer.deploy("--stack", "member", code=2)
    assert "is not the sweeper's" in deployer.run("undeploy", "--stack", "member", code=2)

    role = deployer.client("iam").get_role(RoleName="gpusweep-member")["Role"]
    assert [each["Principal"] for each in role["AssumeRolePolicyDocument"]["Statement"]] == [{"AWS": sweeper}]


def test_the_archives_hold_programs_that_run_and_match_their_checksums(tmp_path):
    built, out, again = tmp_path / "bin", tmp_path / "dist", tmp_path / "again"
    assert "make release" in script("dist", "--binaries", built, "--out", out).stdout
    built.mkdir()
    for name in ("gpusweep", "gpusweep-agent", "gpusweep-host", "gpusweep-lambda"):
        (built / name).write_bytes(program("x86_64") + name.encode())

    for folder in (out, again):
        assert script("dist", "--binaries", built, "--out", folder).returncode == 0

    checked = subprocess.run(["sha256sum", "--check", again / "SHA256SUMS"], cwd=out, capture_output=True)
    assert (checked.returncode, checked.stdout.count(b": OK")) == (0, 3)
    [command], [agent], [function] = (out.glob(f"gpusweep-{each}*") for each in ("[0-9]", "agent", "lambda"))
    with tarfile.open(command) as archive:
        modes = {entry.name.split("/", 1)[1]: entry.mode for entry in archive}
        assert modes["gpusweep"] == 0o755
        assert {"LICENSE", "infra/template.yaml", "policies/audit.yaml"} < modes.keys()
        assert {"infra/kubernetes/access-entry.yaml", "infra/kubernetes/roles.yaml"} < modes.keys()
        assert "src/adapters/aws/before-stop.json" in modes
        folder = command.name.removesuffix(".tar.gz")
        for name, alone in (("gpusweep-lambda.zip", function), ("gpusweep-agent.tar.gz", agent)):
            assert archive.extractfile(f"{folder}/{name}").read() == alone.read_bytes()
    with tarfile.open(agent) as archive:
        assert {"gpusweep-agent", "gpusweep-agent.service", "install.sh"} < {*archive.getnames()}
        assert archive.extractfile("gpusweep-host").read() == (built / "gpusweep-host").read_bytes()
        assert archive.getmember("gpusweep-host").mode == 0o755
    with zipfile.ZipFile(function) as archive:
        assert archive.read("bootstrap") == (built / "gpusweep-lambda").read_bytes()
        assert archive.getinfo("bootstrap").external_attr >> 16 & 0o777 == 0o755
