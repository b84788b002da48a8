"""What `gpusweep iam` prints, read as the person who must approve it reads it."""

import json
import re

import pytest

from harness.checkpoints import prune_rule
from harness.endpoint_kinds import endpoint_rule
from harness.grants import generated
from harness.iam.coverage import EVERY_RULE, EVERY_SETTING, IMPLIED, KEY
from harness.iam.policy import Need, Policy, listed
from harness.iam.reference import resource_types, types_of
from harness.moto_server import ACCOUNT
from harness.policies import REPORT, STOP, policy_text, rule
from harness.volumes import volume_rule

STORE = "arn:aws:s3:::gpusweep-state/state"
BOX = f"arn:aws:ec2:us-east-1:{ACCOUNT}:instance/i-1"
VOLUME = f"arn:aws:ec2:us-east-1:{ACCOUNT}:volume/vol-1"
ENDPOINT = f"arn:aws:sagemaker:us-east-1:{ACCOUNT}:endpoint/search"
SNAPSHOT = "arn:aws:ec2:us-east-1::snapshot/snap-1"
CHECKPOINT = "arn:aws:s3:::ml-runs/experiments/bert/checkpoint-100/optimizer.pt"
TAGGING = {"ec2:CreateTags", "ec2:DeleteTags"}
MEMBER = "222222222222"
MAX_INLINE_POLICIES, MAX_MANAGED_POLICY = 10240, 6144  # Characters other than white space.


@pytest.fixture(autouse=True)
def everything(world):
    world.policy(*EVERY_RULE, **EVERY_SETTING)
    world.env["GPUSWEEP_STATE"] = "s3://gpusweep-state/state"


def changes(policy):
    return {each for each in policy.actions() if not re.search(r":(Decrypt|Describe|Get|List)", each)}


def size(document):
    return len(json.dumps(document, separators=(",", ":")))


def tagging(action, resource, *keys):
    return Need(action, resource, {"aws:TagKeys": list(keys)})


@pytest.mark.parametrize("role", ["sweeper", "member", "buttons"])
def test_every_action_is_real_and_is_granted_on_resources_that_it_takes(world, role):
    policy = generated(world, "operate", "--role", role, "--kms-key", KEY)

    assert world.aws.log == []
    for statement in policy.statements:
        for action in listed(statement["Action"]):
            fitting = [arn for arn in listed(statement["Resource"]) if types_of(action, arn)]
            if action in changes(policy) and statement["Effect"] == "Allow":
                assert fitting, f"{action} is not narrowed in {statement['Sid']}"
            else:
                assert fitting or statement["Resource"] in ("*", ["*"]), f"{action} can never match"
            assert action not in IMPLIED or statement["Sid"].endswith("Implied")


def test_an_action_is_granted_on_every_type_that_it_takes_but_those_that_its_calls_never_involve(world):
    policy = generated(world, "operate", "--kms-key", KEY)
    never_involved = {
        "cloudwatch:PutMetricAlarm": {"dataset"},
        "ec2:ModifyInstanceAttribute": {"security-group", "volume"},
        "iam:SimulatePrincipalPolicy": {"group"},
        "organizations:ListAccountsForParent": {"root"},
        "organizations:ListOrganizationalUnitsForParent": {"root"},
        "ssm:SendCommand": {"bucket", "managed-instance"},
    }

    ungranted = {}
    # A tagging call names one resource, of any type in its service.
    for action in (each for each in policy.actions() if not each.endswith("Tags")):
        allowing = (each for each in policy.statements if each["Effect"] == "Allow")
        arns = [arn for each in allowing if action in each["Action"] for arn in each["Resource"]]
        granted = {kind for arn in arns for kind in types_of(action, arn)}
        missing = resource_types(action).keys() - granted - {"accesspoint", "accesspointobject"}
        if missing and "*" not in arns:
            ungranted[action] = missing

    assert ungranted == never_involved


def test_settings_and_the_store_get_only_the_keys_that_are_named_and_only_through_their_services(world):
    world.policy(STOP)
    world.env["GPUSWEEP_SLACK_WEBHOOK"] = "ssm:/gpusweep/slack-webhook"

    unnamed, named = generated(world, "read"), generated(world, "read", "--kms-key", KEY)

    def decrypts(key, service):
        through = {"kms:ViaService": [f"{service}.us-east-1.amazonaws.com"]} if service else {}
        return named.allows(Need("kms:Decrypt", key, through))

    assert not [each for each in unnamed.actions() if each.startswith("kms:")]
    assert [decrypts(KEY, service) for service in ("s3", "ssm", "ec2", None)] == [True, True, False, False]
    assert not decrypts(KEY + "0", "s3")


def test_one_too_large_for_a_role_says_so_and_splits_into_managed_policies_that_add_up_to_it(world):
    world.policy(*EVERY_RULE, regions=["us-east-1", "us-west-2", "eu-west-1"])
    command = ("iam", "--access", "operate", "--account", ACCOUNT)

    whole, parts = world.run(*command), json.loads(world.run(*command, "--split").out)

    assert size(json.loads(whole.out)) > MAX_INLINE_POLICIES and "--split" in whole.err
    assert max(map(size, parts)) <= MAX_MANAGED_POLICY
    assert Policy(*parts).statements == json.loads(whole.out)["Statement"]
    world.policy(STOP)
    assert world.run(*command).err == ""


def test_read_can_write_only_reports_and_act_can_never_work_the_kill_switch(world):
    read, act, operate = (generated(world, access) for access in ("read", "act", "operate"))

    def writable(policy):
        keys = ("reports/2026/a.json", "ledger/1/a.json", "history/1/a.json", "pause.json", "../other")
        paths = (f"{STORE}/{key}".replace("state/../", "") for key in keys)
        return [policy.allows(Need("s3:PutObject", path)) for path in paths]

    assert changes(read) == {"s3:PutObject", "sts:AssumeRole"}
    assert read.actions() < act.actions() < operate.actions()
    assert writable(read) == [True, False, False, False, False]
    assert writable(act) == [True, True, True, False, False]
    assert writable(operate) == [True, True, True, True, False]
    assert not act.allows(Need("s3:DeleteObject", f"{STORE}/pause.json"))
    assert not act.allows(Need("s3:DeleteObjectVersion", CHECKPOINT))


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([REPORT, endpoint_rule(), volume_rule()], set()),
        ([rule("stop", dry_run=True)], set()),
        ([rule("tag")], TAGGING),
        ([STOP], {"ec2:StopInstances", "ec2:StartInstances", "kms:CreateGrant", *TAGGING}),
        ([prune_rule()], {"s3:DeleteObject"}),
    ],
    ids=["report", "phasing-in", "tag", "stop", "prune"],
)
def test_nothing_is_granted_for_a_rule_that_the_policy_lacks(world, rules, expected):
    world.policy(*rules, prices={"live": False})

    policy = generated(world, "act")

    assert changes(policy) - {"s3:PutObject"} == expected
    assert not {"sts", "organizations", "pricing", "iam"} & {each.split(":")[0] for each in policy.actions()}
    if rules[0]["resource"] == "instance" and len(rules) == 1:
        assert not [each for each in policy.actions() if "sagemaker" in each or "Snapshot" in each]


@pytest.mark.parametrize("role", ["sweeper", "member"])
def test_a_keep_tag_denies_every_stop_and_deletion_unless_it_says_no(world, role):
    policy = generated(world, "act", "--role", role)
    guarded = {"ec2:StopInstances": BOX, "ec2:DeleteVolume": VOLUME, "sagemaker:DeleteEndpoint": ENDPOINT}
    guarded["ec2:DeleteSnapshot"] = SNAPSHOT
    ours = {"aws:ResourceTag/gpusweep:snapshot-of": ["vol-1"]}
    decisions = {
        "explicitDeny": (["true"], ["TRUE"], [""], ["until May"], ["none"]),
        "allowed": ([], ["false"], ["False"], ["NO"], ["0"]),
    }

    for action, resource in guarded.items():
        for decision, values in decisions.items():
            for value in values:
                need = Need(action, resource, ours | {"aws:ResourceTag/gpusweep:keep": value})
                assert policy.decide(need) == decision, need
    assert policy.allows(Need("ec2:StartInstances", BOX, {"aws:ResourceTag/gpusweep:keep": ["true"]}))


def test_the_acting_role_cannot_get_around_the_keep_tag_or_beyond_its_own_things(world):
    policy = generated(world, "act", "--kms-key", KEY)
    grant = {"kms:GranteePrincipal": [f"arn:aws:iam::{ACCOUNT}:root"], "kms:GrantOperations": ["Decrypt"]}
    kept = {"aws:ResourceTag/gpusweep:keep": ["true"]}

    assert policy.allows(tagging("ec2:CreateTags", BOX, "gpusweep:status"))
    assert policy.allows(Need("s3:DeleteObject", CHECKPOINT))
    assert policy.allows(Need("kms:CreateGrant", KEY, {"kms:GrantIsForAWSResource": ["true"]}))
    allowed = filter(
        policy.allows,
        [
            *(
                Need(action, resource, kept | {"aws:TagKeys": keys})
                for keys in (["gpusweep:keep"], ["gpusweep:status", "gpusweep:keep"])
                for actions, resource in (
                    (("ec2:CreateTags", "ec2:DeleteTags"), BOX),
                    (("ec2:CreateTags", "ec2:DeleteTags"), VOLUME),
                    (("sagemaker:AddTags", "sagemaker:DeleteTags"), ENDPOINT),
                )
                for action in actions
            ),
            tagging("sagemaker:AddTags", ENDPOINT, "env"),
            tagging("ec2:CreateTags", BOX, "env"),
            tagging("ec2:DeleteTags", BOX),  # With no key, it removes them all.
            tagging("ec2:CreateTags", SNAPSHOT, "gpusweep:snapshot-of"),
            Need("ec2:DeleteSnapshot", SNAPSHOT),
            Need("ec2:ModifyInstanceAttribute", BOX, {"ec2:Attribute/UserData": ["#!/bin/sh"]}),
            Need("kms:CreateGrant", KEY, grant),
            Need("kms:CreateGrant", KEY + "0", {"kms:GrantIsForAWSResource": ["true"]}),
            Need("s3:DeleteObject", CHECKPOINT.replace("experiments", "experiments-old")),
            Need("s3:GetObject", "arn:aws:s3:::ml-runs/datasets/people.csv"),
            Need("s3:PutObject", CHECKPOINT),
            Need("ssm:GetParameter", f"arn:aws:ssm:us-east-1:{ACCOUNT}:parameter/database/password"),
            Need("sts:AssumeRole", f"arn:aws:iam::{MEMBER}:role/admin"),
        ],
    )
    assert list(allowed) == []


def test_regions_and_accounts_narrow_it(world):
    world.policy(STOP, regions=["us-east-1"], accounts=[ACCOUNT, MEMBER])

    policy = generated(world, "act")

    assert policy.allows(Need("ec2:StopInstances", BOX))
    assert not policy.allows(Need("ec2:StopInstances", BOX.replace("us-east-1", "eu-west-1")))
    role = "arn:aws:iam::{}:role/gpusweep-member"
    named = {"sts:RoleSessionName": ["gpusweep"]}
    assumable = [policy.allows(Need("sts:AssumeRole", role.format(id), named)) for id in (MEMBER, "9" * 12)]
    assert assumable == [True, False]
    at_home = generated(world, "act", "--account", ACCOUNT)
    assumable = [at_home.allows(Need("sts:AssumeRole", role.format(id), named)) for id in (MEMBER, ACCOUNT)]
    assert assumable == [True, False]
    assert not [each for each in policy.actions() if each.startswith("organizations:")]
    assert not generated(world, "act", "--account", MEMBER).allows(Need("ec2:StopInstances", BOX))


def test_a_member_gets_nothing_of_the_store_the_secrets_or_other_accounts(world):
    world.env["GPUSWEEP_SLACK_WEBHOOK"] = "ssm:/gpusweep/slack-webhook"

    member = generated(world, "act", "--role", "member")

    assert not {"sts", "organizations", "pricing"} & {each.split(":")[0] for each in member.actions()}
    assert not [each for each in member.actions() if each.startswith("ssm:GetParameter")]
    assert "gpusweep-state" not in str(member.statements)


def test_the_buttons_can_only_snooze_and_start(world):
    buttons = generated(world, "act", "--role", "buttons")

    starting = {"ec2:StartInstances", "kms:CreateGrant", "sagemaker:StartNotebookInstance"}
    assert changes(buttons) == starting | {
        "autoscaling:CreateOrUpdateTags",
        "ec2:CreateTags",
        "sagemaker:AddTags",
        "s3:PutObject",
        "sts:AssumeRole",
    }
    for action, resource in (("ec2:CreateTags", BOX), ("sagemaker:AddTags", ENDPOINT)):
        assert buttons.allows(tagging(action, resource, "gpusweep:snooze-until"))
        assert not buttons.allows(tagging(action, resource, "gpusweep:stop-at"))
    assert not buttons.allows(Need("s3:PutObject", f"{STORE}/pause.json"))


@pytest.mark.parametrize(
    ("options", "partition"),
    [
        (["--region", "us-gov-west-1"], "aws-us-gov"),
        (["--region", "cn-north-1"], "aws-cn"),
        (["--partition", "aws-cn"], "aws-cn"),
    ],
)
def test_every_arn_is_in_the_partition_of_the_regions(world, options, partition):
    printed = world.run("iam", "--access", "operate", *options).out

    assert set(re.findall(r'"arn:([^:]*):', printed)) == {partition}


def test_a_wildcard_in_a_prefix_does_not_widen_the_grant(world):
    world.policy(prune_rule(under=["s3://ml-runs/why?/"]))

    policy = generated(world, "act")

    deletable = [
        policy.allows(Need("s3:DeleteObject", f"arn:aws:s3:::ml-runs/{key}/a")) for key in ("why?", "whys")
    ]
    assert deletable == [True, False]


def test_above_a_folder_only_keep_objects_and_the_nearest_pointers_can_be_read(world):
    world.policy(prune_rule(under=["s3://ml-runs/why?/run/"]))

    policy = generated(world, "read")

    wanted = [".gpusweep-keep", "why?/.gpusweep-keep", "why?/latest", "why?/best.txt", "why?/checkpoint"]
    keys = [*wanted, "latest", "whys/latest", "why?/data.csv"]
    readable = [key for key in keys if policy.allows(Need("s3:GetObject", f"arn:aws:s3:::ml-runs/{key}"))]
    assert readable == wanted


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ([], "--access"),
        (["--access", "write"], "act"),
        (["--access", "act", "--kms-key", "alias/disks"], "alias/disks"),
        (["--access", "act", "--partition", "gov"], "gov"),
        (["--access", "act", "--policy", "broken.yaml"], "broken.yaml:"),
    ],
)
def test_bad_usage_prints_no_policy(world, options, named):
    world.write("broken.yaml", policy_text(rule("terminate")))

    result = world.run("iam", *options, code=2)

    assert (result.out, named in result.err) == ("", True)
