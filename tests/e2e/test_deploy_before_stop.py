"""What both templates and `gpusweep deploy` give to rules that have a machine get ready for its stop."""

import json

import pytest

from harness.iam.policy import Need, listed
from harness.moto_server import ACCOUNT
from harness.policies import STOP
from harness.processes import REPOSITORY
from harness.stack import MEMBER_TEMPLATE, TEMPLATE, Stack

DOCUMENT = "gpusweep-before-stop-v1"
DOCUMENTS = f"arn:aws:ssm:eu-west-1:{ACCOUNT}:document"
AGENT = {
    "InstallAgent": "true",
    "AgentArchive": "https://s3.us-east-1.amazonaws.com/code/gpusweep-agent.tar.gz",
    "AgentSha256": "0" * 64,
}
PEOPLE = "arn:aws:iam::999999999999:role/people"
KEYS = [f"arn:aws:kms:ap-southeast-2:{ACCOUNT}:key/{n:036}" for n in range(10)]
HERE = {"regions": ["us-east-1"]}


def saving(folder="s3://scratch/disks/", name="save"):
    return STOP | {"name": name, "local_disk": "save", "save_to": folder}


def make(template, **parameters):
    required = {} if template == TEMPLATE else {"SweeperRoleArn": "arn:aws:iam::999999999999:role/sweeper"}
    return Stack(template, **required, **parameters)


def added(statements, usual):
    return [each for each in statements if each not in usual]


def meaning(statements):
    return {
        each["Sid"]: (
            each["Effect"],
            {*listed(each["Action"])},
            {*listed(each["Resource"])},
            {
                (operator, key, value)
                for operator, keys in each.get("Condition", {}).items()
                for key in keys
                for value in listed(keys[key])
            },
        )
        for each in statements
    }


@pytest.fixture(params=[TEMPLATE, MEMBER_TEMPLATE], ids=lambda path: path.name)
def template(request):
    return request.param


@pytest.fixture
def scratch(deployer):
    deployer.client("s3").create_bucket(Bucket="scratch")


def test_each_region_gets_the_very_document_that_the_sweeper_expects(template):
    stack = make(template, **AGENT)
    made, setup = stack.regional("AgentInstallers")["BeforeStop"], stack.policy("AgentSetupRole")

    assert made["Content"] == (REPOSITORY / "src/adapters/aws/before-stop.json").read_text()
    assert (made["Name"], made["DocumentType"], made["DocumentFormat"]) == (DOCUMENT, "Command", "JSON")
    assert f'"{DOCUMENT}"' in (REPOSITORY / "src/adapters/aws/run_command.rs").read_text()
    # CloudFormation would fill this in, even in text.
    assert "{{resolve:" not in made["Content"]
    for verb in ("CreateDocument", "UpdateDocument", "DeleteDocument", "AddTagsToResource"):
        assert setup.allows(Need(f"ssm:{verb}", f"{DOCUMENTS}/{DOCUMENT}"))
    assert not setup.allows(Need("ssm:CreateAssociation", f"{DOCUMENTS}/{DOCUMENT}"))


@pytest.mark.parametrize(
    ("path", "role", "acting"),
    [
        (TEMPLATE, "SweeperRole", {"Apply": "true"}),
        (MEMBER_TEMPLATE, "MemberRole", {"Apply": "true"}),
        (MEMBER_TEMPLATE, "OperatorRole", {"OperatorAccess": "operate"}),
    ],
)
def test_only_a_role_that_acts_and_opts_in_may_send_it_and_nothing_else(path, role, acting):
    people = {} if path == TEMPLATE else {"OperatorRoleArns": PEOPLE}
    asking, usual = make(path, AskHosts="true", **people | acting), make(path, **people | acting)

    gained = added(asking.statements(role), usual.statements(role))

    assert [each["Sid"] for each in gained] == ["CheckHostDocument", "AskHosts", "ReadHostAnswers"]
    assert asking.policy(role).allows(Need("ssm:SendCommand", f"{DOCUMENTS}/{DOCUMENT}"))
    assert not asking.policy(role).allows(Need("ssm:SendCommand", f"{DOCUMENTS}/AWS-RunShellScript"))
    for stack in (usual, make(path, AskHosts="true", **people)):
        assert "ssm:SendCommand" not in stack.policy(role).actions()


@pytest.mark.parametrize("keys", [[], KEYS], ids=["no-keys", "keys"])
def test_the_instances_gain_what_gpusweep_iam_prints_and_ten_folders_fit(world, deployer, keys):
    folders = ["s3://scratch", *(f"s3://scratch-disks-of-team-{n}/gpusweep/disks-{n}" for n in range(9))]
    rules = (saving(folder, f"save-{n}") for n, folder in enumerate(folders))
    deployer.deploy("--policy", world.policy(*rules, **HERE))
    given = {name: value for name, value in deployer.sent.items() if name.startswith("Save")}
    for_keys = (word for key in keys for word in ("--kms-key", key))
    printed = json.loads(world.run("iam", "--role", "instance", "--access", "act", *for_keys).out)

    for path in (TEMPLATE, MEMBER_TEMPLATE):
        usual, policy = (
            make(path, **AGENT, KmsKeys=",".join(keys), **more)["AgentPolicy"]["PolicyDocument"]
            for more in ({}, given)
        )
        assert meaning(added(policy["Statement"], usual["Statement"])) == meaning(printed["Statement"])
        assert len(usual["Statement"]) == 3 and len(json.dumps(policy, separators=(",", ":"))) <= 6_144


def test_folders_without_their_buckets_are_refused(template):
    with pytest.raises(AssertionError, match="SaveFolders needs SaveBuckets"):
        make(template, SaveFolders="arn:aws:s3:::scratch/")


@pytest.mark.parametrize(
    ("keys", "asks"),
    [
        ({}, False),
        ({"local_disk": "discard"}, False),
        ({"before_stop": True, "dry_run": True}, False),
        ({"before_stop": True}, True),
        ({"local_disk": "discard-caches"}, True),
    ],
)
def test_only_a_rule_that_acts_and_asks_opts_in(world, deployer, keys, asks):
    said = deployer.deploy("--policy", world.policy(STOP | keys, **HERE))

    assert (deployer.sent["AskHosts"], deployer.sent["SaveFolders"]) == (str(asks).lower(), "")
    assert ("--set InstallAgent=true" in said) == asks and "save_to" not in said


def test_a_missing_bucket_is_noted_in_a_dry_run_and_refused_before_it_acts(world, deployer):
    policy = world.policy(saving(), **HERE)

    assert "aws s3 mb s3://scratch" in deployer.deploy("--policy", policy, "Apply=true", code=2)
    assert deployer.buckets == set()
    assert "note: save_to's bucket scratch does not exist" in deployer.deploy("--policy", policy)


def test_it_says_what_is_missing_until_nothing_is(world, deployer, scratch):
    world.aws.ec2.regions = ["us-east-1", "eu-west-1"]
    policy = world.policy(saving(), regions=world.aws.ec2.regions)
    deployer.client("iam").create_role(RoleName="training", AssumeRolePolicyDocument="{}")

    said = deployer.deploy("--policy", policy, "AskHosts=false")
    assert "--set InstallAgent=true" in said and "no instance's role" in said and "until AskHosts" in said

    said = deployer.deploy("--policy", policy, "InstallAgent=true", "AgentRegions=us-east-1")
    assert f"no document {DOCUMENT} in eu-west-1" in said and "no instance's role" in said

    said = deployer.deploy("AgentRegions=us-east-1,eu-west-1", "AgentRoles=training")
    assert not [word for word in ("held", "save_to", DOCUMENT) if word in said]


def test_a_folder_that_the_policy_drops_stays_until_it_is_taken_out_by_name(world, deployer, scratch):
    deployer.deploy("--policy", world.policy(saving(), **HERE))

    said = deployer.deploy("--policy", world.policy(STOP, **HERE))

    assert (deployer.sent["AskHosts"], deployer.sent["SavePrefixes"]) == ("false", "disks/")
    assert "may still use arn:aws:s3:::scratch/disks/" in said
    assert "end with a slash" in deployer.deploy("SaveFolders=s3://scratch/disks/", code=2)
    assert "follows from SaveFolders" in deployer.deploy("SavePrefixes=", code=2)
    assert "note:" not in deployer.deploy("SaveFolders=")
    assert [value for name, value in deployer.sent.items() if name.startswith("Save")] == ["", "", ""]
