"""What `InstallAgent` makes in both templates, and what `gpusweep deploy` fills in for it."""

import hashlib
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from harness.deployer import CODE_BUCKET
from harness.iam.policy import Need, Policy
from harness.loopback import Reply
from harness.moto_server import ACCOUNT, boto_client
from harness.policies import STOP
from harness.processes import REPOSITORY
from harness.stack import MEMBER_TEMPLATE, TEMPLATE, Stack, load

KEY = "gpusweep/gpusweep/0123/gpusweep-agent.tar.gz"
ARCHIVE = {"AgentArchive": f"https://s3.us-east-1.amazonaws.com/code/{KEY}", "AgentSha256": "0" * 64}
ON = ARCHIVE | {"InstallAgent": "true"}
OPT_IN_REGION = "ap-east-1"
ORGANIZATION = "o-abcde12345"
MEMBER = "222222222222"
DENIED = Reply(
    403, b"<Response><Errors><Error><Code>UnauthorizedOperation</Code></Error></Errors></Response>"
)


@pytest.fixture(params=[TEMPLATE, MEMBER_TEMPLATE], ids=lambda path: path.name)
def stack(request):
    """Makes a stack from each template in turn."""
    required = (
        {} if request.param == TEMPLATE else {"SweeperRoleArn": "arn:aws:iam::999999999999:role/sweeper"}
    )
    return lambda **parameters: Stack(request.param, **required, **parameters)


def downloads(policy, **context):
    """Whether it may read this release, an older one and the stack's policy, and list one key or all."""
    keys = (KEY, KEY.replace("0123", "4567"), "gpusweep/gpusweep/0123/policy.yaml")
    return [
        *(policy.allows(Need("s3:GetObject", f"arn:aws:s3:::code/{key}", context)) for key in keys),
        *(
            policy.allows(Need("s3:ListBucket", "arn:aws:s3:::code", context | {"s3:prefix": [prefix]}))
            for prefix in (f"{KEY}/", "gpusweep/")
        ),
    ]


def test_it_is_off_by_default_and_cannot_be_on_without_an_archive(stack):
    assert not [name for name in stack().resources | stack(**ARCHIVE).resources if "Agent" in name]
    for missing in ARCHIVE:
        with pytest.raises(AssertionError, match="needs AgentArchive and AgentSha256"):
            stack(**ON | {missing: ""})


@pytest.mark.parametrize(("given", "regions"), [("", ["us-east-1"]), ("eu-west-1,us-west-2", None)])
def test_each_region_gets_the_document_and_an_association_for_the_tag(stack, given, regions):
    made = stack(**ON, AgentRegions=given)

    [group] = made["AgentInstallers"]["StackInstancesGroup"]
    document, association = (made.regional("AgentInstallers")[name] for name in ("Document", "Association"))
    assert group == {"DeploymentTargets": {"Accounts": [ACCOUNT]}, "Regions": regions or given.split(",")}
    assert document["Content"] == yaml.safe_load((REPOSITORY / "infra/agent/ssm-document.yaml").read_text())
    assert association["Targets"] == [{"Key": "tag:gpusweep-agent", "Values": ["true"]}]
    assert association["Parameters"]["Archive"] == [ARCHIVE["AgentArchive"]]


def test_the_regions_template_passes_cfn_lint(tmp_path):
    regional = tmp_path / "regional.yaml"
    regional.write_text(Stack(**ON)["AgentInstallers"]["TemplateBody"])

    linted = subprocess.run([Path(sys.executable).with_name("cfn-lint"), regional], capture_output=True)

    assert linted.returncode == 0, linted.stdout.decode()


def test_both_templates_take_the_same_values_and_name_their_installers_apart():
    own, members = load(), load(MEMBER_TEMPLATE)

    for name in (name for name in members["Parameters"] if re.search("Agent|Save|Hosts", name)):
        assert own["Parameters"][name] | {"Description": ""} == members["Parameters"][name] | {
            "Description": ""
        }
    names = {each["Resources"]["AgentInstallers"]["Properties"]["StackSetName"] for each in (own, members)}
    # The last is the one that people make by hand.
    assert len(names | {"gpusweep-agent"}) == 3


def test_the_instances_roles_may_download_the_agent_and_publish_and_nothing_else(stack):
    made = stack(**ON, AgentRoles="training,notebooks")["AgentPolicy"]
    policy = Policy(made["PolicyDocument"])

    assert made["Roles"] == ["training", "notebooks"] and "Roles" not in stack(**ON)["AgentPolicy"]
    assert policy.actions() == {"cloudwatch:PutMetricData", "s3:GetObject", "s3:ListBucket"}
    assert downloads(policy) == [True, True, False, True, False]
    publishing = (
        Need("cloudwatch:PutMetricData", "*", {"cloudwatch:namespace": [n]}) for n in ("GpuSweep", "App")
    )
    assert [*map(policy.allows, publishing)] == [True, False]


def test_only_cloudformation_can_set_it_up_and_only_with_its_own_document(stack):
    made = stack(**ON)
    policy = made.policy("AgentSetupRole")
    documents = f"arn:aws:ssm:eu-west-1:{ACCOUNT}:document"

    trusted = [
        each["Principal"]
        for role in ("AgentAdminRole", "AgentSetupRole")
        for each in made[role]["AssumeRolePolicyDocument"]["Statement"]
    ]
    assert trusted == [{"Service": "cloudformation.amazonaws.com"}, {"AWS": "<AgentAdminRole.Arn>"}]
    for action in ("ssm:CreateDocument", "ssm:UpdateDocument", "ssm:CreateAssociation"):
        assert policy.allows(
            Need(action, f"{documents}/{made.regional('AgentInstallers')['Document']['Name']}")
        )
        assert not policy.allows(Need(action, f"{documents}/AWS-RunShellScript"))


def test_the_instances_policy_outlives_the_stack_for_the_sake_of_their_saved_files(stack):
    assert stack(**ON).resources["AgentPolicy"]["DeletionPolicy"] == "Retain"


def test_the_sweepers_role_gains_nothing():
    assert Stack(**ON, Apply="true").statements() == Stack(Apply="true").statements()


@pytest.mark.parametrize("install", ["true", "false"])
def test_the_bucket_shares_only_the_agent_and_only_with_its_readers(install):
    def shared(readers):
        made = Stack(**ARCHIVE, InstallAgent=install, AgentReaders=readers)["AgentBucketPolicy"]
        statements = made["PolicyDocument"]["Statement"]
        principals = [each.pop("Principal")["AWS"] for each in statements]
        assert made["Bucket"] == "code"
        return principals, Policy(made["PolicyDocument"])

    principals, policy = shared(f"{MEMBER},333333333333")
    assert principals == [[MEMBER, "333333333333"]] * 2
    assert downloads(policy) == [True, True, False, True, False]

    principals, policy = shared(ORGANIZATION)
    assert principals == ["*", "*"]
    assert downloads(policy, **{"aws:PrincipalOrgID": [ORGANIZATION]}) == [True, True, False, True, False]
    assert not any(downloads(policy) + downloads(policy, **{"aws:PrincipalOrgID": ["o-strangers00"]}))
    assert "AgentBucketPolicy" not in Stack(**ON).resources


@pytest.fixture
def deployer(deployer):
    """With moto's EC2, which has opt-in regions and instance profiles."""
    deployer.replies |= dict.fromkeys(["DescribeInstances", "DescribeRegions"], deployer.moto.send)
    return deployer


def launch(deployer, region="us-east-1", role=None, tag="true"):
    ec2, iam = boto_client(deployer.moto.url, "ec2", region), deployer.client("iam")
    more = {
        "TagSpecifications": [{"ResourceType": "instance", "Tags": [{"Key": "gpusweep-agent", "Value": tag}]}]
    }
    if role:
        iam.create_role(RoleName=role, AssumeRolePolicyDocument="{}")
        profile = iam.create_instance_profile(InstanceProfileName=f"{role}-profile", Path="/ml/")
        iam.add_role_to_instance_profile(InstanceProfileName=f"{role}-profile", RoleName=role)
        more["IamInstanceProfile"] = {"Arn": profile["InstanceProfile"]["Arn"]}
    return ec2.run_instances(ImageId="ami-0", MinCount=1, MaxCount=1, **more)["Instances"][0]["InstanceId"]


def test_one_setting_uploads_the_agent_and_finds_the_regions_and_the_roles(world, deployer):
    policy = world.policy(STOP, regions=["us-east-1", "eu-west-1", OPT_IN_REGION])
    launch(deployer, role="training")
    launch(deployer, role="untagged", tag="false")
    launch(deployer, "eu-west-1", role="notebooks")
    launch(deployer, OPT_IN_REGION)
    bare = launch(deployer)
    deployer.deploy("--policy", policy)

    said = deployer.deploy("InstallAgent=true")

    sent = deployer.sent
    key = sent["AgentArchive"].removeprefix(f"https://s3.us-east-1.amazonaws.com/{CODE_BUCKET}/")
    uploaded = deployer.client("s3").get_object(Bucket=CODE_BUCKET, Key=key)["Body"].read()
    assert (
        uploaded == deployer.agent.read_bytes()
        and hashlib.sha256(uploaded).hexdigest() == sent["AgentSha256"]
    )
    assert (sent["AgentRegions"], sent["AgentRoles"]) == ("eu-west-1,us-east-1", "notebooks,training")
    assert sent["AgentReaders"] == ""
    assert f"has no role: {bare}" in said and f"in {OPT_IN_REGION} will get no agent" in said


def test_a_later_deployment_upgrades_it_and_only_tells_of_new_roles_and_regions(world, deployer):
    policy = world.policy(STOP, regions=["us-east-1", "eu-west-1"])
    launch(deployer, role="training")
    deployer.deploy("--policy", policy, "InstallAgent=true", "AgentRegions=us-east-1")
    first = deployer.sent
    launch(deployer, role="newcomer")
    launch(deployer, "eu-west-1")
    deployer.agent.write_bytes(b"a newer release")

    said = deployer.deploy()

    assert {name for name in first if deployer.sent[name] != first[name]} == {"AgentArchive", "AgentSha256"}
    assert "--set AgentRoles=newcomer,training" in said and "eu-west-1 will get no agent" in said


def test_a_region_that_refuses_the_caller_is_left_out(world, deployer):
    policy = world.policy(STOP, regions=["us-east-1", "eu-west-1"])
    deployer.replies["DescribeInstances"] = lambda request: (
        DENIED if "/eu-west-1/" in request.headers["authorization"] else deployer.moto.send(request)
    )

    said = deployer.deploy("--policy", policy, "InstallAgent=true")

    assert deployer.sent["AgentRegions"] == "us-east-1" and "may not list instances in eu-west-1" in said


def test_the_archive_is_read_only_when_it_is_wanted_and_a_mistake_is_refused_first(world, deployer):
    policy = world.policy(STOP, regions=["us-east-1"])

    for arguments, expected in [
        (["InstallAgent=yes"], "false, true or remove"),
        (["--agent", "absent", "InstallAgent=true"], "make agent"),
        (["InstallAgent=true", "AgentRegions=us-east-9"], "not enabled"),
        (["InstallAgent=true", f"AgentRegions={OPT_IN_REGION}"], "opt-in"),
        (["InstallAgent=true", "AgentRoles=absent"], "no role of that name"),
        (["InstallAgent=true", f"AgentReaders={ORGANIZATION},{MEMBER}"], "one organization"),
        ([f"AgentSha256={'0' * 64}"], "leave it out of --set"),
    ]:
        assert expected in deployer.deploy("--policy", policy, *arguments, code=2)
    assert deployer.buckets == set()

    assert "Deployed." in deployer.deploy("--agent", "absent") and deployer.sent["AgentArchive"] == ""


def test_without_an_archive_at_hand_the_stack_keeps_its_agent(world, deployer):
    deployer.deploy("--policy", world.policy(STOP, regions=["us-east-1"]), "InstallAgent=true")
    first = deployer.sent

    assert "the agent is not upgraded" in deployer.deploy("--agent", "absent", "RetentionDays=30")
    assert deployer.sent == first | {"RetentionDays": "30"}


@pytest.mark.parametrize("accounts", [[ACCOUNT, MEMBER], ["organization"], ["ou-abcd-12345678"]])
def test_the_policys_accounts_may_download_it(world, deployer, accounts):
    policy = world.policy(STOP, regions=["us-east-1"], accounts=accounts)

    deployer.deploy("--policy", policy, "InstallAgent=true")

    assert deployer.sent["AgentReaders"] == (MEMBER if MEMBER in accounts else ORGANIZATION)
    assert deployer.outputs["AgentSha256"] == deployer.sent["AgentSha256"]


def test_a_bucket_with_a_policy_of_its_own_keeps_it(world, deployer):
    policy = world.policy(STOP, regions=["us-east-1"], accounts=[MEMBER])
    own = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": "s3:*",
        "Resource": ["arn:aws:s3:::ours", "arn:aws:s3:::ours/*"],
    }
    deployer.client("s3").create_bucket(Bucket="ours")
    deployer.client("s3").put_bucket_policy(Bucket="ours", Policy=json.dumps({"Statement": [own]}))
    arguments = ("--policy", policy, "InstallAgent=true", "CodeBucket=ours")

    assert "leave AgentReaders out" in deployer.deploy(*arguments, f"AgentReaders={MEMBER}", code=2)
    assert "has a policy of its own" in deployer.deploy(*arguments)

    assert deployer.sent["AgentReaders"] == ""
