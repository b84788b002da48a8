"""`gpusweep diff`: only what an edit changes, from one look."""

import shlex

import pytest
from pytest import approx

from harness.diary import NIGHTS, Diary
from harness.endpoint_kinds import endpoint_rule
from harness.manual import paste
from harness.policies import REPORT, STOP, policy_text
from harness.volumes import volume_rule

MONTHLY = 0.42 * 730


@pytest.fixture
def diff(world):
    def diff(old, new, *args, format="json"):
        files = world.write("old.yaml", old), world.write("new.yaml", new)
        result = world.run("diff", *files, "--format", format, *args)
        return (
            {(each["change"], each["id"]) for each in result.json["changes"]}
            if format == "json"
            else result.out
        )

    return diff


def test_the_same_policy_changes_nothing(world, diff):
    world.instance()

    assert diff(policy_text(STOP), policy_text(STOP)) == set()
    assert "Nothing would change" in diff(policy_text(STOP), policy_text(STOP), format="table")


@pytest.mark.parametrize("source", ["", "--from estate.json"])
def test_a_policy_can_come_from_a_pipe_as_from_git_show(world, source):
    box = world.instance()
    world.run("capture", "--out", "estate.json")
    old, new = (f"<(echo {shlex.quote(policy_text(each))})" for each in (REPORT, STOP))

    result = paste(world, f"gpusweep diff {old} {new} {source} --format json")

    assert [(each["change"], each["id"]) for each in result.json["changes"]] == [("newly_acted_on", box.id)]


def test_it_lists_what_is_newly_acted_on_no_longer_protected_and_no_longer_acted_on(world, diff):
    idle, busy = (world.instance(tags={"env": "prod"}, gpu=use) for use in (0, 80))
    kept, _unchanged = world.instance(tags={"phase": "final"}), world.instance()

    changes = diff(policy_text(STOP), policy_text(STOP, protect={"tags": {"phase": "final"}}))

    assert changes == {
        ("newly_acted_on", idle.id),
        ("no_longer_protected", idle.id),
        ("no_longer_protected", busy.id),
        ("no_longer_acted_on", kept.id),
    }
    assert len(world.aws.calls("DescribeInstances")) == 1
    assert (world.aws.mutations(), world.slack.messages, world.store.keys("ledger/")) == ([], [], [])


def test_only_those_that_have_a_warning_are_warned_again(world, diff):
    warned = world.instance()
    world.policy(STOP)
    world.apply()
    world.instance()

    assert diff(policy_text(STOP), policy_text(STOP | {"grace": "3h"})) == {("warned_again", warned.id)}


def test_a_nightly_rule_shows_by_day(world, diff):
    Diary(world).go("Mon 11:00")
    desk, owners = world.instance(gpu=60), {"timezone": "Europe/London"}

    assert diff(policy_text(REPORT), policy_text(NIGHTS, owners=owners)) == {("newly_acted_on", desk.id)}


def test_a_region_that_is_added_is_newly_acted_on(world, diff):
    world.instance()
    abroad = world.instance(region="eu-west-1")
    old, new = (policy_text(STOP, regions=names) for names in (["us-east-1"], ["us-east-1", "eu-west-1"]))

    assert diff(old, new) == {("newly_acted_on", abroad.id)}
    assert diff(new, old) == {("no_longer_acted_on", abroad.id)}


def test_a_capture_gives_the_dollars_and_markdown_with_no_call(world, diff):
    world.instance(tags={"Name": "a|b <c>"})
    world.run("capture", "--out", "estate.json")
    calls = len(world.aws.log)

    text = diff(policy_text(REPORT), policy_text(STOP), "--from", "estate.json", format="markdown")
    totals = world.run("diff", "old.yaml", "new.yaml", "--from", "estate.json", "--format", "json").json[
        "totals"
    ]

    assert totals == {"newly_acted_on": {"resources": 1, "monthly_usd": approx(MONTHLY)}}
    assert "Newly acted on" in text and "<c>" not in text and "a|b" not in text
    assert len(world.aws.log) == calls


def test_each_kind_that_a_capture_lacks_is_named_once(world):
    world.run("capture", "--out", "estate.json")
    world.policy(volume_rule("delete"), endpoint_rule("delete"))

    result = world.run(
        "diff", "policy.yaml", "policy.yaml", "--from", "estate.json", "--format", "json", code=3
    )

    assert [error["message"].split(":")[0] for error in result.json["errors"]] == [
        "the capture holds no endpoints",
        "the capture holds no volumes",
    ]


def test_a_bad_policy_is_refused_before_any_call(world):
    old, new = world.write("old.yaml", policy_text(STOP)), world.write("new.yaml", "version: 1\nrulez: []")

    assert "new.yaml" in world.run("diff", old, new, code=2).err and world.aws.log == []


def test_a_machine_that_two_rules_would_stop_is_counted_once(world):
    Diary(world)
    world.instance()
    both = policy_text(NIGHTS, STOP, owners={"timezone": "UTC"})
    files = world.write("old.yaml", policy_text(REPORT)), world.write("new.yaml", both)

    found = world.run("diff", *files, "--format", "json").json

    assert len(found["changes"]) == 2
    assert found["totals"] == {"newly_acted_on": {"resources": 1, "monthly_usd": approx(MONTHLY)}}
