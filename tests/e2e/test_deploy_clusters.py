"""What `gpusweep deploy` does with a policy's clusters."""

from harness.iam.policy import Need
from harness.moto_server import ACCOUNT
from harness.policies import rule
from harness.stack import Stack

MEMBER = "222222222222"
WORKSPACE = f"arn:aws:aps:us-west-2:{ACCOUNT}:workspace/ws-12345678-1234-4234-8234-123456789012"
TOKEN = f"arn:aws:ssm:us-east-1:{ACCOUNT}:parameter/monitoring/token"
EKS = {"name": "ml", "eks": "ml-prod", "region": "us-west-2", "prometheus": "cloudwatch"}
SERVER = {"prometheus": "https://prometheus.invalid", "prometheus_token": "ssm:/monitoring/token"}


def with_clusters(world, *clusters):
    return world.policy(rule("suspend", resource="workload"), clusters=list(clusters))


def arn(account):
    return f"arn:aws:eks:us-west-2:{account}:cluster/ml-prod"


def test_the_role_is_fitted_to_the_clusters_and_their_workspaces_and_tokens(world, deployer):
    world.parameter("/monitoring/token", "secret", "SecureString")
    second = EKS | SERVER | {"name": "lab", "eks": "lab"}

    deployer.deploy("--policy", with_clusters(world, EKS | {"prometheus": WORKSPACE}, second))

    fitted = {"PrometheusWorkspaces": WORKSPACE, "PrometheusTokens": TOKEN, "ManyAccounts": "false"}
    assert fitted.items() <= deployer.sent.items()
    needs = {"eks:DescribeCluster": arn(ACCOUNT), "aps:QueryMetrics": WORKSPACE, "ssm:GetParameter": TOKEN}
    assert all(Stack(**deployer.sent).policy().allows(Need(*each)) for each in needs.items())


def test_the_members_role_is_assumed_only_for_a_cluster_in_another_account(world, deployer):
    entering = Need("sts:AssumeRole", f"arn:aws:iam::{MEMBER}:role/gpusweep-member")

    for account in (ACCOUNT, MEMBER):
        deployer.deploy("--policy", with_clusters(world, EKS | {"eks": arn(account)}))

        assert Stack(**deployer.sent).policy().allows(entering) == (account == MEMBER)


def test_a_cluster_that_the_function_could_not_use_is_refused_before_anything_is_made(world, deployer):
    from_a_file = {"name": "lab", "kubeconfig": "lab.yaml", "prometheus": "https://prometheus.invalid"}

    for cluster, expected in [
        (from_a_file, "the cluster lab: give it `eks: NAME`"),
        (EKS | SERVER, "aws ssm put-parameter --name /monitoring/token"),
        (EKS | SERVER | {"prometheus_token": "env:TOKEN"}, "write ssm:/NAME"),
        (EKS | {"prometheus": "http://127.0.0.1:9090"}, "its address in your VPC"),
        (EKS | {"prometheus": "https://prometheus.internal"}, "SubnetIds"),
    ]:
        assert expected in deployer.deploy("--policy", with_clusters(world, cluster), code=2)

    assert deployer.buckets == set()
