"""The template's state machine, run through the Lambda binary: plan, one invocation a scope, merge."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.checkpoints import Bucket, checkpoint_rule
from harness.endpoint_kinds import DELETE_NOW, endpoint_rule
from harness.grants import generated
from harness.moto_server import ACCOUNT
from harness.policies import STOP, policy_text
from harness.reports import Report
from harness.stack import Stack
from harness.state_machine import StateMachine, TaskFailed
from harness.volumes import Volume, volume_rule

RESEARCH, LOCKED = "222222222222", "444444444444"
REGIONS = ["us-east-1", "eu-west-1"]
STACK = Stack(ManyAccounts="true")
FREQUENT, DAILY = STACK.events


class FanOut:
    """`meddle` stands between the state machine and the function."""

    def __init__(self, world):
        self.world = world
        self.function = world.function()
        self.exchanges = []
        self.meddle = lambda event: self.invoke(event)

    def invoke(self, event):
        invocation = self.function.invoke(event)
        self.exchanges.append((event, invocation.payload))
        if invocation.failed:
            raise TaskFailed(invocation.payload["errorType"], invocation.error)
        return invocation.payload

    def run(self, request):
        s3 = self.world.client("s3")
        machine = StateMachine(self.meddle, lambda b, k: s3.get_object(Bucket=b, Key=k)["Body"].read())
        self.summary = machine.run(STACK["FanOut"]["Definition"], request)
        return saved(self.world, self.summary["report"])


def saved(world, address):
    return Report(world.store.json(address.removeprefix(world.store.address + "/")))


def deploy(world, *rules, apply=False, **settings):
    world.use_s3_store()
    world.env["GPUSWEEP_POLICY"] = str(world.write("policy.yaml", policy_text(*rules, **settings)))
    world.env["GPUSWEEP_APPLY"] = str(apply).lower()


def essence(report):
    """Without what depends on the second at which each was read."""
    timed = ("evidence", "due_at")
    return [{key: each[key] for key in each.keys() - timed} for each in report.document["findings"]]


def scope_event(run_id, account=RESEARCH, region="us-east-1"):
    return {"step": "scope", "run_id": run_id, "scope": {"account": account, "region": region}}


def test_it_finds_what_the_command_line_finds_with_one_report_and_one_digest(world):
    research, locked = world.member(RESEARCH), world.member(LOCKED, refuses=True)
    world.instance(tags={"team": "search"}), world.endpoint(name="twin"), locked.endpoint()
    research.instance(region="eu-west-1"), research.instance(gpu=90), research.endpoint(name="twin")
    Volume(research), Bucket(world, owner=RESEARCH).run()
    rules = (STOP, endpoint_rule(), volume_rule(), checkpoint_rule())
    deploy(world, *rules, accounts="organization", regions=REGIONS)
    world.role.policy, research.role.policy = (
        generated(world, "read"),
        generated(world, "read", "--role", "member"),
    )
    by_hand, fan_out = world.sweep(code=3), FanOut(world)

    merged = fan_out.run({})

    assert essence(merged) == essence(by_hand) and len(merged.findings) == 11
    for part in ("totals", "groups", "untagged", "accounts", "errors"):
        assert merged.document[part] == by_hand.document[part], part
    assert [(error["account"], error["region"]) for error in merged.errors] == [(LOCKED, None)]
    assert [need for need in world.aws.refusals if need.action != "s3:ListBucket"] == []

    summary, steps = fan_out.summary, [event["step"] for event, _ in fan_out.exchanges]
    assert steps == ["plan", *["scope"] * 4, "merge"]
    assert (summary["complete"], summary["errors"], summary["totals"]) == (False, 1, merged.totals)
    assert all(len(json.dumps(exchange)) < 400 for exchange in fan_out.exchanges[:-1]), "keys, not findings"
    assert [f"{world.store.address}/{key}" for key in world.store.keys("reports/")] == sorted(
        [summary["report"], summary["page"]]
    )
    [digest] = world.slack.messages
    assert f"${merged.totals['reclaimable_monthly_usd']:,.0f}" in digest.text
    [metrics] = [json.loads(line) for line in fan_out.function.stop().out.splitlines() if '"_aws"' in line]
    assert (metrics["Incomplete"], metrics["IdleMonthlyUsd"]) == (1, merged.totals["reclaimable_monthly_usd"])


def test_each_schedule_sweeps_its_own_rules_and_the_run_acts_and_is_undone_as_one(world):
    research = world.member(RESEARCH)
    endpoints, volume = [world.endpoint(), research.endpoint()], Volume(research)
    deploy(world, DELETE_NOW, volume_rule(), accounts=[ACCOUNT, RESEARCH], apply=True)
    world.role.policy, research.role.policy = (
        generated(world, "act"),
        generated(world, "act", "--role", "member"),
    )
    fan_out = FanOut(world)

    assert fan_out.run(DAILY).ids() == {volume.id}
    assert fan_out.run(FREQUENT | {"dry_run": True}).mode == "dry-run"
    assert [each.status for each in endpoints] == ["InService"] * 2
    report = fan_out.run(FREQUENT)

    assert (report.mode, report.complete) == ("apply", True)
    assert [(each.outcome, each.id) for each in report.findings] == [("done", endpoints[0].id)] * 2
    world.role.policy = None
    world.run("undo", report.run_id, "--yes")
    assert [each.status for each in endpoints] == ["InService"] * 2


def test_a_lost_scope_is_named_and_a_retried_one_is_swept_once(world):
    research = world.member(RESEARCH)
    retried, throttled = research.endpoint(name="retried"), world.endpoint(name="throttled")
    lost = research.endpoint(name="lost", region="eu-west-1")
    deploy(world, DELETE_NOW, accounts=[ACCOUNT, RESEARCH], regions=REGIONS, apply=True)
    fan_out, tried = FanOut(world), []

    def meddle(event):
        scope = tuple(event.get("scope", {}).get(part) for part in ("account", "region"))
        tried.append(scope)
        first = tried.count(scope) == 1
        if scope == (RESEARCH, "eu-west-1"):
            raise TaskFailed("Sandbox.Timedout")
        if scope == (ACCOUNT, "us-east-1") and first:
            raise TaskFailed("Lambda.TooManyRequestsException")
        answer = fan_out.invoke(event)
        if scope == (RESEARCH, "us-east-1") and first:
            raise TaskFailed("Lambda.SdkClientException")  # It ran, and its answer was lost.
        return answer

    fan_out.meddle = meddle
    report = fan_out.run(FREQUENT)

    assert [report[each].outcome for each in (retried, throttled)] == ["done", "done"]
    assert (retried.accepted("DeleteEndpoint"), lost.status) == (1, "InService")
    answers = [answer for event, answer in fan_out.exchanges if event == scope_event(report.run_id)]
    assert [bool(answer["saved"]) for answer in answers] == [True, False]
    assert [(error["account"], error["region"]) for error in report.errors] == [(RESEARCH, "eu-west-1")]


def test_a_scope_killed_midway_is_not_swept_again_by_its_retry_and_is_named(world):
    endpoint = world.member(RESEARCH).endpoint()
    deploy(world, DELETE_NOW, accounts=RESEARCH, apply=True)
    function = world.function()
    run_id = function.invoke({"step": "plan", "request": {}}).summary["run_id"]
    world.aws.on("ListEndpoints", nth=1).drop_request(then=world.kill)
    with pytest.raises(AssertionError, match="exited without answering"):
        function.invoke(scope_event(run_id))

    function = world.function()
    assert function.invoke(scope_event(run_id)).summary["saved"] is None
    summary = function.invoke({"step": "merge", "run_id": run_id}).summary

    assert (summary["complete"], summary["errors"], endpoint.status) == (False, 1, "InService")


@pytest.mark.parametrize(("at_plan", "at_scope"), [("true", "false"), ("false", "true")])
def test_it_acts_only_if_switched_on_at_both_steps(world, at_plan, at_scope):
    endpoint = world.member(RESEARCH).endpoint()
    deploy(world, DELETE_NOW, accounts=RESEARCH)
    world.env["GPUSWEEP_APPLY"] = at_plan
    run_id = world.function().invoke({"step": "plan", "request": {}}).summary["run_id"]
    world.env["GPUSWEEP_APPLY"] = at_scope
    function = world.function()

    function.invoke(scope_event(run_id) | {"dry_run": False, "apply": True})
    summary = function.invoke({"step": "merge", "run_id": run_id}).summary

    assert (endpoint.status, saved(world, summary["report"])[endpoint].outcome) == ("InService", "planned")
    assert summary["mode"] == "dry-run"


def test_a_pause_after_the_plan_holds_the_scopes(world):
    endpoint = world.member(RESEARCH).endpoint()
    deploy(world, DELETE_NOW, accounts=RESEARCH, apply=True)
    world.aws.on("PutObject", mentioning="runs/", nth=1).after(lambda: world.run("pause"))

    assert FanOut(world).run(FREQUENT)[endpoint].holds == ["paused"]


def test_a_step_that_no_plan_asked_for_is_an_error_and_sweeps_nothing(world):
    world.member(RESEARCH), world.member(LOCKED)
    deploy(world, DELETE_NOW, accounts=RESEARCH, apply=True)
    function = world.function()
    run_id = function.invoke({"step": "plan", "request": {}}).summary["run_id"]
    world.aws.log.clear()

    for event, named in [
        (scope_event(run_id, account=LOCKED), LOCKED),
        (scope_event(run_id, region="eu-west-1"), "eu-west-1"),
        (scope_event("20260101T000000Z-nosuch"), "nosuch"),
        (scope_event("../ledger"), "../ledger"),
        ({"step": "merge", "run_id": "20260101T000000Z-nosuch"}, "nosuch"),
        ({"step": "scope", "run_id": run_id}, "scope"),
        ({"step": "merge"}, "run_id"),
        ({"step": "plan", "request": {"only": ["gpus"]}}, "gpus"),
        ({"step": "Plan"}, "plan"),
    ]:
        assert named in function.invoke(event).error, event

    assert world.aws.calls("ListEndpoints") == world.aws.mutations() == []


def test_a_result_that_cannot_be_read_spoils_only_its_scope(world):
    ours, _ = world.endpoint(name="ours"), world.member(RESEARCH).endpoint()
    deploy(world, endpoint_rule(), accounts=[ACCOUNT, RESEARCH])
    fan_out = FanOut(world)

    def meddle(event):
        answer = fan_out.invoke(event)
        if event.get("scope", {}).get("account") == RESEARCH:
            world.store.write(answer["saved"].removeprefix(world.store.address + "/"), b'{"version": 1, "fi')
        return answer

    fan_out.meddle = meddle
    report = fan_out.run(FREQUENT)

    assert (report.ids(), [error["account"] for error in report.errors]) == ({ours.id}, [RESEARCH])


def test_when_every_member_refuses_there_is_still_a_report_that_says_so(world):
    world.member(LOCKED, refuses=True)
    deploy(world, endpoint_rule(), accounts=LOCKED)

    report = FanOut(world).run(FREQUENT)

    assert (report.complete, [error["account"] for error in report.errors]) == (False, [LOCKED])


def test_a_scope_obeys_the_policy_as_it_is_now(world):
    endpoint = world.member(RESEARCH).endpoint()
    deploy(world, DELETE_NOW, accounts=[ACCOUNT, RESEARCH], apply=True)
    fan_out = FanOut(world)
    run_id = fan_out.invoke({"step": "plan", "request": {}})["run_id"]
    world.write("policy.yaml", policy_text(DELETE_NOW, accounts=[ACCOUNT]))

    fan_out.invoke(scope_event(run_id))

    report = saved(world, fan_out.invoke({"step": "merge", "run_id": run_id})["report"])
    assert endpoint.status == "InService" and any(RESEARCH in note for note in report.notes)


@pytest.mark.parametrize("plan_is", ["old", "merged"])
def test_a_scope_refuses_a_plan_that_is_replayed(world, plan_is):
    endpoint = world.member(RESEARCH).endpoint()
    deploy(world, DELETE_NOW, accounts=[RESEARCH], apply=True)
    first = FanOut(world)
    run_id = first.invoke({"step": "plan", "request": {}})["run_id"]
    if plan_is == "old":
        world.clock.advance("2d")
    else:
        first.invoke({"step": "merge", "run_id": run_id})

    with pytest.raises(TaskFailed):
        FanOut(world).invoke(scope_event(run_id))

    assert endpoint.status == "InService"


def test_a_second_merge_gives_the_first_ones_answer_and_counts_nothing(world):
    world.member(LOCKED, refuses=True)
    deploy(world, DELETE_NOW, accounts=[LOCKED], apply=True)
    fan_out, answers = FanOut(world), []

    def lose_the_first_merges_answer(event):
        answer = fan_out.invoke(event)
        answers.extend([answer] if event["step"] == "merge" else [])
        if len(answers) == 1:
            raise TaskFailed("Lambda.SdkClientException")
        return answer

    fan_out.meddle = lose_the_first_merges_answer
    report = fan_out.run(FREQUENT)

    assert answers == [fan_out.summary] * 2
    assert (report.mode, report.complete, world.slack.messages) == ("apply", False, [])
    assert fan_out.function.stop().out.count('"_aws"') == 1


def test_scopes_that_run_at_once_keep_to_slacks_rate_between_them(world):
    accounts = [f"5555555555{number:02}" for number in range(9)]
    for account in accounts:
        world.member(account).endpoint()
    deploy(world, endpoint_rule("delete"), accounts=accounts, apply=True)
    functions = [FanOut(world) for _ in accounts]
    run_id = functions[0].invoke({"step": "plan", "request": {}})["run_id"]

    with ThreadPoolExecutor(len(accounts)) as pool:
        list(pool.map(lambda each, account: each.invoke(scope_event(run_id, account)), functions, accounts))

    assert (len(world.slack.messages), world.slack.attempts) == (9, 9)
