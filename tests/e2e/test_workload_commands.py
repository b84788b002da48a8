"""The owner's controls over a workload, Slack's buttons, and its place in every other command."""

import json

import pytest
from pytest import approx

from harness.clock import epoch, rfc3339
from harness.cluster import EXPIRED, SUSPEND, SUSPEND_NOW, workload_rule
from harness.cluster_nodes import HOURLY_USD, LARGE, SMALL
from harness.cluster_workloads import IDLE, BarePod, Deployment, Job, Notebook, Widget, check, held
from harness.diary import Diary, minute
from harness.kubernetes_servers import READER, STRANGER
from harness.monitoring import during
from harness.policies import REPORT, policy_text
from harness.slack_presses import SIGNING_SECRET, pressing

KEEP, SNOOZE = "gpusweep/keep", "gpusweep/snooze-until"


def test_keep_snooze_and_protection_hold_from_the_owner_a_pod_or_the_namespace(world, cluster):
    soon, past = rfc3339(world.clock.ahead("1d")), rfc3339(world.clock.ago("1d"))
    cluster.namespace("kept", labels={KEEP: "true"})
    cluster.namespace("snoozed", annotations={SNOOZE: soon})
    cluster.namespace("live", labels={"env": "prod"})
    expected = {
        Deployment(cluster, "label", labels={KEEP: "true"}): held("protected"),
        Deployment(cluster, "annotation", annotations={KEEP: "true"}): held("protected"),
        Deployment(cluster, "on-a-pod", pod_labels={KEEP: "true"}): held("protected"),
        Deployment(cluster, "overruled", namespace="kept", labels={KEEP: "false"}): held("protected"),
        Deployment(cluster, "snoozed", annotations={SNOOZE: soon}): held("snoozed"),
        Deployment(cluster, "snoozed-pod", pod_annotations={SNOOZE: soon}): held("snoozed"),
        Deployment(cluster, "in-snoozed", namespace="snoozed"): held("snoozed"),
        Deployment(cluster, "in-live", namespace="live", labels={"env": "dev"}): held("protected"),
        Deployment(cluster, "live-pod", pod_labels={"env": "prod"}): held("protected"),
        Deployment(cluster, "awake", annotations={SNOOZE: past}): IDLE,
    }

    check(world.sweep(), expected)


def test_snooze_annotates_without_restarting_a_pod_and_holds_for_the_time_given(world, cluster):
    model, on_pods = Deployment(cluster), [Notebook(cluster, "scratch"), Widget(cluster, "unknown-owner")]
    everything, pods = [model, *on_pods, BarePod(cluster, "bare")], set(cluster.pods)

    for each in everything:
        world.run("snooze", f"workload/{each.id}", "4h")

    for written in (model.annotations, *(each.pod_annotations()[0] for each in everything[1:])):
        assert epoch(written[SNOOZE]) == approx(world.clock.ahead("4h"), abs=120)
    assert ([SNOOZE in each.annotations for each in on_pods], set(cluster.pods)) == ([False, False], pods)
    snoozed = world.apply(after="3h")
    assert ["snoozed" in snoozed[each].holds for each in everything] == [True] * 4
    assert world.apply(after="2h").ids(outcome="done") == {model.id, on_pods[0].id}


def test_keep_for_a_day_snoozes_a_warned_workload_and_no_other(world, cluster):
    world.use_s3_store()
    secret = world.parameter("/gpusweep/slack/signing", SIGNING_SECRET, "SecureString")
    world.env |= {"GPUSWEEP_SLACK_BUTTONS": "true", "GPUSWEEP_SLACK_SIGNING_SECRET": secret}
    cluster.move_to_eks()
    cluster.policy(SUSPEND)
    kept, missed = [Deployment(cluster, "kept"), Notebook(cluster, "scratch")], Job(cluster, "missed")
    world.apply()

    for each in kept:
        pressing(world, each, "Keep for a day")

    check(world.apply(after="3h"), dict.fromkeys(kept, held("snoozed")) | {missed: ("flagged", "done", [])})


def test_explain_shows_the_verdict_each_pod_and_the_guards(world, cluster):
    model = Deployment(cluster, replicas=2)
    model.pod.host["cpu"].set(2)

    text = world.run("explain", model.id).out

    assert [
        word
        for word in (model.id, "flagged", "2 vCPUs", *(pod.name for pod in model.pods))
        if word not in text
    ] == []
    assert cluster.api.mutations() == []


def test_status_and_history_follow_it_from_its_warning_to_its_undo(world, cluster):
    cluster.policy(SUSPEND)
    model = Deployment(cluster)

    def listed():
        status = world.run("status", "--format", "json").json
        return [[entry["id"] for entry in status[name]] for name in ("due", "stopped")]

    world.apply()
    assert listed() == [[model.id], []]
    world.apply(after="3h")
    assert listed() == [[], [model.id]]
    world.run("undo", model.id, "--yes")
    assert listed() == [[], []]
    events = world.run("history", "--format", "json").json["events"]
    deeds = [(each["event"], each["id"]) for each in events if each["event"] != "told"]
    assert deeds == [(deed, model.id) for deed in ("warned", "acted", "undone")]


def test_the_limit_lets_the_dearest_go_first(world, cluster):
    cluster.policy(SUSPEND_NOW, limits={"max_actions": 1})
    cheap, dear = Deployment(cluster, "cheap"), Deployment(cluster, "dear", gpus=4)

    check(world.apply(), {cheap: held("limit"), dear: ("flagged", "done", [])})
    assert (cheap.state, dear.state) == ("up", "down")


def test_a_rule_selects_by_the_labels_of_the_owner_and_then_its_namespace(world, cluster):
    cluster.policy(SUSPEND_NOW | {"select": {"tags": {"team": "vision"}}})
    cluster.namespace("ml", labels={"team": "vision"})
    inherits, own = Deployment(cluster, "inherits"), Deployment(cluster, "own", labels={"team": "speech"})

    world.apply()

    assert (inherits.state, own.state) == ("down", "up")


def test_a_working_grace_waits_for_the_owners_morning(world, cluster):
    diary = Diary(world)
    diary.go("Mon 02:00")
    diary.policy(workload_rule("suspend", grace="2 working hours"), clusters=[cluster.settings])
    model = Deployment(cluster)

    assert (world.apply()[model].verdict, world.slack.messages) == ("flagged", [])
    assert minute(diary.apply("Mon 09:00")[model].due_at) == minute(diary.next("Mon 11:00"))

    assert diary.states(model, "Mon 10:55", "Mon 11:05") == ["up", "down"]


def test_a_capture_gives_the_same_findings_with_no_call_and_holds_no_secret(world, cluster):
    container = {"name": "main", "image": "v1", "resources": {"limits": {"nvidia.com/gpu": 1}}}
    container["env"] = [{"name": "HF_TOKEN", "value": "fake-hub-token"}]
    idle = Deployment(cluster, "idle", node=cluster.node(LARGE), pod_spec={"containers": [container]})
    applied = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "idle"}}
    manifest = world.write("idle.json", json.dumps(applied | {"spec": idle.document["spec"]}))
    cluster.shell(
        f"kubectl -n ml apply --validate=false -f {manifest}"
    )  # It copies the manifest into an annotation.
    assert "fake-hub-token" in str(idle.annotations)
    busy, computing = Deployment(cluster, "busy"), Job(cluster, "computing")
    busy.pod.gpu.set(80), computing.pod.host["cpu"].set(2)
    live = world.sweep()
    world.run("capture", "--out", "estate.json")
    logs = cluster.api.log, cluster.prometheus.requests, world.aws.log
    for log in logs:
        log.clear()

    replayed = world.sweep("--from", "estate.json")

    def facts(report):
        return {each.id: (each.decision, each.monthly_cost_usd) for each in report.findings}

    assert (facts(replayed), logs) == (facts(live), ([], [], []))
    assert live.ids(outcome="planned") == {idle.id}
    assert "fake-" not in (world.folder / "estate.json").read_text()


def test_a_backtest_shows_a_workloads_saving_and_its_regrets_live_and_from_a_capture(world, cluster):
    cluster.policy(SUSPEND)
    cluster.prometheus.history = "56h"
    forgotten, wanted = Deployment(cluster, "forgotten"), Deployment(cluster, "wanted")
    forgotten.pod.gpu.set(80).set(0, ago="40h")
    wanted.pod.gpu.set(80).set(0, ago="20h", lasting="9h")
    backtest = ("backtest", "--format", "json", "--days", 2)

    live = world.run(*backtest).json
    world.run("capture", "--days", 2, "--out", "history.json")

    resources = {resource["id"]: resource for resource in live["resources"]}
    [stop] = resources[forgotten.id]["stopped"]
    assert stop["hours_saved"] == approx(32, abs=0.3)
    assert stop["saved_usd"] == approx(stop["hours_saved"] * HOURLY_USD[SMALL], abs=0.05)
    assert [regret["id"] for regret in live["regrets"]] == [wanted.id]
    offline = world.run(*backtest, "--from", "history.json").json
    assert offline["regrets"] == live["regrets"]
    assert offline["totals"]["saved_usd"] == approx(live["totals"]["saved_usd"], abs=0.05)


def doctor(world, access):
    """The worst status of the checks named `clusters`, and all their words."""
    checks = world.run("doctor", "--format", "json", "--access", access, code=None).json["checks"]
    own = [each for each in checks if each["name"] == "clusters"]
    assert all(each["fix"] or each["status"] == "ok" for each in own), own
    return min((each["status"] for each in own), key=["failed", "warning", "ok"].index), str(own)


def test_doctor_checks_the_way_in_and_both_roles_and_changes_nothing(world, cluster):
    Deployment(cluster)
    assert doctor(world, "act")[0] == "ok"
    cluster.sign_in(READER)
    assert doctor(world, "read")[0] == "ok"

    for token, hint in ((READER, "gpusweep-act"), (STRANGER, "gpusweep-read"), (EXPIRED, "lab")):
        cluster.sign_in(token)
        status, words = doctor(world, "act")
        assert status == "failed" and hint in words, words
    assert cluster.api.mutations() == []


@pytest.mark.parametrize("missing", ["dcgm-exporter", "cAdvisor"])
def test_doctor_names_the_metrics_that_are_missing(world, cluster, missing):
    model = Deployment(cluster, node=cluster.node(cadvisor=missing != "cAdvisor"))
    if missing == "dcgm-exporter":
        during(model.pod.gpus, end=0)

    status, words = doctor(world, "read")

    assert status != "ok" and missing in words


LAB = {"name": "lab", "kubeconfig": "lab.yaml", "prometheus": "http://127.0.0.1:1"}
EKS = {"name": "ml", "eks": "ml-prod", "region": "us-east-1"}
BAD_CLUSTERS = {
    "none": ([], "clusters"),
    "no-way-in": ([{"name": "lab", "prometheus": LAB["prometheus"]}], "kubeconfig"),
    "two-ways-in": ([LAB | EKS], "eks"),
    "same-name": ([LAB, EKS | {"name": "lab"}], "lab"),
    "slash-in-name": ([LAB | {"name": "ml/lab"}], "ml/lab"),
    "cloudwatch-without-eks": ([LAB | {"prometheus": "cloudwatch"}], "eks"),
    "no-region": ([{"name": "ml", "eks": "ml-prod"}], "region"),
    "not-a-url": ([LAB | {"prometheus": "prometheus:9090"}], "prometheus"),
    "token-in-the-clear": ([LAB | {"prometheus_token": "fake-prometheus-token"}], "env:"),
    "context-of-eks": ([EKS | {"context": "research"}], "context"),
    "arn-of-something-else": (
        [{"name": "ml", "eks": "arn:aws:ecs:us-east-1:123456789012:cluster/ml"}],
        "arn:aws:e",
    ),
    "two-regions": ([EKS | {"eks": "arn:aws:eks:us-west-2:123456789012:cluster/ml"}], "region"),
    "unknown-key": ([LAB | {"kubecontext": "research"}], "kubecontext"),
}


@pytest.mark.parametrize(("clusters", "hint"), BAD_CLUSTERS.values(), ids=BAD_CLUSTERS)
def test_a_bad_entry_of_clusters_is_refused_before_any_call(world, clusters, hint):
    world.policy(SUSPEND, **({"clusters": clusters} if clusters else {}))

    result = world.run("sweep", "--apply", code=2)

    assert hint in result.err and world.aws.log == []


def test_suspend_is_only_for_workloads_and_is_their_only_way_to_stop(world):
    def code(rule):
        return world.run(
            "check", world.write("typed.yaml", policy_text(rule, clusters=[LAB, EKS])), code=None
        ).code

    rules = SUSPEND, REPORT | {"action": "suspend"}, workload_rule("stop"), workload_rule("delete")
    assert [code(rule) for rule in rules] == [0, 2, 2, 2]
