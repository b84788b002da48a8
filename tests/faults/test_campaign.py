"""A short sample of `make faults`, and proof that its auditor can fail."""

import copy
import json
import math
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pytest

from harness.clock import Clock
from harness.endpoints import target_key
from harness.services.alarms import Alarms
from harness.zero_scaling import cpu_metric, step, track, tracking_cpu

from . import proxy
from .account import Organization
from .auditor import audit
from .deeds import ALLOW_ZERO, deeds
from .owner import Owner
from .record import Condition, Fault, Kind
from .sagemaker import AsynchronousEndpoint, ComponentHost
from .scenario import Scenario, play

SAMPLE = (2, 8, 26, 34)  # Between them they have every kind of resource.
INSTANCES_AND_VOLUMES = 2
GROUPS = 26
NOTEBOOKS_AND_QUEUES = 33
NOTEBOOKS_AND_COMPONENTS = 34


def test_a_sample_of_the_campaign_keeps_every_promise():
    with ThreadPoolExecutor(len(SAMPLE)) as pool:
        records = list(pool.map(lambda seed: play(seed, most_runs=5), SAMPLE))

    assert {record.seed: audit(record) for record in records} == dict.fromkeys(SAMPLE, [])
    runs = [run for record in records for run in record.runs]
    assert {subject.kind for record in records for subject in record.subjects} == set(Kind)
    assert len({each.fault for run in runs for each in run.exchanges} & set(Fault)) >= len(Fault) - 1
    assert {len({each.account for each in record.subjects}) for record in records} == {1, 3}
    assert any(run.killed for run in runs) and any(run.code == 3 for run in runs)


def test_the_auditor_catches_a_binary_that_really_acts_without_warning(tmp_path):
    hasty = Scenario(INSTANCES_AND_VOLUMES, tmp_path)
    policy = json.loads(hasty.policy.read_text())
    policy["rules"][0]["grace"] = "0s"
    hasty.policy.write_text(json.dumps(policy))

    found = audit(hasty.play(most_runs=0))

    assert found and all(each.promise == "no wrong action" and "warning" in each.detail for each in found)


def test_the_auditor_catches_a_group_that_is_stopped_twice_or_brought_back_unasked():
    record = play(GROUPS, most_runs=0)
    assert audit(record) == []
    stop = deed(record, "StopInstances")

    stop.run.exchanges.append(copy.copy(stop.exchange))
    assert [each.promise for each in audit(record)] == ["none repeated"]
    deed(record, "ExitStandby").run.undoes = None
    assert any("nobody asked" in each.detail for each in audit(record))


def test_the_auditor_catches_a_minimum_of_zero_whose_alarm_really_hears_nothing(monkeypatch):
    put = Alarms.put

    def put_on_another_metric(alarms, call):
        put(alarms, replace(call, params=call.params | {"MetricName": "ModelLatency"}))

    monkeypatch.setattr(Alarms, "put", put_on_another_metric)

    found = audit(play(NOTEBOOKS_AND_QUEUES, most_runs=0))

    assert {each.promise for each in found} == {"always a way back from zero"}
    assert all("after RegisterScalableTarget" in each.detail for each in found)


def scaling(owner):
    return owner.client("application-autoscaling")


# What an undo might leave behind, or lose, on an endpoint with `tracking_cpu`.
SLIPS = {
    "minimum": lambda owner, endpoint, unit: endpoint.register(unit.resource_id, MinCapacity=2),
    "maximum": lambda owner, endpoint, unit: endpoint.register(unit.resource_id, MaxCapacity=5),
    "suspension": lambda owner, endpoint, unit: endpoint.register(
        unit.resource_id, SuspendedState={"ScheduledScalingSuspended": False}
    ),
    "count": lambda owner, endpoint, unit: owner.aws.sagemaker.resize(unit.region, unit.resource_id, 1),
    "scale-in left off": lambda owner, endpoint, unit: track(
        owner, unit, "cpu", cpu_metric(endpoint), ScaleOutCooldown=45, DisableScaleIn=True
    ),
    "policy left": lambda owner, endpoint, unit: step(owner, unit, "gpusweep-wake"),
    "policy lost": lambda owner, endpoint, unit: scaling(owner).delete_scaling_policy(
        **target_key(unit.resource_id), PolicyName="cpu"
    ),
    "alarm lost": lambda owner, endpoint, unit: owner.aws.cloudwatch.alarms.stored.clear(),
}


@pytest.mark.parametrize("kind", [AsynchronousEndpoint, ComponentHost])
@pytest.mark.parametrize("slip", SLIPS)
def test_an_endpoint_is_whole_only_with_exactly_its_owners_scaling(kind, slip):
    (account,) = Organization(Clock(), ()).accounts.values()
    resource = kind(account, 1)
    resource.set_up(tracking_cpu)
    assert resource.condition == Condition.WHOLE

    SLIPS[slip](Owner(account), resource.endpoint, resource.endpoint.units[0])

    assert resource.condition == Condition.BETWEEN


def test_the_proxy_catches_a_binary_that_really_waits_too_long(tmp_path, monkeypatch):
    monkeypatch.setattr(proxy, "LONGEST_WAIT", 0.4)
    hangs = iter([Fault.HANG])
    monkeypatch.setattr(proxy.Weather, "fault", lambda *_: next(hangs, None))
    monkeypatch.setattr(proxy.Weather, "kills", lambda *_: False)

    (found,) = audit(play(INSTANCES_AND_VOLUMES, most_runs=1, call_timeout="1h"))

    assert found.promise == "every call bounded" and "never gave up" in found.detail


@pytest.fixture(scope="module")
def clean():
    record = play(INSTANCES_AND_VOLUMES, most_runs=0)
    assert audit(record) == []
    return record


def deed(record, step):
    return next(each for each in deeds(record) if each.step == step)


def drop(run, action):
    run.exchanges = [each for each in run.exchanges if each.action != action]


def first_waste(record):
    return next(each for each in record.runs[0].report["findings"] if each["id"] == record.subjects[0].id)


def undo_data(record):
    return next(key for key in record.stored if ".began." in key)


def forget_intents(record):
    for run in record.runs:
        run.exchanges = [each for each in run.exchanges if ".began." not in each.params.get("Key", "")]


def repeat(record, step):
    record.runs[-1].exchanges.append(copy.copy(deed(record, step).exchange))


def last_listing(record):
    return [each for each in record.runs[0].exchanges if each.action == "DescribeInstances"][-1]


def lose(record, action):
    for each in record.runs[0].exchanges:
        each.delivered &= each.action != action


# For each promise: how to falsify a clean record, by what the auditor must then say.
FORGERIES = {
    "no wrong action": {
        "to be spared": lambda r: setattr(deed(r, "StopInstances").subject, "spared_from", 0),
        "paused": lambda r: setattr(deed(r, "StopInstances").run, "paused", True),
        "called": lambda r: setattr(deed(r, "StopInstances").run, "command", "dry-run"),
        "not accepted a warning": lambda r: drop(r.runs[0], "PostMessage"),
        "no snapshot": lambda r: setattr(deed(r, "CreateSnapshot").exchange, "reply", None),
        "no rule allows": lambda r: setattr(deed(r, "DeleteVolume").exchange, "action", "DeleteSnapshot"),
        "no rule allows that": lambda r: setattr(
            deed(r, "StopInstances").exchange, "account", "999999999999"
        ),
        "nobody asked": lambda r: r.runs[1].exchanges.append(deed(r, "StartInstances").exchange),
    },
    "none repeated": {
        "StopInstances": lambda r: repeat(r, "StopInstances"),
        "CreateSnapshot": lambda r: repeat(r, "CreateSnapshot"),
    },
    "no undo record lost": {
        "overwritten or removed": lambda r: r.stored.pop(undo_data(r)),
        "not in the store": forget_intents,
        "after every undo": lambda r: r.runs[-1].after.update({r.subjects[0].id: Condition.RECLAIMED}),
    },
    "no false all-clear": {
        "is clear": lambda r: first_waste(r).update(verdict="clear"),
        "is missing": lambda r: r.runs[0].report["findings"].remove(first_waste(r)),
        "reported done": lambda r: first_waste(r).update(outcome="done"),
        "reported warned": lambda r: drop(r.runs[0], "PostMessage"),
        "never answered": lambda r: setattr(last_listing(r), "delivered", False),
        "GetMetricData was never": lambda r: lose(r, "GetMetricData"),
        "it exited 0, with": lambda r: r.runs[0].report["errors"].append({"message": "it failed"}),
        "it exited 0, and": lambda r: r.runs[-1].after.update({r.runs[-1].undoes: Condition.RECLAIMED}),
        "blames a lease": lambda r: r.runs[0].report["notes"].append("Another sweep holds the lease"),
        "denies having a record": lambda r: setattr(r.runs[-1], "code", 2),
    },
    "every call bounded": {
        "never gave up": lambda r: setattr(last_listing(r), "waited", math.inf),
        "did not end": lambda r: setattr(r.runs[0], "overran", True),
    },
    "the work gets done": {
        "never reclaimed": lambda r: setattr(r.subjects[2], "spared_from", math.inf),
        "crashed": lambda r: setattr(r.runs[0], "code", 101),
    },
}


@pytest.mark.parametrize(
    ("promise", "said"), [(name, said) for name in FORGERIES for said in FORGERIES[name]]
)
def test_the_auditor_sees_through_a_falsified_record(clean, promise, said):
    record = copy.deepcopy(clean)

    FORGERIES[promise][said](record)

    assert any(each.promise == promise and said in each.detail for each in audit(record)), audit(record)


@pytest.fixture(scope="module")
def clean_sagemaker():
    record = play(NOTEBOOKS_AND_COMPONENTS, most_runs=0)
    assert audit(record) == []
    return record


STOP, START = "StopNotebookInstance", "StartNotebookInstance"


def spare(record, step):
    deed(record, step).subject.spared_from = 0


def hurry(record, step):
    deed(record, step).exchange.at = record.runs[0].at + 60


def rename(record, step, **params):
    deed(record, step).exchange.params.update(params)


def in_a_sweep(record, step, run):
    record.runs[run].exchanges.append(deed(record, step).exchange)


def leave(record, step, condition, runs):
    for run in record.runs[runs]:
        run.after[deed(record, step).subject.id] = condition


def claim_done(record, step):
    id = deed(record, step).subject.id
    next(each for each in record.runs[0].report["findings"] if each["id"] == id).update(outcome="done")


def delete_the_endpoint(record):
    zero = deed(record, ALLOW_ZERO)
    zero.exchange.action, zero.exchange.params = "DeleteEndpoint", {"EndpointName": zero.subject.id}


def put_back_from_zero(record):
    record.runs[record.undo_from - 1].exchanges.append(deed(record, "raise the minimum").exchange)


def on_both(what, promise, said, forge):
    """One forgery of a notebook's stop, and one of a minimum of zero. `{}` in `said` is the step."""
    return {
        f"{step}, {what}": (promise, said.format(step), partial(forge, step=step))
        for step in (STOP, ALLOW_ZERO)
    }


WRONG, LOST, UNFINISHED = "no wrong action", "no undo record lost", "the work gets done"
# Each has the promise, a pattern for what the auditor must then say, and how to falsify a clean record.
SAGEMAKER_FORGERIES = {
    **on_both("busy or kept", WRONG, "{} on .* to be spared", spare),
    **on_both("within its grace", WRONG, "{} on .* a full grace", hurry),
    **on_both("unwarned", WRONG, "{} on .* a warning", lambda r, step: drop(r.runs[0], "PostMessage")),
    **on_both("paused", WRONG, "{} on .* paused", lambda r, step: setattr(deed(r, step).run, "paused", True)),
    **on_both(
        "in another account",
        WRONG,
        "{} on .* no rule allows",
        lambda r, step: setattr(deed(r, step).exchange, "account", "999999999999"),
    ),
    **on_both("twice", "none repeated", "{} on .* done before", repeat),
    **on_both("with no undo data", LOST, "{} on .* not in the store", lambda r, step: forget_intents(r)),
    **on_both(
        "not given back",
        LOST,
        "after every undo",
        partial(leave, condition=Condition.BETWEEN, runs=slice(-1, None)),
    ),
    **on_both(
        "never made",
        UNFINISHED,
        "never reclaimed",
        partial(leave, condition=Condition.WHOLE, runs=slice(None)),
    ),
    **on_both(
        "half made",
        UNFINISHED,
        "left half-way",
        partial(leave, condition=Condition.BETWEEN, runs=slice(None)),
    ),
    **on_both("claimed early", "no false all-clear", "reported done", claim_done),
    "a start unasked": (WRONG, f"{START} on .* nobody asked", lambda r: in_a_sweep(r, START, 0)),
    "a start twice": ("none repeated", f"{START} on .* done before", lambda r: repeat(r, START)),
    "an alarm on a busy one": (WRONG, "PutMetricAlarm on .* spared", lambda r: spare(r, "PutMetricAlarm")),
    "a policy within its grace": (WRONG, "Policy on .* a full grace", lambda r: hurry(r, "PutScalingPolicy")),
    "scaling put back before any action": (
        WRONG,
        "raise the minimum on .* nobody asked",
        lambda r: in_a_sweep(r, "raise the minimum", 0),
    ),
    "scaling put back from zero unasked": (WRONG, "raise the minimum on .* nobody asked", put_back_from_zero),
    "the endpoint deleted": (WRONG, "DeleteEndpoint on .* no rule allows", delete_the_endpoint),
    "the owner's alarm overwritten": (
        WRONG,
        "PutMetricAlarm on .* no rule allows",
        lambda r: rename(r, "PutMetricAlarm", AlarmName="bursts"),
    ),
    "the owner's alarm deleted": (
        WRONG,
        "DeleteAlarms on .* no rule allows",
        lambda r: deed(r, "DeleteAlarms").exchange.params["AlarmNames"].append("bursts"),
    ),
    "the owner's policy deleted": (
        WRONG,
        "DeleteScalingPolicy on .* no rule allows",
        lambda r: rename(r, "DeleteScalingPolicy", PolicyName="cpu"),
    ),
    "the alarm deleted too soon": (
        "always a way back from zero",
        "after DeleteAlarms, no request would wake",
        lambda r: setattr(deed(r, "DeleteAlarms").exchange, "stranded", ("inference-component/ranker",)),
    ),
}


@pytest.mark.parametrize("forgery", SAGEMAKER_FORGERIES)
def test_the_auditor_sees_through_a_falsified_record_of_notebooks_and_scaling(clean_sagemaker, forgery):
    record = copy.deepcopy(clean_sagemaker)
    promise, said, forge = SAGEMAKER_FORGERIES[forgery]

    forge(record)

    found = audit(record)
    assert any(each.promise == promise and re.search(said, each.detail) for each in found), found
