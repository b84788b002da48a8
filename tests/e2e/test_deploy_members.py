"""`gpusweep deploy` makes the members' StackSet, and keeps it in step with the stack."""

import pytest

from harness.checkpoints import prune_rule
from harness.deployer import RELEASED
from harness.moto_server import ACCOUNT
from harness.policies import STOP, policy_text, rule
from harness.services.organizations import ROOT, Membership
from harness.services.stack_sets import StackSet
from harness.stack import MEMBER_TEMPLATE

ONE, TWO, THREE = (digit * 12 for digit in "234")
NAME = "gpusweep-member"
SAVING = STOP | {"local_disk": "save", "save_to": "s3://scratch/disks/"}


@pytest.fixture
def unit(world):
    """It holds the first account, and the second in a unit of its own. The third is outside it."""
    unit = world.aws.organizations.unit()
    for id, parent in ((ONE, unit), (TWO, world.aws.organizations.unit(unit)), (THREE, ROOT)):
        world.aws.organizations.accounts[id] = Membership(parent)
    return unit


def deploy(deployer, accounts, *arguments, rules=(STOP,), code=0):
    policy = deployer.world.policy(*rules, accounts=accounts, regions=["us-east-1"])
    return deployer.deploy("--policy", policy, *arguments, code=code)


def members(deployer):
    return deployer.stack_sets.sets[NAME]


def accounts_with_the_role(deployer):
    return {id for (id, _), status in members(deployer).members.items() if status == "CURRENT"}


def released(world, deployer, unit, **parameters):
    """A stack with members, and the StackSet that the first release's manual had people make."""
    policy = world.parameter("/policy", policy_text(STOP, accounts=[unit]))
    stack = deployer.release_stack(Policy=policy, ManyAccounts="true", Apply="true")
    given = {"SweeperRoleArn": stack.outputs["SweeperRoleArn"], "Apply": "true"} | parameters
    deployer.stack_sets.sets[NAME] = StackSet((RELEASED / "member.yaml").read_text(), given, True)
    members(deployer).members[ONE, "eu-west-1"] = "CURRENT"
    members(deployer).units.add(unit)


def test_the_members_role_is_made_and_fitted_to_the_policy(world, deployer, unit):
    world.parameter("/signing", "secret", "SecureString")
    deployer.client("s3").create_bucket(Bucket="scratch")
    rules = (SAVING, prune_rule(), rule("tag", name="label", set_tags={"review": "needed"}))
    settings = ("SlackSigningSecretParameter=/signing", "InstallAgent=true", "Member.OperatorAccess=operate")

    said = deploy(deployer, {"include": [unit], "role": "sweep"}, *settings, rules=rules)

    assert f"Gives the role to {ONE}, {TWO}\n" in said and "member.yaml" not in said
    assert accounts_with_the_role(deployer) == {ONE, TWO} and members(deployer).units == {unit}
    assert {
        **{name: deployer.outputs[name] for name in ("SweeperRoleArn", "ButtonsRoleArn", "AgentSha256")},
        **{"RoleName": "sweep", "Apply": "false", "TagKeys": "review", "OperatorAccess": "operate"},
        **{"CheckpointBuckets": "arn:aws:s3:::ml-runs", "AskHosts": "true", "SavePrefixes": "disks/"},
        **{"InstallAgent": "true", "AgentRegions": "us-east-1"},
    }.items() <= members(deployer).parameters.items()

    deployer.actions.clear()
    assert "Nothing had changed." in deployer.deploy()
    assert not {"UpdateStackSet", "CreateStackInstances"} & {*deployer.actions}
    assert f"The StackSet {NAME} stays" in deployer.run("undeploy")


def test_members_may_act_before_the_stack_does_and_keep_what_is_their_own(deployer, unit):
    key = f"arn:aws:kms:us-east-1:{ONE}:key/disks"
    deploy(deployer, [unit], f"Member.KmsKeys={key}")
    deployer.actions.clear()

    deployer.deploy("Apply=true")

    assert [each for each in deployer.actions if each in ("UpdateStackSet", "ExecuteChangeSet")] == [
        "UpdateStackSet",
        "ExecuteChangeSet",
    ]
    assert {"Apply": "true", "KmsKeys": key}.items() <= members(deployer).parameters.items()

    deployer.deploy("Apply=false")
    assert members(deployer).parameters["Apply"] == "false"


@pytest.mark.parametrize(
    ("accounts", "given", "is_automatic"),
    [
        (lambda unit: ["organization"], {ONE, TWO, THREE}, True),
        (lambda unit: {"include": [unit], "exclude": [TWO]}, {ONE}, True),
        (lambda unit: {"include": ["organization"], "exclude": [unit]}, {THREE}, False),
        (lambda unit: [ACCOUNT, THREE], {THREE}, False),
    ],
)
def test_no_account_gets_the_role_that_the_policy_leaves_out(deployer, unit, accounts, given, is_automatic):
    deploy(deployer, accounts(unit))

    assert (accounts_with_the_role(deployer), members(deployer).deploys_automatically) == (
        given,
        is_automatic,
    )


def test_once_it_has_gone_to_the_root_for_one_account_it_never_deploys_by_itself(deployer, unit):
    deploy(deployer, [ONE])

    said = deploy(deployer, [unit])

    assert (members(deployer).units, members(deployer).deploys_automatically) == ({ROOT, unit}, False)
    assert f"accounts that you cannot enter yourself: {ONE}, {TWO}" in said and "assumed" not in said


def test_an_account_that_has_joined_gets_it_though_the_stack_does_not_change(world, deployer, unit):
    deploy(deployer, {"include": ["organization"], "exclude": [unit]})
    world.aws.organizations.accounts["555555555555"] = Membership()

    assert "stays as it is" in deployer.deploy()
    assert accounts_with_the_role(deployer) == {THREE, "555555555555"}


def test_an_account_that_fails_is_named_spoils_only_itself_and_is_tried_again(deployer, unit):
    deployer.stack_sets.failing = {ONE: "MemberRole: denied by a service control policy"}

    said = deploy(deployer, [unit], code=3)

    assert f"account {ONE}: MemberRole: denied by a service control policy" in said
    assert accounts_with_the_role(deployer) == {TWO}
    deployer.stack_sets.failing = {}
    deployer.deploy()
    assert accounts_with_the_role(deployer) == {ONE, TWO}


def test_a_delegated_administrator_is_told_of_the_accounts_that_no_stack_set_reaches(world, deployer, unit):
    world.aws.organizations.management = THREE

    said = deploy(deployer, ["organization", "999999999999"])

    assert accounts_with_the_role(deployer) == {ONE, TWO}
    assert f"in {THREE}, 999999999999, which no StackSet can reach, deploy infra/member.yaml" in said
    assert f"\n  SweeperRoleArn={deployer.outputs['SweeperRoleArn']}" in said


def test_without_trusted_access_the_stack_is_still_made_and_the_way_on_is_given(deployer, unit):
    deployer.stack_sets.has_trusted_access = False
    deployer.client("s3").create_bucket(Bucket="scratch")

    said = deploy(deployer, [unit], rules=[SAVING])

    assert "activate-organizations-access" in said and f"--set MemberStackSet={NAME}" in said
    assert "\n  AskHosts=true\n  SaveBuckets=arn:aws:s3:::scratch\n" in said and not deployer.stack_sets.sets
    assert "activate-organizations-access" in deployer.deploy(f"MemberStackSet={NAME}", code=1)
    deployer.stack_sets.has_trusted_access = True
    deployer.deploy(f"MemberStackSet={NAME}")
    assert accounts_with_the_role(deployer) == {ONE, TWO}


def test_a_blank_name_leaves_the_members_to_the_user_for_good(deployer, unit):
    deploy(deployer, [unit], "MemberStackSet=")
    deploy(deployer, [unit], "Apply=true")

    assert not deployer.stack_sets.sets
    assert "leave the `Member.` parameters out" in deployer.deploy("Member.KmsKeys=", code=2)


def test_an_upgrade_takes_over_the_released_stack_set_in_its_own_region(world, deployer, unit):
    people = f"arn:aws:iam::{ACCOUNT}:role/people"
    released(world, deployer, unit, OperatorRoleArns=people)

    said = deployer.deploy()

    assert "this release's permissions" in said and members(deployer).template == MEMBER_TEMPLATE.read_text()
    assert members(deployer).members == {(id, "eu-west-1"): "CURRENT" for id in (ONE, TWO)}
    assert {"OperatorRoleArns": people, "Apply": "true"}.items() <= members(deployer).parameters.items()


def test_an_upgrade_does_not_let_members_act_that_were_kept_from_it(world, deployer, unit):
    released(world, deployer, unit, Apply="false")

    assert "the members' role may not act" in deployer.deploy()
    assert members(deployer).parameters["Apply"] == "false"


def test_an_upgrade_makes_no_second_role_for_members_that_have_theirs_another_way(world, deployer, unit):
    released(world, deployer, unit)
    deployer.stack_sets.sets.clear()

    assert "in each member account, deploy infra/member.yaml yourself" in deployer.deploy()
    assert not deployer.stack_sets.sets


def test_another_sweepers_stack_set_is_taken_over_only_by_name(world, deployer, unit):
    other = f"arn:aws:iam::{ACCOUNT}:role/another-sweeper"
    released(world, deployer, unit, SweeperRoleArn=other)

    assert "trusts another sweeper" in deployer.deploy()
    assert members(deployer).parameters["SweeperRoleArn"] == other
    deployer.deploy(f"MemberStackSet={NAME}")
    assert members(deployer).parameters["SweeperRoleArn"] == deployer.outputs["SweeperRoleArn"]


def test_a_stack_set_of_something_else_is_never_changed(deployer, unit):
    deployer.stack_sets.sets["billing"] = StackSet("Resources: {}", {}, False)

    assert "was not made from member.yaml" in deploy(deployer, [unit], "MemberStackSet=billing", code=1)
    assert deployer.buckets == set()
