"""What else runs a workload: autoscalers, GitOps, and whoever changes it while gpusweep does."""

import pytest

from harness.cluster_workloads import (
    KEDA_FROZEN,
    KEDA_PAUSED,
    Deployment,
    Job,
    KedaDeployment,
    RayCluster,
    StatefulSet,
    check,
    held,
)
from harness.kubernetes_kinds import APPLICATION, AUTOSCALER

DONE = ("flagged", "done", [])


def is_switch(call):
    return call.mutates and "spec" in call.params["body"]


def tracked(cluster, name, sync_policy):
    """A Deployment of an Argo CD Application, which is in another cluster if `sync_policy` is None."""
    if sync_policy is not None:
        cluster.create(
            APPLICATION, "argocd", {"metadata": {"name": name}, "spec": {"syncPolicy": sync_policy}}
        )
    return Deployment(
        cluster, name, annotations={"argocd.argoproj.io/tracking-id": f"{name}:apps/Deployment:ml/{name}"}
    )


def test_an_autoscaler_leaves_it_at_zero_and_works_again_after_the_undo(world, cluster):
    model = Deployment(cluster, replicas=2)
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": model.name}
    scaling = {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 5}
    cluster.create(AUTOSCALER, "ml", {"metadata": {"name": "scaler"}, "spec": scaling})
    path = AUTOSCALER.path("ml", "scaler")

    assert world.apply()[model].outcome == "done"
    cluster.servers.wait_until(
        lambda: "ScalingDisabled" in str(cluster.servers.call("GET", path)), "the autoscaler"
    )
    assert model.document["spec"]["replicas"] == 0

    world.run("undo", model.id, "--yes")
    assert len(model.pods) == 2
    cluster.servers.call("PATCH", path, {"spec": {"minReplicas": 3}})
    cluster.servers.wait_until(lambda: model.document["spec"]["replicas"] == 3, "the autoscaler")


def test_undo_gives_back_a_pause_that_kedas_owner_had_set(world, cluster):
    model = KedaDeployment(cluster)
    cluster.shell(f"kubectl -n ml annotate scaledobject model {KEDA_PAUSED}=1")
    before = model.snapshot()

    assert (world.apply()[model].outcome, model.state) == ("done", "down")
    world.run("undo", model.id, "--yes")

    assert model.snapshot() == before


def test_a_scaled_object_that_is_paused_is_not_the_switch_and_one_that_is_kept_holds(world, cluster):
    frozen, kept = KedaDeployment(cluster, "frozen"), KedaDeployment(cluster, "kept")
    cluster.shell(f"kubectl -n ml annotate scaledobject frozen {KEDA_FROZEN}=true")
    cluster.shell("kubectl -n ml label scaledobject kept gpusweep/keep=true")
    before = frozen.snapshot()

    check(world.apply(), {frozen: DONE, kept: held("protected")})
    assert [call.params["path"] for call in cluster.api.log if is_switch(call)] == [f"{frozen.path}/scale"]
    world.run("undo", frozen.id, "--yes")

    assert frozen.snapshot() == before


def test_a_switch_that_its_operator_ignores_leaves_the_workload_in_sight(world, cluster):
    ray = RayCluster(cluster)
    del cluster.workloads[ray.namespace, ray.name]
    world.apply()

    check(world.apply(after="1h"), {ray: held("managed")})
    assert ray.state == "up"


def test_what_argo_cd_flux_or_kueue_would_revert_is_held_and_the_change_to_commit_is_named(world, cluster):
    flux = {
        "kustomize.toolkit.fluxcd.io/name": "apps",
        "kustomize.toolkit.fluxcd.io/namespace": "flux-system",
    }
    helm = {"helm.toolkit.fluxcd.io/name": "model", "helm.toolkit.fluxcd.io/namespace": "ml"}
    healed = tracked(cluster, "self-heal", {"automated": {"selfHeal": True}})
    reconciled = Deployment(cluster, "flux", labels=flux)
    managed = [
        *(healed, reconciled, tracked(cluster, "unseen-application", None)),
        Deployment(cluster, "flux-helm", labels=helm),
        Job(cluster, "queued", labels={"kueue.x-k8s.io/queue-name": "research"}),
    ]
    free = [
        tracked(cluster, "no-self-heal", {"automated": {"prune": True}}),
        Deployment(
            cluster,
            "flux-off",
            labels=flux,
            annotations={"kustomize.toolkit.fluxcd.io/reconcile": "disabled"},
        ),
        Deployment(cluster, "helm", labels={"app.kubernetes.io/managed-by": "Helm"}),
    ]

    report = world.apply()

    check(report, dict.fromkeys(managed, held("managed")) | dict.fromkeys(free, DONE))
    for model, tool in ((healed, "Argo CD"), (reconciled, "Flux")):
        words = str([report[model].guards, report[model].advice])
        assert tool in words and "replicas" in words


def test_a_conflict_over_what_is_not_its_spec_is_tried_again(world, cluster):
    model = Deployment(cluster)
    cluster.api.on(where=is_switch, nth=1).before(lambda: model.patch(metadata={"labels": {"seen": "yes"}}))

    assert (world.apply()[model].outcome, model.state) == ("done", "down")
    assert [call.status for call in cluster.api.log if is_switch(call)] == [409, 200]


@pytest.mark.parametrize(
    "change",
    [{"spec": {"replicas": 3}}, {"metadata": {"labels": {"gpusweep/keep": "true"}}}],
    ids=["scaled", "kept"],
)
def test_a_change_by_its_owner_at_the_last_moment_cancels_the_suspension(world, cluster, change):
    model = Deployment(cluster)
    cluster.api.on(where=is_switch, nth=1).before(lambda: model.patch(**change))

    assert (world.apply()[model].outcome, model.state) == ("cancelled", "up")
    assert [call.status for call in cluster.api.log if is_switch(call)] == [409]


@pytest.mark.parametrize("owner", [Deployment, StatefulSet, Job])
@pytest.mark.parametrize(
    "annotation", [("gpusweep/keep", "true"), ("gpusweep/snooze-until", "2099-01-01")], ids=["keep", "snooze"]
)
def test_an_annotation_at_the_last_moment_cancels_the_suspension(world, cluster, owner, annotation):
    model = owner(cluster)
    cluster.api.on(where=is_switch, nth=1).before(lambda: model.annotate(*annotation))

    assert (world.apply()[model].outcome, model.state) == ("cancelled", "up")
    assert [call.status for call in cluster.api.log if is_switch(call)] == [409]


def test_a_workload_made_again_under_its_name_at_the_last_moment_is_left_alone(world, cluster):
    model = Deployment(cluster)

    def replace():
        model.delete()
        Deployment(cluster, age="0s")

    cluster.api.on(where=is_switch, nth=1).before(replace)

    assert (world.apply()[model].outcome, model.state) == ("cancelled", "up")


def test_after_a_revert_it_says_so_and_stops_trying_but_not_after_an_undo(world, cluster):
    reverted, undone = Deployment(cluster, "reverted"), Deployment(cluster, "undone")
    world.apply()
    reverted.patch(spec={"replicas": 1})
    world.run("undo", undone.id, "--yes")
    said = len(world.slack.about(reverted.id))

    world.apply(after="15m")
    assert len(world.slack.about(reverted.id)) == said + 1
    report = world.apply(after="2d")

    check(report, {reverted: held("gave-way"), undone: DONE})
    assert (reverted.state, undone.state) == ("up", "down")


def test_undo_leaves_alone_what_its_owner_has_already_scaled_up(world, cluster):
    model = Deployment(cluster)
    world.apply()
    model.patch(spec={"replicas": 2})

    world.run("undo", model.id, "--yes", code=None)

    assert len(model.pods) == 2


def test_undo_of_a_workload_that_has_been_deleted_fails_and_makes_nothing(world, cluster):
    model = Deployment(cluster)
    world.apply()
    model.delete()

    result = world.run("undo", model.id, "--yes", code=None)

    assert result.code != 0 and model.id in result.text
    assert world.apply(after="15m").complete and cluster.pods == {}
