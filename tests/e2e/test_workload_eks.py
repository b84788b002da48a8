"""An EKS cluster: found by DescribeCluster, entered with a signed token, and read in CloudWatch."""

import pytest

from harness.cluster import EKS_NAME, SUSPEND, SUSPEND_NOW
from harness.cluster_workloads import IDLE, IN_USE, UNKNOWN, Deployment, check, held
from harness.grants import generated, refusals
from harness.iam.coverage import WORKSPACE
from harness.iam.policy import Need
from harness.kubernetes_servers import ACTOR, READER
from harness.monitoring import during
from harness.moto_server import ACCOUNT
from harness.policies import STOP_NOW
from harness.services.eks import TOKEN_PREFIX
from harness.stack import Stack
from harness.state_machine import StateMachine

RESEARCH = "222222222222"


@pytest.mark.parametrize("metrics", ["container-insights", "cloudwatch", "workspace"])
def test_a_whole_life_cycle_needs_only_the_grants_that_iam_prints(world, cluster, metrics):
    world.use_s3_store()
    cluster.move_to_eks(insights=metrics == "container-insights")
    if metrics == "cloudwatch":
        world.aws.promql.add_cloudwatch(cluster.prometheus, cluster.region)
        cluster.entry["prometheus"] = "cloudwatch"
    if metrics == "workspace":
        world.aws.promql.add_workspace(cluster.prometheus, WORKSPACE)
        cluster.entry["prometheus"] = WORKSPACE
    cluster.policy(SUSPEND)
    model = Deployment(cluster, replicas=2)
    before = model.snapshot()

    world.role.policy, cluster.access = generated(world, "read"), [(world.role, READER)]
    found = world.sweep()[model]
    assert (found.verdict, found.holds, found.account, found.region) == ("flagged", [], ACCOUNT, "us-east-1")

    world.role.policy, cluster.access = generated(world, "act"), [(world.role, ACTOR)]
    assert [world.apply(after=wait)[model].outcome for wait in ("0s", "3h")] == ["warned", "done"]
    assert model.state == "down"

    world.role.policy = generated(world, "operate")
    world.run("undo", model.id, "--yes")
    assert (model.snapshot(), refusals(world), cluster.api.refusals()) == (before, [], [])


def test_the_role_may_describe_no_other_cluster(world, cluster):
    cluster.move_to_eks()
    policy = generated(world, "act")

    def allows(name):
        arn = f"arn:aws:eks:us-east-1:{ACCOUNT}:cluster/{name}"
        return policy.allows(Need("eks:DescribeCluster", arn, {"aws:RequestedRegion": ["us-east-1"]}))

    assert (allows(EKS_NAME), allows("payments")) == (True, False)


def test_container_insights_gives_each_verdict_and_hold(world, cluster):
    cluster.move_to_eks(insights=True)
    idle, half_busy, silent, computing, receiving = (
        Deployment(cluster, name, replicas=2, gpus=2)
        for name in ("idle", "half-busy", "silent", "computing", "receiving")
    )
    half_busy.pods[1].gpus[1].utilization.set(80)
    during(silent.pod.gpus[1:], end=0)
    computing.pod.host["cpu"].set(4)  # Of 48 vCPUs, which is nearly two.
    idle.pod.host["cpu"].set(1)
    receiving.pod.host["in"].set(1e6)
    unseen = Deployment(cluster, "no-cpu", node=cluster.node(cadvisor=False))

    expected = dict.fromkeys([computing, receiving], held("busy-host")) | {unseen: held("unreadable")}
    check(world.sweep(), expected | {idle: IDLE, half_busy: IN_USE, silent: UNKNOWN})


def test_a_cluster_of_another_account_and_region_is_entered_as_the_member_role(world, cluster):
    research = world.member(RESEARCH)
    cluster.region = "us-west-2"
    cluster.move_to_eks(research)
    model = Deployment(cluster)
    world.role.policy = generated(world, "operate")
    research.role.policy = generated(world, "operate", "--role", "member")

    found = world.apply()[model]
    assert (found.outcome, found.account, found.region) == ("done", RESEARCH, "us-west-2")
    world.run("undo", model.id, "--yes")

    assert (model.state, refusals(world)) == ("up", [])


def test_a_token_that_expires_during_a_sweep_is_signed_again(world, cluster):
    cluster.move_to_eks()
    model = Deployment(cluster)
    cluster.api.on("Patch", nth=1).refuse("Unauthorized", "Unauthorized", 401)

    result = world.run("sweep", "--apply", "--format", "json")

    assert (result.report[model].outcome, model.state) == ("done", "down")
    assert TOKEN_PREFIX not in result.text + str(world.store.contents())


def test_the_scheduled_function_suspends_too(world, cluster):
    world.use_s3_store()
    cluster.move_to_eks()
    model = Deployment(cluster)
    world.env["GPUSWEEP_APPLY"] = "true"
    world.role.policy = generated(world, "act")

    assert (world.invoke()[model].outcome, model.state, refusals(world)) == ("done", "down", [])


def test_the_fan_out_reaches_a_cluster_in_an_account_that_the_policy_does_not_otherwise_name(world, cluster):
    world.use_s3_store()
    cluster.move_to_eks(world.member(RESEARCH))
    model = Deployment(cluster)
    world.env["GPUSWEEP_APPLY"] = "true"
    function, s3 = world.function(), world.client("s3")
    machine = StateMachine(
        lambda event: function.invoke(event).summary,
        lambda bucket, key: s3.get_object(Bucket=bucket, Key=key)["Body"].read(),
    )

    summary = machine.run(Stack(ManyAccounts="true")["FanOut"]["Definition"], {})

    assert (summary["complete"], model.state) == (True, "down")


@pytest.mark.parametrize(
    ("fault", "hint"),
    [
        ("absent", "No cluster found"),
        ("denied", "DescribeCluster"),
        ("creating", "its status in EKS is CREATING"),
        ("no-entry", "access entry"),
    ],
)
def test_an_eks_cluster_that_cannot_be_entered_spoils_neither_its_region_nor_another_cluster(
    world, cluster, fault, hint
):
    by_kubeconfig = cluster.settings
    model, box = Deployment(cluster), world.instance()
    cluster.move_to_eks()
    by_access_entry = cluster.api.authenticate
    cluster.api.authenticate = lambda token: token if token == ACTOR else by_access_entry(token)
    cluster.policy(SUSPEND_NOW, STOP_NOW, clusters=[cluster.settings | {"name": "shut"}, by_kubeconfig])
    match fault:
        case "absent":
            world.aws.eks.clusters.clear()
        case "denied":
            world.aws.on("DescribeCluster").deny()
        case "creating":
            world.aws.eks.clusters[cluster.region, EKS_NAME].status = "CREATING"
        case "no-entry":
            cluster.access = []

    report = world.apply(code=3)

    assert (model.state, box.state) == ("down", "stopped")
    [error] = report.errors
    assert "shut" in str(error) and hint in str(error)
