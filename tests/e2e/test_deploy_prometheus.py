"""What `gpusweep deploy` does with a policy's Prometheus servers."""

import json

import pytest
import yaml

from harness.iam.policy import Need, Policy
from harness.moto_server import ACCOUNT
from harness.policies import STOP, policy_text
from harness.stack import Stack

WORKSPACE = f"arn:aws:aps:us-west-2:{ACCOUNT}:workspace/ws-12345678-1234-4234-8234-123456789012"
TOKEN = f"arn:aws:ssm:us-east-1:{ACCOUNT}:parameter/monitoring/token"
SERVERS = [
    {"url": "cloudwatch"},
    {"url": WORKSPACE},
    {"url": "https://prometheus.invalid", "token": "ssm:/monitoring/token"},
]
NEEDS = [Need("aps:QueryMetrics", WORKSPACE), Need("ssm:GetParameter", TOKEN)]


def with_servers(world, *servers):
    return world.policy(STOP, metrics={"prometheus": list(servers)})


@pytest.mark.parametrize("home", ["file", "ssm", "s3"])
def test_the_role_is_fitted_to_the_policys_workspaces_and_tokens(world, deployer, home):
    world.parameter("/monitoring/token", "secret", "SecureString")
    policy = with_servers(world, *SERVERS)
    if home == "ssm":
        policy = world.parameter("/gpusweep/policy", policy.read_text())
    if home == "s3":
        with_tabs = json.dumps(yaml.safe_load(policy.read_text()), indent="\t")
        deployer.client("s3").create_bucket(Bucket="config")
        deployer.client("s3").put_object(Bucket="config", Key="policy.json", Body=with_tabs)
        policy = "s3://config/policy.json"

    deployer.deploy("--policy", policy)

    assert (deployer.sent["PrometheusWorkspaces"], deployer.sent["PrometheusTokens"]) == (WORKSPACE, TOKEN)
    assert all(map(Stack(**deployer.sent).policy().allows, NEEDS))

    deployer.deploy("--policy", world.write("plain.yaml", policy_text(STOP)))
    assert not any(map(Stack(**deployer.sent).policy().allows, NEEDS))


@pytest.mark.parametrize("access", ["read", "operate"])
def test_people_who_make_dry_runs_are_given_them_too(world, access):
    with_servers(world, *SERVERS)

    policy = Policy(json.loads(world.run("iam", "--access", access).out))

    assert all(map(policy.allows, NEEDS))


def test_a_server_that_the_function_could_not_use_is_refused_before_anything_is_made(world, deployer):
    for server, settings, expected in [
        (SERVERS[-1], [], "aws ssm put-parameter --name /monitoring/token"),
        (SERVERS[-1] | {"token": "env:TOKEN"}, [], "write ssm:/NAME"),
        (SERVERS[0], ["PrometheusTokens=hunter2"], "parameters' ARNs"),
        (SERVERS[0], ["SubnetIds=subnet-0a"], "give both"),
        ({"url": "http://localhost:9090"}, [], "its address in your VPC"),
        ({"url": "http://10.0.3.4:9090"}, [], "SubnetIds"),
        ({"url": "https://prometheus.internal"}, [], "SubnetIds"),
    ]:
        said = deployer.deploy("--policy", with_servers(world, server), *settings, code=2)
        assert expected in said and "hunter2" not in said

    assert deployer.buckets == set()


def test_with_subnets_a_private_server_is_accepted_and_the_function_joins_them(world, deployer):
    ec2 = deployer.client("ec2")
    subnet = ec2.describe_subnets()["Subnets"][0]["SubnetId"]
    group = ec2.describe_security_groups()["SecurityGroups"][0]["GroupId"]
    policy = with_servers(world, {"url": "https://prometheus.internal"})

    deployer.deploy("--policy", policy, f"SubnetIds={subnet}", f"SecurityGroupIds={group}")

    function = deployer.client("lambda").get_function_configuration(
        FunctionName=deployer.outputs["FunctionName"]
    )
    assert (function["VpcConfig"]["SubnetIds"], function["VpcConfig"]["SecurityGroupIds"]) == (
        [subnet],
        [group],
    )
