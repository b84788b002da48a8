"""A workload costs its share of its node, and saves nothing until that node has gone."""

import pytest
from pytest import approx

from harness.cluster import EKS_NAME, SUSPEND_NOW, workload_rule
from harness.cluster_nodes import HOURLY_USD, LARGE, NO_GPUS, SMALL
from harness.cluster_workloads import BarePod, DaemonSet, Deployment
from harness.kubernetes_kinds import DISRUPTION_BUDGET, NODE_POOL, POD
from harness.policies import STOP_NOW

MONTHLY_USD = {type: 730 * hourly for type, hourly in HOURLY_USD.items()}
A_GPU = MONTHLY_USD[LARGE] / 4


def spend(report):
    return {group["name"]: group["totals"]["spend_monthly_usd"] for group in report.document["groups"]}


def saved(world):
    return world.run("savings", "--format", "json").json["totals"]["saved_usd"]


def test_a_node_is_shared_out_by_gpus_to_namespaces_teams_and_the_unrequested(world, cluster):
    node = cluster.node(LARGE)
    cluster.namespace("speech", labels={"team": "speech"})
    idle = Deployment(cluster, "idle", node=node, replicas=2, labels={"team": "vision"})
    busy = Deployment(cluster, "busy", node=node, namespace="speech")
    apart = Deployment(cluster, "apart", namespace="speech", annotations={"team": "vision"})
    busy.pod.gpu.set(80)

    report = world.sweep("--by", "namespace")

    costs = [report[each].monthly_cost_usd for each in (idle, busy, apart, node)]
    assert costs == approx([2 * A_GPU, A_GPU, MONTHLY_USD[SMALL], A_GPU], abs=0.01)
    by_namespace = {"ml": 2 * A_GPU, "speech": A_GPU + MONTHLY_USD[SMALL], "(unrequested)": A_GPU}
    assert spend(report) == approx(by_namespace, abs=0.02)
    assert report.totals["spend_monthly_usd"] == approx(sum(MONTHLY_USD.values()), abs=0.02)
    assert apart.pod.node.id not in report.ids()
    by_team = spend(world.sweep())
    assert [by_team["vision"], by_team["speech"]] == approx([2 * A_GPU + MONTHLY_USD[SMALL], A_GPU], abs=0.02)


def test_a_slice_costs_its_part_and_a_node_of_no_known_type_has_no_price(world, cluster):
    sliced = Deployment(cluster, "sliced", node=cluster.node(time_slices=4))
    own_hardware = cluster.node(labels={"node.kubernetes.io/instance-type": "k3s"})
    unpriced = Deployment(cluster, "unpriced", node=own_hardware)

    report = world.sweep()

    assert report[sliced].monthly_cost_usd == approx(MONTHLY_USD[SMALL] / 4, abs=0.01)
    assert (report[unpriced].outcome, report[unpriced].monthly_cost_usd) == ("planned", None)


@pytest.mark.parametrize("way_in", ["eks", "kubeconfig"])
def test_a_node_is_not_counted_again_as_an_instance(world, cluster, way_in):
    if way_in == "eks":
        cluster.move_to_eks()
    cluster.policy(SUSPEND_NOW, STOP_NOW)
    box, loose = world.instance(tags={f"kubernetes.io/cluster/{EKS_NAME}": "owned"}), world.instance()
    model = Deployment(cluster, node=cluster.node(box=box))

    report = world.apply()

    assert (model.state, box.state, loose.state) == ("down", "running", "stopped")
    assert report.totals["spend_monthly_usd"] == approx(2 * MONTHLY_USD[SMALL], abs=0.02)


def test_a_node_whose_workloads_cost_too_little_to_report_is_counted_as_an_instance(world, cluster):
    cluster.policy(workload_rule(select={"min_monthly_cost": 2 * MONTHLY_USD[SMALL]}), STOP_NOW)
    box = world.instance(tags={f"kubernetes.io/cluster/{EKS_NAME}": "owned"})
    Deployment(cluster, node=cluster.node(box=box))

    report = world.sweep()

    assert report.ids() == {box.id}
    assert report.totals["spend_monthly_usd"] == approx(MONTHLY_USD[SMALL], abs=0.02)


def test_a_node_that_no_tag_marks_is_not_stopped_as_an_instance(world, cluster):
    cluster.move_to_eks()
    cluster.policy(workload_rule(select={"tags": {"team": "none"}}), STOP_NOW)
    node, without_a_plugin, loose = (world.instance() for _ in range(3))
    cluster.node(box=node), cluster.node(NO_GPUS, box=without_a_plugin)

    report = world.apply()

    assert [each.state for each in (node, without_a_plugin, loose)] == ["running", "running", "stopped"]
    assert [report[each].holds for each in (node, without_a_plugin)] == [["managed"]] * 2
    assert "it is a node of the Kubernetes cluster lab" in str(report[node].guards)


def test_a_pod_that_has_finished_holds_no_gpu(world, cluster):
    node = cluster.node(LARGE)
    model = Deployment(cluster, node=node)
    for phase in ("Succeeded", "Failed"):
        spec = model.template()["spec"] | {"nodeName": node.name}
        cluster.create(POD, "ml", {"metadata": {"name": phase.lower()}, "spec": spec})
        cluster.servers.call("PATCH", f"{POD.path('ml', phase.lower())}/status", {"status": {"phase": phase}})

    report = world.sweep()

    assert report.ids() == {model.id, node.id}
    assert report[node].monthly_cost_usd == approx(3 * A_GPU, abs=0.01)


def test_an_empty_node_names_what_keeps_it_and_is_never_acted_on(world, cluster):
    def in_pool(name, spec, **settings):
        cluster.create(NODE_POOL, None, {"metadata": {"name": name}, "spec": spec})
        return cluster.node(labels={"karpenter.sh/nodepool": name}, **settings)

    def holding(owner, name, **settings):
        node = cluster.node()
        owner(cluster, name, node=node, gpus=0, **settings)
        return node

    autoscaler = "cluster-autoscaler.kubernetes.io"
    budget = {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "budgeted"}}}
    cluster.create(DISRUPTION_BUDGET, "ml", {"metadata": {"name": "no-evictions"}, "spec": budget})
    kept_by = {
        "do-not-disrupt": in_pool("usual", {}, annotations={"karpenter.sh/do-not-disrupt": "true"}),
        "scale-down-disabled": cluster.node(annotations={f"{autoscaler}/scale-down-disabled": "true"}),
        "consolidateAfter": in_pool("never", {"disruption": {"consolidateAfter": "Never"}}),
        "fixed-size": in_pool("fixed-size", {"replicas": 1}),
        "safe-to-evict": holding(
            Deployment, "pinned", pod_annotations={f"{autoscaler}/safe-to-evict": "false"}
        ),
        "no-evictions": holding(Deployment, "budgeted"),
        "forgotten-shell": holding(BarePod, "forgotten-shell"),
    }
    with_a_daemon = holding(DaemonSet, "log-shipper")

    report = world.apply()

    guards = {word: str(report[node].guards) for word, node in kept_by.items()}
    assert {word: said for word, said in guards.items() if word not in said} == {}
    assert "log-shipper" not in str(report[with_a_daemon].guards)
    assert (report.ids(outcome="done"), cluster.api.mutations()) == (set(), [])


def test_savings_count_each_nodes_share_from_the_sweep_that_sees_it_gone_until_the_undo(world, cluster):
    model = Deployment(cluster, replicas=2)
    first, second = (pod.node for pod in model.pods)
    world.apply()

    world.apply(after="10h")
    assert saved(world) == 0
    cluster.remove(first)
    world.apply(after="1h")
    world.apply(after="10h")
    assert saved(world) == approx(10 * HOURLY_USD[SMALL], abs=0.03)
    cluster.remove(second)
    world.apply()
    world.clock.advance("5h")
    world.run("undo", model.id, "--yes")
    world.clock.advance("3h")

    assert saved(world) == approx((15 + 5) * HOURLY_USD[SMALL], abs=0.05)


def test_a_workload_saves_only_its_own_share_of_a_node_that_goes(world, cluster):
    node = cluster.node(LARGE)
    Deployment(cluster, node=node)
    world.apply()
    cluster.remove(node)

    world.apply(after="15m"), world.apply(after="10h")

    assert saved(world) == approx(10 * HOURLY_USD[LARGE] / 4, abs=0.05)


def test_a_node_that_another_pod_has_taken_saves_nothing_when_it_goes(world, cluster):
    node = Deployment(cluster).pod.node
    world.apply()
    world.clock.advance("1h")
    successor = Deployment(cluster, "successor", node=node, age="0s")
    world.apply(after="1h")
    successor.delete()
    cluster.remove(node)

    world.apply(after="1h"), world.apply(after="10h")

    assert saved(world) == 0
