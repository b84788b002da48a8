"""What the files in infra/ say, whatever their parameters."""

import itertools
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from harness.iam.policy import EXPLICIT_DENY, Need, listed
from harness.moto_server import ACCOUNT
from harness.processes import REPOSITORY, binary
from harness.stack import MEMBER_TEMPLATE, TEMPLATE, Stack, load
from harness.stores import S3Store

INFRA = REPOSITORY / "infra"
ACCESS_ENTRY = INFRA / "kubernetes/access-entry.yaml"
STORE = f"arn:aws:s3:::{S3Store.bucket}/state"
INSTANCE = f"arn:aws:ec2:us-east-1:{ACCOUNT}:instance/i-0"
SWEEPER, BUTTONS, PEOPLE = (
    f"arn:aws:iam::999999999999:role/{name}" for name in ("sweeper", "buttons", "people")
)
LISTS = {
    "CheckpointBuckets": ",".join(f"arn:aws:s3:::training-checkpoints-team-{n:04}" for n in range(20)),
    "KmsKeys": ",".join(f"arn:aws:kms:ap-southeast-2:{ACCOUNT}:key/{n:036}" for n in range(10)),
    "TagKeys": "cost-review,retention",
}
EVERY_OPTION = LISTS | {
    "AlarmTopic": f"arn:aws:sns:us-east-1:{ACCOUNT}:alarms",
    "GridIntensity": "s3://config/grid.csv",
    "ManyAccounts": "true",
    "Policy": "ssm:/gpusweep/policy",
    "SlackBotTokenParameter": "/gpusweep/slack-bot-token",
    "SlackSigningSecretParameter": "/gpusweep/slack-signing-secret",
    "SlackWebhookParameter": "/gpusweep/slack-webhook",
}
WORKSPACES = [f"arn:aws:aps:us-west-2:{ACCOUNT}:workspace/ws-{n:036}" for n in range(20)]
TOKENS = [f"arn:aws:ssm:us-east-1:{ACCOUNT}:parameter/monitoring/token-{n}" for n in range(20)]
PROMETHEUS = {"PrometheusWorkspaces": ",".join(WORKSPACES), "PrometheusTokens": ",".join(TOKENS)}
VPC = {"SubnetIds": "subnet-0a,subnet-0b", "SecurityGroupIds": "sg-0c"}
EVERY_ROLE = LISTS | {"ButtonsRoleArn": BUTTONS, "OperatorRoleArns": PEOPLE, "OperatorAccess": "operate"}


def member(**parameters):
    return Stack(MEMBER_TEMPLATE, SweeperRoleArn=SWEEPER, **parameters)


def roles(stack):
    return [name for name, each in stack.resources.items() if each["Type"] == "AWS::IAM::Role"]


def writes(stack, role):
    """Each action that is allowed and does not only read, with its resources."""
    found = {}
    for statement in stack.statements(role):
        for action in listed(statement["Action"]):
            if statement["Effect"] == "Allow" and not re.search(
                r":(Decrypt|Describe|Get|List|Simulate)", action
            ):
                found.setdefault(action, set()).update(listed(statement["Resource"]))
    return found


def permissions(*arguments):
    script = [sys.executable, INFRA / "tools/permissions.py", "--gpusweep", binary("gpusweep")]
    return subprocess.run([*script, *arguments], capture_output=True, text=True)


def test_every_template_passes_cfn_lint_which_does_look_inside_the_state_machine(tmp_path):
    misspelt = tmp_path / "misspelt.yaml"
    misspelt.write_text(TEMPLATE.read_text().replace("OutputPath: $.StatusCode", "OutPath: $.StatusCode"))
    # I3510: each action suits its statement's resources.
    cfn_lint = [Path(sys.executable).with_name("cfn-lint"), "--format", "json", "--include-checks", "I3510"]
    templates = [*INFRA.glob("*.yaml"), ACCESS_ENTRY, misspelt]

    linted = subprocess.run([*cfn_lint, "--", *templates], capture_output=True)

    found = {(Path(each["Filename"]).name, each["Rule"]["Id"]) for each in json.loads(linted.stdout)}
    assert found == {("misspelt.yaml", "E3601")}, linted.stdout.decode()


def test_the_roles_statements_are_what_gpusweep_iam_prints():
    checked = permissions("--check")

    assert (checked.returncode, checked.stderr) == (0, "")


def test_a_statement_edited_by_hand_is_caught_and_put_right(tmp_path):
    block = re.search(
        r" *# BEGIN generated: member buttons.*?# END generated\n", MEMBER_TEMPLATE.read_text(), re.S
    )[0]
    edited = tmp_path / "member.yaml"
    edited.write_text(block.replace("ec2:CreateTags", "ec2:StopInstances"))

    checked = permissions("--check", edited)
    assert checked.returncode == 1 and "make permissions" in checked.stderr
    permissions(edited)

    assert edited.read_text() == block


def test_every_mix_of_options_refers_only_to_what_it_makes():
    mixed = ["AlarmTopic", "ManyAccounts", "SlackSigningSecretParameter"]
    for apply, *chosen in itertools.product(["false", "true"], *([None, name] for name in mixed)):
        stack = Stack(Apply=apply, **{name: EVERY_OPTION[name] for name in chosen if name})
        assert ("PermissionToAct" in stack.resources) == (apply == "true")
    for apply, people, access in itertools.product(["false", "true"], ["", PEOPLE], ["read", "operate"]):
        stack = member(Apply=apply, OperatorRoleArns=people, OperatorAccess=access)
        assert all(policy["Roles"] for policy in stack.of_type("AWS::IAM::Policy"))


def test_twenty_buckets_and_ten_keys_fit_within_the_limits_of_aws():
    def size(document):
        return len(json.dumps(document, separators=(",", ":")))

    # Room for the names that AWS chooses, which are longer than their stand-ins here.
    spare = 600
    acting = {"Apply": "true", "AskHosts": "true"}
    for stack in (Stack(**acting | EVERY_OPTION | PROMETHEUS | VPC), member(**acting | EVERY_ROLE)):
        for role in roles(stack):
            inline, managed = stack.inline_policies(role), stack.managed_policies(role)
            assert len(managed) <= 10 and sum(map(size, inline)) <= 10_240 - spare
            assert all(size(each) <= 6_144 - spare for each in managed)
            for document in inline + managed:
                sids = [each["Sid"] for each in document["Statement"] if "Sid" in each]
                assert document["Statement"] and len(set(sids)) == len(sids)
    # The sweeper's template is uploaded to S3. The members' is sent in the request.
    assert TEMPLATE.stat().st_size <= 1_000_000 and MEMBER_TEMPLATE.stat().st_size <= 51_200


def test_the_first_releases_parameters_and_resources_keep_their_meaning():
    template = load()
    defaults = {name: spec.get("Default") for name, spec in template["Parameters"].items()}
    required = {name for name, default in defaults.items() if default is None}
    released = {"Policy": "", "SlackWebhookParameter": "", "CheckpointBuckets": "", "KmsKeys": ""}
    # CloudFormation would refuse a new type, or replace a resource that gained a name.
    kept = {"StateBucket": "S3::Bucket", "SweeperRole": "IAM::Role", "PermissionToAct": "IAM::Policy"}
    stack = Stack(Apply="true")

    assert required == {"CodeBucket", "CodeKey"}
    assert (released | {"Apply": "false", "RetentionDays": 90}).items() <= defaults.items()
    assert {name: stack.resources[name]["Type"].removeprefix("AWS::") for name in kept} == kept
    assert not {"BucketName", "RoleName"} & {*stack["StateBucket"], *stack["SweeperRole"]}
    assert stack.resources["StateBucket"]["DeletionPolicy"] == "Retain"
    # Those stacks never said which keys their policy's set_tags has.
    tagging = Need("ec2:CreateTags", INSTANCE, {"aws:TagKeys": ["cost-review"]})
    assert stack.policy("SweeperRole").allows(tagging)


def test_in_a_dry_run_the_roles_can_write_only_logs_and_reports():
    stack = Stack(**EVERY_OPTION)

    assert writes(stack, "SweeperRole") == {
        "logs:CreateLogStream": {"<Logs.Arn>"},
        "logs:PutLogEvents": {"<Logs.Arn>"},
        "sqs:SendMessage": {"<DeadLetters.Arn>"},
        "s3:PutObject": {
            f"{STORE}/{key}"
            for key in ("digest*", "missed/*", "prices/*", "reports/*", "runs/*", "trend/*", "zones/*")
        },
        "sts:AssumeRole": {"arn:aws:iam::*:role/gpusweep-member"},
    }
    assert stack.variables()["GPUSWEEP_APPLY"] == "false"
    assert "sts:AssumeRole" not in writes(Stack(), "SweeperRole")
    assert writes(member(**EVERY_ROLE), "MemberRole") == {}
    assert writes(member(Apply="true", **EVERY_ROLE | {"OperatorAccess": "read"}), "OperatorRole") == {}


@pytest.mark.parametrize("role", ["SweeperRole", "MemberRole"])
def test_switched_on_a_role_cannot_touch_what_is_kept_or_lift_the_keep_or_a_pause(role):
    stack = Stack(Apply="true", **EVERY_OPTION) if role == "SweeperRole" else member(Apply="true", **LISTS)
    policy = stack.policy(role)
    kept = {f"{of}:ResourceTag/gpusweep:keep": ["true"] for of in ("aws", "ec2")}
    checkpoint = "arn:aws:s3:::training-checkpoints-team-0019/run/step-1.pt"

    assert policy.allows(Need("ec2:StopInstances", INSTANCE))
    assert policy.decide(Need("ec2:StopInstances", INSTANCE, kept)) == EXPLICIT_DENY
    for action in ("ec2:CreateTags", "ec2:DeleteTags"):
        assert not policy.allows(Need(action, INSTANCE, {"aws:TagKeys": ["gpusweep:keep"]}))
    assert policy.allows(Need("ec2:CreateTags", INSTANCE, {"aws:TagKeys": ["gpusweep:status", "retention"]}))
    assert policy.allows(Need("s3:DeleteObject", checkpoint))
    assert not policy.allows(Need("s3:DeleteObject", "arn:aws:s3:::another/run/step-1.pt"))
    assert not policy.allows(Need("s3:PutObject", f"{STORE}/pause.json"))
    assert not {"s3:DeleteObjectVersion", "ec2:TerminateInstances", "iam:PassRole"} & policy.actions()
    assert not any("*" in action for action in policy.actions())


def test_each_member_role_trusts_one_party_and_exists_only_when_that_is_named():
    stack = member(**EVERY_ROLE)

    trusted = {
        stack[role]["RoleName"]: [
            each["Principal"] for each in stack[role]["AssumeRolePolicyDocument"]["Statement"]
        ]
        for role in roles(stack)
    }

    assert trusted == {
        "gpusweep-member": [{"AWS": SWEEPER}],
        "gpusweep-member-buttons": [{"AWS": BUTTONS}],
        "gpusweep-member-operator": [{"AWS": [PEOPLE]}],
    }
    assert roles(member()) == ["MemberRole"]
    own, other = (f"arn:aws:iam::{ACCOUNT}:role/{name}" for name in ("gpusweep-member", "admin"))
    policy = stack.policy("MemberRole")
    assert [policy.allows(Need("iam:SimulatePrincipalPolicy", arn)) for arn in (own, other)] == [True, False]


def test_with_buttons_off_nothing_can_be_called_from_outside():
    off = Stack(Apply="true", **EVERY_OPTION | {"SlackSigningSecretParameter": ""})
    on = Stack(**EVERY_OPTION)

    assert off.of_type("AWS::Lambda::Url") == off.of_type("AWS::Lambda::Permission") == []
    assert (off.variables()["GPUSWEEP_SLACK_BUTTONS"], "ButtonsUrl" in off.outputs) == ("false", False)
    assert [each["TargetFunctionArn"] for each in on.of_type("AWS::Lambda::Url")] == ["<ButtonsFunction.Arn>"]
    assert {each["FunctionName"] for each in on.of_type("AWS::Lambda::Permission")} == {"<ButtonsFunction>"}
    assert on["TheUrlMayInvoke"]["InvokedViaFunctionUrl"] is True
    assert "GPUSWEEP_SLACK_SIGNING_SECRET" not in on.variables()


def test_the_buttons_roles_only_snooze_and_start():
    stack, members = Stack(Apply="true", **EVERY_OPTION), member(Apply="true", **EVERY_ROLE)
    own = writes(stack, "ButtonsRole")
    tagging = {"autoscaling:CreateOrUpdateTags", "ec2:CreateTags", "sagemaker:AddTags"}
    changing = tagging | {"ec2:StartInstances", "sagemaker:StartNotebookInstance", "kms:CreateGrant"}
    notebook = f"arn:aws:sagemaker:us-east-1:{ACCOUNT}:notebook-instance/lab"
    group = f"arn:aws:autoscaling:us-east-1:{ACCOUNT}:autoScalingGroup:1:autoScalingGroupName/workers"

    assert own.pop("s3:PutObject") == {f"{STORE}/presses/*"}
    assert own.pop("sts:AssumeRole") == {"arn:aws:iam::*:role/gpusweep-member-buttons"}
    assert own.keys() == changing | {"logs:CreateLogStream", "logs:PutLogEvents"}
    assert writes(members, "ButtonsRole").keys() == changing
    for policy in (stack.policy("ButtonsRole"), members.policy("ButtonsRole")):
        for action, arn in (
            ("ec2:CreateTags", INSTANCE),
            ("sagemaker:AddTags", f"arn:aws:sagemaker:us-east-1:{ACCOUNT}:endpoint/chat"),
            ("sagemaker:AddTags", notebook),
            ("autoscaling:CreateOrUpdateTags", group),
        ):
            tries = (["gpusweep:snooze-until"], ["gpusweep:snooze-until", "gpusweep:stop-at"], ["team"])
            allowed = [policy.allows(Need(action, arn, {"aws:TagKeys": keys})) for keys in tries]
            assert allowed == [True, False, False]
        statuses = ("stopped by gpusweep at 2026-03-02T09:00Z", "will be stopped when idle", None)
        tags = [
            {f"{of}:ResourceTag/gpusweep:status": [text] for of in ("aws", "ec2") if text}
            for text in statuses
        ]
        for action, arn in (("ec2:StartInstances", INSTANCE), ("sagemaker:StartNotebookInstance", notebook)):
            assert [policy.allows(Need(action, arn, own)) for own in tags] == [True, False, False]


def test_the_role_queries_only_the_workspaces_and_reads_only_the_tokens_that_it_was_given():
    given, by_default = Stack(**PROMETHEUS).policy(), Stack().policy()

    for action, arn in (("aps:QueryMetrics", WORKSPACES[-1]), ("ssm:GetParameter", TOKENS[-1])):
        assert given.allows(Need(action, arn))
        assert not given.allows(Need(action, f"{arn}0")) and not by_default.allows(Need(action, arn))


def test_every_role_may_describe_its_own_accounts_clusters_and_do_nothing_else_in_eks():
    own, other = (f"arn:aws:eks:eu-west-1:{account}:cluster/ml" for account in (ACCOUNT, "999999999999"))
    policies = [Stack().policy(), member().policy("MemberRole")]
    stack, members = Stack(Apply="true", **EVERY_OPTION), member(Apply="true", **EVERY_ROLE)
    policies += [stack.policy(), stack.policy("ButtonsRole"), *map(members.policy, roles(members))]

    for policy in policies:
        assert [policy.allows(Need("eks:DescribeCluster", arn)) for arn in (own, other)] == [True, False]
        assert {action for action in policy.actions() if action.startswith("eks:")} == {"eks:DescribeCluster"}


@pytest.mark.parametrize("address", ["", "ssm:/gpusweep/policy", "s3://config/policy.yaml"])
def test_the_buttons_are_told_of_the_policy_and_may_read_no_other_setting(address):
    stack = Stack(**EVERY_OPTION | {"Policy": address})
    parameters = f"arn:aws:ssm:us-east-1:{ACCOUNT}:parameter"
    reads = {
        "ssm:/gpusweep/policy": Need("ssm:GetParameter", f"{parameters}/gpusweep/policy"),
        "s3://config/policy.yaml": Need("s3:GetObject", "arn:aws:s3:::config/policy.yaml"),
        "the webhook": Need("ssm:GetParameter", f"{parameters}/gpusweep/slack-webhook"),
        "the grid": Need("s3:GetObject", "arn:aws:s3:::config/grid.csv"),
    }
    policy, key = stack.policy("ButtonsRole"), LISTS["KmsKeys"].split(",")[0]

    assert stack.variables("ButtonsFunction")["GPUSWEEP_POLICY"] == address
    assert {name for name, need in reads.items() if policy.allows(need)} == {address} - {""}
    assert all(each["Statement"] for each in stack.inline_policies("ButtonsRole"))
    ways = ({"kms:ViaService": [f"{service}.us-east-1.amazonaws.com"]} for service in ("ssm", "s3", "ec2"))
    assert [policy.allows(Need("kms:Decrypt", key, way)) for way in ways] == [True, True, False]


def test_an_access_entry_puts_a_role_in_the_shipped_groups_and_in_the_acting_one_only_if_told():
    def entries(**parameters):
        stack = Stack(ACCESS_ENTRY, ClusterName="ml", RoleArn=SWEEPER, **parameters)
        made = stack.of_type("AWS::EKS::AccessEntry")
        assert all(each["ClusterName"] == "ml" and "AccessPolicies" not in each for each in made)
        return {each["PrincipalArn"]: {*each["KubernetesGroups"]} for each in made}

    shipped = yaml.safe_load_all(ACCESS_ENTRY.with_name("roles.yaml").read_text())
    bound = {subject["name"] for each in shipped for subject in each.get("subjects", [])}

    assert entries() == {SWEEPER: {"gpusweep-read"}}
    assert entries(ButtonsRoleArn=BUTTONS) == {SWEEPER: {"gpusweep-read"}, BUTTONS: {"gpusweep-read"}}
    assert entries(ButtonsRoleArn=BUTTONS, Apply="true") == {SWEEPER: bound, BUTTONS: bound}


def test_only_the_sweep_joins_the_vpc_and_its_code_cannot_touch_a_network_interface():
    stack = Stack(**EVERY_OPTION | VPC)
    from_the_code = {"lambda:SourceFunctionArn": [f"arn:aws:lambda:us-east-1:{ACCOUNT}:function:sweep"]}
    added = stack.policy().actions() - Stack(**EVERY_OPTION).policy().actions()

    assert stack["Function"]["VpcConfig"] == {name: value.split(",") for name, value in VPC.items()}
    assert "VpcConfig" not in stack["ButtonsFunction"] | Stack()["Function"]
    assert {"ec2:CreateNetworkInterface", "ec2:DeleteNetworkInterface", "ec2:DescribeSubnets"} < added
    for action in added:
        assert stack.policy().allows(Need(action))
        assert stack.policy().decide(Need(action, "*", from_the_code)) == EXPLICIT_DENY
    with pytest.raises(AssertionError, match="SubnetIds needs SecurityGroupIds"):
        Stack(SubnetIds=VPC["SubnetIds"])


def test_in_another_partition_no_arn_names_the_usual_one():
    options = {name: value for name, value in EVERY_OPTION.items() if "arn:" not in value}
    stacks = (
        Stack(partition="aws-us-gov", Apply="true", **options),
        Stack(
            MEMBER_TEMPLATE,
            partition="aws-us-gov",
            SweeperRoleArn=SWEEPER.replace("aws", "aws-us-gov"),
            Apply="true",
        ),
    )

    assert {name for each in stacks for name in re.findall(r"arn:([\w-]+):", str(each.resources))} == {
        "aws-us-gov"
    }


@pytest.mark.parametrize(("many", "target"), [("false", "<Function.Arn>"), ("true", "<FanOut>")])
def test_a_failed_sweep_is_never_retried_but_is_kept_and_raises_an_alarm(many, target):
    stack = Stack(ManyAccounts=many, AlarmTopic=EVERY_OPTION["AlarmTopic"])

    assert stack["NoRetries"]["MaximumRetryAttempts"] == 0
    assert stack["NoRetries"]["DestinationConfig"]["OnFailure"]["Destination"] == "<DeadLetters.Arn>"
    for schedule in (each["Target"] for each in stack.of_type("AWS::Scheduler::Schedule")):
        assert (schedule["Arn"], schedule["RetryPolicy"]["MaximumRetryAttempts"]) == (target, 0)
        assert schedule["DeadLetterConfig"]["Arn"] == "<DeadLetters.Arn>"
    assert set().union(*writes(stack, "SchedulerRole").values()) == {target, "<DeadLetters.Arn>"}
    assert stack["FailedAlarm"]["Dimensions"][0]["Value"] == target.replace(".Arn", "")
    told = [alarm["AlarmActions"] for alarm in stack.of_type("AWS::CloudWatch::Alarm")]
    assert told == [[EVERY_OPTION["AlarmTopic"]]] * 3


def test_each_condition_is_on_exactly_one_schedule():
    schema = json.loads((REPOSITORY / "policies/policy.schema.json").read_text())
    conditions = schema["properties"]["rules"]["items"]["properties"]["when"]["enum"]

    assert sorted(word for event in Stack().events for word in event["only"]) == sorted(conditions)


def test_each_state_is_reached_and_leads_to_one_that_exists():
    """cfn-lint checks neither."""
    whole = Stack(ManyAccounts="true")["FanOut"]["Definition"]

    for machine in (whole, whole["States"]["SweepScopes"]["ItemProcessor"]):
        states = machine["States"].values()
        exits = [*states, *(catcher for state in states for catcher in state.get("Catch", []))]
        assert all(("Next" in state) != ("End" in state) for state in states)
        reached = {machine["StartAt"], *(each["Next"] for each in exits if "Next" in each)}
        assert reached == machine["States"].keys()


def test_a_scope_waits_its_turn_for_a_whole_sweep_in_an_account_with_little_concurrency():
    stack = Stack(ManyAccounts="true")
    scope = stack["FanOut"]["Definition"]["States"]["SweepScopes"]["ItemProcessor"]["States"]["SweepScope"]

    [retry] = (each for each in scope["Retry"] if "Lambda.TooManyRequestsException" in each["ErrorEquals"])

    delays = (retry["IntervalSeconds"] * 2**tries for tries in range(retry["MaxAttempts"]))
    assert (
        sum(min(delay, retry.get("MaxDelaySeconds", delay)) for delay in delays)
        > stack["Function"]["Timeout"]
    )


def test_the_state_machines_role_can_run_its_map():
    stack = Stack(ManyAccounts="true")
    machine = stack["FanOut"]
    name, label = machine["StateMachineName"], machine["Definition"]["States"]["SweepScopes"]["Label"]
    states = f"arn:aws:states:us-east-1:{ACCOUNT}"

    policy = stack.policy("FanOutRole")
    assert policy.allows(Need("states:StartExecution", f"{states}:stateMachine:{name}"))
    assert policy.allows(Need("states:DescribeExecution", f"{states}:execution:{name}/{label}:0"))
    assert policy.allows(Need("s3:GetObject", f"{STORE}/runs/RUN/scopes.json"))


def test_the_terraform_module_passes_every_parameter_and_gives_every_output():
    main, variables, outputs = (
        (INFRA / f"terraform/{name}.tf").read_text() for name in ("main", "variables", "outputs")
    )
    passed = dict(re.findall(r"^    ([A-Z]\w+) += .*?(?:var|local)\.(\w+)", main, re.MULTILINE))
    declared = dict(re.findall(r'variable "(\w+)" \{.*?^  type += (\S+)', variables, re.S | re.M))

    # Only `gpusweep deploy` reads MemberStackSet.
    parameters = {name: spec for name, spec in load()["Parameters"].items() if name != "MemberStackSet"}
    in_snake_case = {name: re.sub(r"\B([A-Z])", r"_\1", name).lower() for name in parameters}
    assert passed == in_snake_case | dict.fromkeys(["SaveFolders", "SaveBuckets", "SavePrefixes"], "save_to")
    assert declared.keys() - {"name", "tags"} == set(passed.values())
    for name, spec in parameters.items():
        assert (declared[passed[name]] == "list(string)") == (spec["Type"] == "CommaDelimitedList")
    assert set(re.findall(r'outputs, "(\w+)"', outputs)) == load()["Outputs"].keys() - {"MemberStackSet"}
    assert (INFRA / "terraform" / re.search(r'file\("\$\{path.module\}/(.+)"\)', main)[1]).samefile(TEMPLATE)
    assert re.search(r"template_url += .*aws_s3_object.template.key", main) and "template_body" not in main


def test_the_slack_app_can_post_and_find_an_owner_and_has_no_url_to_call():
    manifest = yaml.safe_load((INFRA / "slack/manifest.yaml").read_text())

    scopes = {"incoming-webhook", "chat:write", "users:read", "users:read.email"}
    assert set(manifest["oauth_config"]["scopes"]["bot"]) == scopes
    assert manifest["settings"]["interactivity"] == {"is_enabled": False}
