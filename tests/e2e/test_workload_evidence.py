"""When a workload is idle: every GPU of every pod, by series that are shown to be that pod's."""

import math

import pytest

from harness.cluster import SUSPEND, SUSPEND_NOW
from harness.cluster_nodes import LARGE
from harness.cluster_workloads import (
    IDLE,
    IN_USE,
    UNKNOWN,
    DaemonSet,
    Deployment,
    Job,
    LeaderWorkerSet,
    RayCluster,
    StatefulSet,
    check,
    held,
)
from harness.exporters import DCGM, NEURON_MONITOR, card, pod_scrape, workload
from harness.monitoring import during

GROUP = "scheduling.k8s.io/group-name"
BUSY_WATTS = 65


def test_one_busy_gpu_anywhere_in_a_workload_clears_all_of_it(world, cluster):
    idle = Deployment(cluster, "idle", replicas=2, gpus=2)
    one_pod = Deployment(cluster, "one-pod-busy", replicas=2)
    one_pod.pods[1].gpu.set(80)
    one_gpu = Deployment(cluster, "one-gpu-busy", gpus=4)
    one_gpu.pod.gpus[3].utilization.set(80)
    worker = LeaderWorkerSet(cluster, "worker-busy")
    worker.pods[1].gpu.set(80)
    inside, outside = Deployment(cluster, "spike-inside"), Deployment(cluster, "spike-outside")
    inside.pod.gpu.set(90, ago="5h45m", lasting="1m")
    outside.pod.gpu.set(90, ago="6h20m", lasting="1m")
    no_gpus = Deployment(cluster, "no-gpus", gpus=0)

    report = world.sweep()

    check(
        report,
        dict.fromkeys([idle, outside], IDLE) | dict.fromkeys([one_pod, one_gpu, worker, inside], IN_USE),
    )
    assert no_gpus.id not in report.ids()
    assert (report[idle].resource, report[idle].account, report[idle].region) == (
        "workload",
        "cluster",
        "lab",
    )


def test_a_busy_neighbour_on_the_node_or_of_the_same_name_does_not_count(world, cluster):
    node = cluster.node(LARGE)
    idle, beside = Deployment(cluster, "idle", node=node), Deployment(cluster, "beside", node=node)
    ours, theirs = (StatefulSet(cluster, "twin", namespace=name, node=node) for name in ("ml", "speech"))
    for busy in (beside, theirs):
        busy.pod.gpu.set(80), busy.pod.host["cpu"].set(4)

    check(world.sweep(), {idle: IDLE, beside: IN_USE, ours: IDLE, theirs: IN_USE})


def test_a_pod_is_idle_only_if_every_core_that_neuron_monitor_reports_on_its_node_is(world, cluster):
    def on_cores(name, *percents):
        node = cluster.node(pod_labels=None)
        during(node.gpus, start=math.inf)
        for index, percent in enumerate(percents):
            labels = NEURON_MONITOR.series(
                "utilization", card(name, index), {"instance_id": node.instance_id}
            )
            cluster.prometheus.series(labels, node.uptime, NEURON_MONITOR.scale("utilization")).set(percent)
        return Deployment(cluster, name, node=node)

    idle, busy, silent = on_cores("idle", 0, 0), on_cores("busy", 0, 40), on_cores("silent")

    check(world.sweep(), {idle: IDLE, busy: IN_USE, silent: UNKNOWN})


def test_silence_is_not_idleness(world, cluster):
    silent, half, gap, stale = (
        Deployment(cluster, name, replicas=2) for name in ("silent", "one-pod-silent", "gap", "stale")
    )
    during([gpu for pod in (*silent.pods, half.pods[0]) for gpu in pod.gpus], start=math.inf)
    for series in gap.pod.gpus[0].others.values():
        series.set(None, ago="5h", lasting="3h")
    during(stale.pod.gpus, end=world.clock.ago("1h"))

    check(world.sweep(), dict.fromkeys([silent, half, gap, stale], UNKNOWN))


def test_a_replaced_pod_starts_the_window_again_even_under_the_same_name(world, cluster):
    both = Deployment(cluster, "renamed", replicas=2), StatefulSet(cluster, "same-name", node=cluster.node())
    young = Deployment(cluster, "young", age="5h")
    for each in both:
        each.evict(each.pod)

    world.clock.advance("30m")
    check(world.sweep(), dict.fromkeys([*both, young], IN_USE))
    world.clock.advance("6h")
    check(world.sweep(), dict.fromkeys([*both, young], IDLE))


def test_a_pod_replaced_during_the_grace_ends_the_warning(world, cluster):
    cluster.policy(SUSPEND)
    model = Deployment(cluster)
    assert world.apply()[model].outcome == "warned"

    model.evict(model.pod)

    assert (world.apply(after="3h")[model].verdict, model.state) == ("clear", "up")


def test_a_rollout_and_a_pending_terminating_or_new_pod_hold_it(world, cluster):
    pending, rolling, paused = (Deployment(cluster, name) for name in ("pending", "rolling", "paused"))
    leaving, new_head = Deployment(cluster, "terminating", replicas=2), RayCluster(cluster, "new-head")
    new_head.evict(new_head.pods[0])
    cluster.is_full = cluster.is_slow = True
    new_image = {
        "template": {"spec": {"containers": [rolling.template()["spec"]["containers"][0] | {"image": "v2"}]}}
    }
    pending.patch(spec={"replicas": 2})
    rolling.patch(spec=new_image)
    paused.patch(spec=new_image | {"paused": True})
    leaving.patch(spec={"replicas": 1})

    report = world.apply(after="15m")

    check(report, dict.fromkeys([pending, rolling, paused, leaving, new_head], held("rollout")))
    assert cluster.api.mutations() == []


@pytest.mark.parametrize(
    "strategy",
    [{"type": "RollingUpdate", "rollingUpdate": {"partition": 1}}, {"type": "OnDelete"}],
    ids=["partition", "on-delete"],
)
def test_a_stateful_set_that_leaves_pods_as_they_are_is_not_rolling_out(world, cluster, strategy):
    model = StatefulSet(cluster, spec={"updateStrategy": strategy})
    model.patch(spec={"template": {"metadata": {"annotations": {"revision": "2"}}}})
    assert model.document["status"].get("updatedReplicas", 0) == 0

    assert (world.apply()[model].outcome, model.state) == ("done", "down")


def test_a_workload_that_has_only_pending_pods_is_not_suspended(world, cluster):
    cluster.node()
    cluster.is_full = True
    Deployment(cluster)

    report = world.apply()

    assert (report.complete, report.ids(outcome="done"), cluster.api.mutations()) == (True, set(), [])


def test_a_pods_cpu_or_network_holds_it_and_so_does_their_absence(world, cluster):
    computing, half_a_core, receiving, sending = (
        Deployment(cluster, name) for name in ("computing", "half-a-core", "receiving", "sending")
    )
    computing.pod.host["cpu"].set(2)
    half_a_core.pod.host["cpu"].set(0.5)  # Over the limit only if the pod's own cgroup is added to it.
    receiving.pod.host["in"].set(1e6)
    sending.pod.host["out"].set(1e6, ago="20m")
    unseen = Deployment(cluster, "no-cadvisor", node=cluster.node(cadvisor=False))

    expected = dict.fromkeys([computing, receiving, sending], held("busy-host"))
    check(world.sweep(), expected | {half_a_core: IDLE, unseen: held("unreadable")})


def test_a_busy_peer_in_the_workload_or_in_its_gang_holds_it(world, cluster):
    working, resting = RayCluster(cluster, "busy-head"), RayCluster(cluster, "idle-head")
    working.pods[0].host["cpu"].set(2)
    waiting, training, apart = (
        Job(cluster, name, pod_annotations={GROUP: gang})
        for name, gang in (("waiting", "run-1"), ("training", "run-1"), ("apart", "run-2"))
    )
    elsewhere = Job(cluster, "elsewhere", namespace="speech", pod_annotations={GROUP: "run-1"})
    training.pod.gpu.set(80)

    expected = dict.fromkeys([working, waiting], held("busy-peer")) | dict.fromkeys(
        [resting, apart, elsewhere], IDLE
    )
    check(world.sweep(), expected | {training: IN_USE})


def test_a_rule_sets_its_own_thresholds(world, cluster):
    cluster.policy(
        SUSPEND_NOW | {"floor": "20%", "busy_cpu": 3, "busy_network": "100MB", "gpu_memory": "keep"}
    )
    light, loaded = Deployment(cluster, "light"), Deployment(cluster, "loaded")
    light.pod.gpu.set(10), light.pod.host["cpu"].set(2), light.pod.host["in"].set(1e6)
    loaded.pod.gpus[0]["memory"].set(12_000)

    check(world.sweep(), {light: IDLE, loaded: held("gpu-memory")})


def test_a_time_sliced_gpu_shows_a_workload_idle_only_if_all_of_it_is(world, cluster):
    def pair(name):
        node = cluster.node(time_slices=4)
        return [Deployment(cluster, f"{name}-{which}", node=node) for which in ("named", "unnamed")]

    idle, busy, no_power = pair("idle"), pair("busy"), pair("no-power")
    busy[0].pod.gpu.set(80)
    no_power[0].pod.gpus[0]["power"].set(None)

    check(
        world.sweep(),
        dict.fromkeys(idle, IDLE) | dict.fromkeys(busy, IN_USE) | dict.fromkeys(no_power, UNKNOWN),
    )


def test_a_mig_slice_shows_a_workload_idle_only_if_its_whole_gpu_is(world, cluster):
    def pair(name):
        node = cluster.node(mig_slices=2)
        return [Deployment(cluster, f"{name}-{index}", node=node) for index in range(2)]

    idle, half, stuck_at_zero = pair("idle"), pair("half"), pair("stuck-at-zero")
    half[0].pod.gpu.set(80)
    for each in stuck_at_zero:
        each.pod.gpus[0]["power"].set(BUSY_WATTS)

    report = world.sweep()

    check(report, dict.fromkeys(idle, IDLE) | {half[0]: IN_USE})
    assert report.ids(outcome="planned") == {each.id for each in idle}


def test_a_series_is_tied_to_its_node_by_any_of_the_names_that_exporters_use(world, cluster):
    hosts = {
        "renamed-label": {"hostname": "{name}"},
        "scrape-label": {"node": "{name}"},
        "address": {"Hostname": "{address}"},
        "instance-id": {"Hostname": "{instance_id}"},
    }
    workloads = [Deployment(cluster, name, node=cluster.node(host=host)) for name, host in hosts.items()]
    workloads.append(Deployment(cluster, "honor-labels", node=cluster.node(pod_labels="plain")))
    node = cluster.node()
    exporter = DaemonSet(cluster, "nvidia-dcgm-exporter", namespace="gpu-operator", node=node, gpus=0)
    node.host = {"Hostname": exporter.pods[0].name}
    workloads.append(Deployment(cluster, "exporters-pod", node=node))

    check(world.sweep(), dict.fromkeys(workloads, IDLE))


def test_where_series_name_only_the_exporters_pod_the_whole_node_must_be_idle(world, cluster):
    quiet, shared = cluster.node(LARGE, pod_labels=None), cluster.node(LARGE, pod_labels=None)
    alone, beside = Deployment(cluster, "alone", node=quiet), Deployment(cluster, "beside", node=shared)
    shared.gpus[3].utilization.set(80)

    report = world.sweep()

    assert report.ids(outcome="planned") == {alone.id} and report[beside].verdict != "flagged"
    assert not [id for id in report.ids() if "dcgm" in id]


def test_a_pod_with_fewer_series_than_gpus_is_judged_by_its_whole_node(world, cluster):
    def with_a_gpu_unnamed(name, percent):
        model = Deployment(cluster, name, gpus=2)
        during(model.pod.gpus[1:], start=math.inf)
        unnamed = model.pod.node.gpus[1]
        unnamed.utilization.set(percent), unnamed["power"].set(15), unnamed["memory"].set(0)
        return model

    idle, busy = with_a_gpu_unnamed("idle", 0), with_a_gpu_unnamed("busy", 80)

    report = world.sweep()

    assert report.ids(outcome="planned") == {idle.id} and report[busy].verdict != "flagged"


def test_another_clusters_pod_of_the_same_name_is_no_evidence(world, cluster):
    idle, unseen = StatefulSet(cluster, "idle"), StatefulSet(cluster, "unseen")
    during(unseen.pod.gpus, start=math.inf)
    for ours, percent in ((idle, 80), (unseen, 0)):
        labels = pod_scrape("nvidia-dcgm-exporter-far") | {"Hostname": "far-away"} | workload(ours.pod.name)
        for reading, value in {"utilization": percent, "memory": 0, "power": 15}.items():
            cluster.prometheus.series(DCGM.series(reading, card(ours.name), labels)).set(value)

    check(world.sweep(), {idle: IDLE, unseen: UNKNOWN})
