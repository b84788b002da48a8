"""`suspend` uses each owner's own switch, and both `undo` and the warning's kubectl line reverse it."""

import html

import pytest

from harness.cluster import SUSPEND, workload_rule
from harness.cluster_workloads import (
    KEDA_PAUSED,
    OWNERS,
    BarePod,
    CronJob,
    DaemonSet,
    Deployment,
    InferenceService,
    Job,
    KedaDeployment,
    Notebook,
    RayCluster,
    StatefulSet,
    Widget,
    advice,
    check,
    held,
)
from harness.kubernetes_servers import MERGE_PATCH, READER

STATUS = "gpusweep/status"


@pytest.mark.parametrize("owner", OWNERS)
def test_an_owner_is_warned_of_suspended_and_restored_by_undo_or_by_hand(world, cluster, owner):
    cluster.policy(SUSPEND)
    both = undone, by_hand = (
        OWNERS[owner](cluster, "undone", replicas=2),
        OWNERS[owner](cluster, "by-hand", replicas=2),
    )
    before, pods = [each.snapshot() for each in both], set(cluster.pods)

    warned = world.apply()
    assert warned.ids(outcome="warned") == {undone.id, by_hand.id}
    assert ([each.snapshot() for each in both], set(cluster.pods)) == (before, pods)
    command = advice(warned[by_hand], "undo-by-hand")["evidence"]["command"]
    assert command.startswith("kubectl ") and command in html.unescape(world.slack.text)

    assert world.apply(after="2h5m").ids(outcome="done") == {undone.id, by_hand.id}
    assert [each.state for each in both] == ["down", "down"]

    world.run("undo", undone.id, "--yes")
    assert (undone.snapshot(), by_hand.state) == (before[0], "down")
    cluster.shell(command)
    assert (by_hand.snapshot(), cluster.api.refusals()) == (before[1], [])


def test_undo_writes_false_where_suspend_was_not_set_since_kuberay_resumes_on_nothing_else(world, cluster):
    ray = RayCluster(cluster)
    ray.patch(spec={"suspend": None})
    world.apply()

    world.run("undo", ray.id, "--yes")

    assert (ray.document["spec"]["suspend"], ray.state) == (False, "up")


def test_an_owner_of_a_pod_that_it_would_not_make_again_has_no_switch(world, cluster):
    driver, model = BarePod(cluster, "driver", gpus=0), Deployment(cluster)
    for name, owner, controls in (("executor", driver, True), ("linked", model, False)):
        link = {"apiVersion": owner.kind.api_version, "kind": owner.kind.name, "name": owner.name}
        link |= {"uid": owner.document["metadata"]["uid"], "controller": controls}
        BarePod(cluster, name).patch(metadata={"ownerReferences": [link]})

    check(world.apply(), dict.fromkeys([driver, model], held("no-switch")))
    assert cluster.api.mutations() == []


def test_a_dry_run_needs_only_the_role_that_reads_and_changes_nothing(world, cluster):
    cluster.sign_in(READER)
    workloads = [owner(cluster, name) for name, owner in OWNERS.items()]

    report = world.sweep()

    assert report.ids(outcome="planned") == {each.id for each in workloads}
    assert (report.complete, cluster.api.mutations(), cluster.api.refusals()) == (True, [], [])


def test_the_role_that_reads_cannot_suspend(world, cluster):
    cluster.sign_in(READER)
    model = Deployment(cluster)

    report = world.apply(code=3)

    assert (report[model].outcome, model.state) == ("failed", "up")
    assert "gpusweep-act" in str(report.document)


def test_a_switch_is_one_merge_patch_on_the_condition_that_the_object_is_unchanged(world, cluster):
    Deployment(cluster, "served"), Job(cluster, "trained")

    world.apply()

    switches = {
        call.params["path"]: call for call in cluster.api.mutations() if "spec" in call.params["body"]
    }
    assert {path: call.params["body"]["spec"] for path, call in switches.items()} == {
        "/apis/apps/v1/namespaces/ml/deployments/served/scale": {"replicas": 0},
        "/apis/batch/v1/namespaces/ml/jobs/trained": {"suspend": True},
    }
    for call in switches.values():
        assert call.request.headers["content-type"] == MERGE_PATCH
        assert call.params["body"]["metadata"]["resourceVersion"]


def test_what_keda_scales_is_paused_by_its_scaled_object_alone(world, cluster):
    model = KedaDeployment(cluster)

    world.apply()

    assert (model.scaled_object["metadata"]["annotations"][KEDA_PAUSED], model.state) == ("0", "down")
    assert not [call for call in cluster.api.mutations() if "spec" in call.params["body"]]


def test_the_warning_says_what_would_be_lost(world, cluster):
    cluster.policy(SUSPEND)
    Job(cluster, pod_spec={"volumes": [{"name": "scratch", "emptyDir": {}}]})

    world.apply()

    assert "emptyDir" in world.slack.text and "progress" in world.slack.text


def test_what_has_no_switch_or_could_not_be_rebuilt_is_held(world, cluster):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claims = {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}]}
    deleting = claims | {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}
    expected = {
        BarePod(cluster, "bare"): held("no-switch"),
        Widget(cluster, "unknown-owner"): held("no-switch"),
        CronJob(cluster, "scheduled"): held("no-switch"),
        StatefulSet(cluster, "deletes-claims", spec=deleting): held("cannot-rebuild"),
        StatefulSet(cluster, "keeps-claims", spec=claims): ("flagged", "done", []),
    }

    report = world.apply()

    check(report, expected)
    assert report.complete and [each.state for each in expected] == ["up"] * 4 + ["down"]


def test_the_owner_of_what_has_no_switch_can_still_be_notified(world, cluster):
    cluster.policy(workload_rule("notify"))
    bare, unknown = BarePod(cluster, "bare"), Widget(cluster, "unknown-owner")

    world.apply()

    assert world.slack.about(bare.id) and world.slack.about(unknown.id)
    assert (bare.state, unknown.state) == ("up", "up")


@pytest.mark.parametrize("action", ["suspend", "tag"])
def test_daemon_sets_and_system_namespaces_are_never_written_to(world, cluster, action):
    cluster.policy(workload_rule(action, **({"grace": "0s"} if action == "suspend" else {})))
    untouchable = [
        DaemonSet(cluster, "everywhere", node=cluster.node()),
        *(Deployment(cluster, namespace=name) for name in ("kube-system", "kube-flannel", "gpu-operator")),
    ]

    report = world.apply()

    assert {report[each].outcome for each in untouchable} == {"none"}
    assert cluster.api.mutations() == []


def test_the_status_goes_on_the_owner_unless_that_would_restart_its_pods(world, cluster):
    cluster.policy(workload_rule("tag"))
    on_owner = [Deployment(cluster, "served"), Job(cluster, "trained")]
    on_pods = [Notebook(cluster, "scratch"), InferenceService(cluster, "predicts", replicas=2)]
    pods = set(cluster.pods)

    def marks(workload):
        return STATUS in workload.annotations, {STATUS in each for each in workload.pod_annotations()}

    world.apply()
    assert [marks(each) for each in on_owner] == [(True, {False})] * 2
    assert [marks(each) for each in on_pods] == [(False, {True})] * 2
    assert set(cluster.pods) == pods

    everything = [*on_owner, *on_pods]
    for each in everything:
        each.pod.gpu.set(90, ago="0s")
    world.apply(after="15m")
    assert [marks(each) for each in everything] == [(False, {False})] * 4
