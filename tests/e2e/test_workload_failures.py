"""Reaching a cluster, and what happens when a call, a token or the process fails."""

import json
from itertools import count

import pytest

from harness.cluster import EXPIRED, SUSPEND_NOW
from harness.cluster_workloads import IDLE, IN_USE, Deployment, check
from harness.kubernetes_servers import ACTOR, STRANGER, Certificates
from harness.loopback import Reply
from harness.policies import STOP_NOW

AFTER_THE_LEASE = "6m"
NOWHERE = "https://127.0.0.1:1"


def switches(cluster):
    """The replicas of each patch of a scale that took effect."""
    scaled = (call for call in cluster.api.mutations() if call.params["subresource"] and call.status == 200)
    return [call.params["body"]["spec"]["replicas"] for call in scaled]


def test_every_listing_is_paged_and_calls_do_not_grow_with_the_pods(world, cluster):
    half_busy = Deployment(cluster, "half-busy", replicas=3)
    half_busy.pods[-1].gpu.set(80)
    world.sweep()
    few = len(cluster.api.log), len(cluster.prometheus.requests)
    idle = [Deployment(cluster, f"idle-{index}", replicas=2) for index in range(4)]
    cluster.api.log.clear(), cluster.prometheus.requests.clear()

    world.sweep()
    assert len(cluster.api.log) <= few[0] + 2 and len(cluster.prometheus.requests) <= few[1] + 4
    assert {call.params["query"].get("limit") for call in cluster.api.calls("List", "pods")} == {"500"}

    cluster.api.page_size = 2
    check(world.sweep(), dict.fromkeys(idle, IDLE) | {half_busy: IN_USE})
    continued = {call.params["resource"] for call in cluster.api.log if "continue" in call.params["query"]}
    assert continued >= {"pods", "nodes", "namespaces", "deployments"}


def test_a_listing_that_cannot_be_finished_suspends_nothing(world, cluster):
    model = Deployment(cluster, replicas=3)
    model.pods[-1].gpu.set(80)
    cluster.api.page_size = 2
    later_pages = cluster.api.on("List", "pods", where=lambda call: "continue" in call.params["query"])
    later_pages.refuse("Expired", "The provided continue parameter is too old", 410)

    report = world.apply(code=None)

    assert (report.complete, model.state, cluster.api.mutations()) == (False, "up", [])


def test_a_call_that_is_throttled_or_lost_is_made_again(world, cluster):
    model = Deployment(cluster)
    cluster.api.on("List", "pods", nth=1).throttle()
    cluster.api.on("List", "nodes", nth=1).drop_request()

    assert (world.apply()[model].outcome, model.state) == ("done", "down")


def test_a_switch_whose_reply_is_lost_is_not_taken_for_anothers_change(world, cluster):
    model = Deployment(cluster, replicas=2)
    before = model.snapshot()
    cluster.api.on("Patch", where=lambda call: call.params["subresource"], nth=1).drop_reply()

    world.apply(code=None), world.apply(after=AFTER_THE_LEASE)
    assert model.state == "down"
    world.run("undo", model.id, "--yes")

    assert (model.snapshot(), switches(cluster)) == (before, [0, 2])


def test_what_might_revert_a_suspension_must_be_readable(world, cluster):
    model = Deployment(cluster)
    cluster.api.on("List", "scaledobjects").deny()

    [error] = world.apply(code=3).errors

    assert "scaledobjects" in error["message"] and model.state == "up"


@pytest.mark.parametrize(
    ("token", "hint"), [(EXPIRED, "401"), (STRANGER, "gpusweep-read")], ids=["expired", "no-role"]
)
def test_a_token_that_is_refused_is_an_error_that_does_not_print_it(world, cluster, token, hint):
    model = Deployment(cluster)
    cluster.sign_in(token)

    result = world.run("sweep", "--apply", "--format", "json", code=None)

    assert result.code in (1, 3) and model.state == "up"
    assert "lab" in result.text and hint in result.text and token not in result.text


@pytest.mark.parametrize(("percent", "state"), [(0, "down"), (80, "up")], ids=["still-idle", "busy-again"])
def test_a_token_that_expires_before_the_switch_leaves_a_later_sweep_to_look_again(
    world, cluster, percent, state
):
    model = Deployment(cluster)
    cluster.api.on("Patch", nth=1).before(lambda: setattr(cluster.api, "authenticate", lambda _: EXPIRED))

    assert "401" in str(world.apply(code=3).errors) and model.state == "up"
    cluster.api.authenticate = str
    model.pod.gpu.set(percent, ago="0s")
    world.apply(after="15m", code=None)  # It reports the refusal, and holds what has just failed.

    assert world.apply(after="25h").complete and model.state == state


def test_a_cluster_that_cannot_be_reached_or_trusted_spoils_only_itself(world, cluster, tmp_path):
    model, box = Deployment(cluster), world.instance()
    world.write("dark.yaml", json.dumps(cluster.servers.kubeconfig(ACTOR, NOWHERE)))
    forged = cluster.servers.kubeconfig("fake-token-for-another-server", cluster.api.url)
    forged["clusters"][0]["cluster"]["certificate-authority-data"] = Certificates(tmp_path).authority_data
    world.write("forged.yaml", json.dumps(forged))
    others = [
        cluster.settings | {"name": name, "kubeconfig": f"{name}.yaml"}
        for name in ("dark", "forged", "absent")
    ]
    cluster.policy(SUSPEND_NOW, STOP_NOW, clusters=[*others, cluster.settings])
    world.give_up_quickly()

    report = world.apply(code=3)

    assert (model.state, box.state) == ("down", "stopped")
    assert {error["region"] for error in report.errors} == {"dark", "forged", "absent"}
    assert {call.key for call in cluster.api.log} == {ACTOR}


def test_an_error_names_its_cluster_once(world, cluster):
    cluster.api.on("List", "pods").refuse("Forbidden", "pods is forbidden", 403)

    said = " ".join(world.run("sweep", code=3).text.split())

    assert "cluster lab: GET /api/v1/pods failed" in said


def test_a_prometheus_that_fails_leaves_the_workload_unknown(world, cluster):
    model = Deployment(cluster)
    cluster.prometheus.tamper = lambda *_: Reply(403, b"Forbidden")

    report = world.apply(code=3)

    assert (report[model].verdict, model.state) == ("unknown", "up")


def test_a_cluster_with_no_metrics_is_priced_and_left_alone(world, cluster):
    model = Deployment(cluster)
    del cluster.entry["prometheus"]
    cluster.policy(SUSPEND_NOW)

    found = world.apply()[model]

    assert (found.verdict, found.price_source, model.state) == ("unknown", "catalog", "up")
    assert "prometheus" in str(found.advice)


@pytest.mark.parametrize("place", ["env", "ssm"])
def test_prometheus_is_sent_its_token(world, cluster, place):
    model = Deployment(cluster)
    cluster.prometheus.authorization = "Bearer fake-prometheus-token"
    world.env["LAB_TOKEN"] = "fake-prometheus-token"
    stored = world.parameter("/lab/token", "fake-prometheus-token", "SecureString")
    cluster.entry["prometheus_token"] = {"env": "env:LAB_TOKEN", "ssm": stored}[place]
    cluster.policy(SUSPEND_NOW)

    assert world.sweep()[model].decision == IDLE


def test_kubeconfigs_alone_need_no_aws_credentials(world, cluster):
    model = Deployment(cluster)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"):
        del world.env[name]

    report = world.apply()
    assert (report[model].outcome, report[model].price_source, report.complete) == ("done", "catalog", True)
    for command in (["status"], ["savings"], ["undo", model.id, "--yes"], ["explain", model.id]):
        world.run(*command)

    assert (model.state, world.aws.log) == ("up", [])


def test_a_kubeconfig_is_found_beside_the_policy_and_needs_its_context_if_it_has_several(world, cluster):
    model = Deployment(cluster)
    config = cluster.servers.kubeconfig(ACTOR, NOWHERE, "production")
    for part, entries in cluster.servers.kubeconfig(ACTOR, cluster.api.url, "research").items():
        if isinstance(entries, list):
            config[part] += entries
    (world.folder / "config").mkdir()
    world.write("config/several.yaml", json.dumps(config))

    def sweep(code, **context):
        cluster.policy(SUSPEND_NOW, clusters=[cluster.settings | {"kubeconfig": "several.yaml"} | context])
        moved = (world.folder / "policy.yaml").replace(world.folder / "config/policy.yaml")
        return world.run("sweep", "--format", "json", "--policy", moved, code=code)

    refused = sweep(None)
    assert refused.code != 0 and "context" in refused.text and cluster.api.log == []
    assert sweep(0, context="research").report[model].decision == IDLE


def test_a_kubeconfig_may_get_its_token_from_a_command(world, cluster):
    model = Deployment(cluster)
    version = {"apiVersion": "client.authentication.k8s.io/v1beta1"}
    credential = version | {"kind": "ExecCredential", "status": {"token": ACTOR}}
    config = cluster.servers.kubeconfig(ACTOR, cluster.api.url)
    config["users"][0]["user"] = {"exec": version | {"command": "echo", "args": [json.dumps(credential)]}}
    world.write("lab.yaml", json.dumps(config))

    assert world.apply()[model].outcome == "done"


def run_killed(world, cluster, side, step, *args):
    """Runs a command, killed just short of its `step`th call, or just after its `step`th change."""
    if side == "before":
        # A kill among the first listings is the same as one before them.
        fault = cluster.api.on(where=lambda call: call.action != "List", nth=step).drop_request(world.kill)
    else:
        fault = cluster.api.on("Patch", nth=step).after(world.kill)
    world.run(*args, code=None)
    cluster.api.heal()
    world.clock.advance(AFTER_THE_LEASE)
    return fault.hits == 1


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize("command", ["sweep", "undo"])
def test_a_command_killed_between_any_two_calls_is_finished_by_the_next(world, cluster, command, side):
    for step in count(1):
        model = Deployment(cluster, f"model-{step:02}", replicas=2)
        before, undo = model.snapshot(), ("undo", model.id, "--yes")
        cluster.api.log.clear()

        killed = command == "sweep" and run_killed(world, cluster, side, step, "sweep", "--apply")
        world.apply()
        assert model.state == "down" and world.slack.about(model.id), f"killed at call {step}"
        killed = killed or (command == "undo" and run_killed(world, cluster, side, step, *undo))
        world.run(*undo)

        assert (model.snapshot(), switches(cluster)) == (before, [0, 2]), f"killed at call {step}"
        model.delete()
        if not killed:
            break
    assert step > 1
