"""`status` and `history`: what it did, what it will do, and who was told, from the store alone."""

import csv
import io

import pytest
from pytest import approx

from harness.clock import HOUR, epoch
from harness.diary import Diary
from harness.policies import STOP, STOP_NOW, policy_text, rule
from harness.processes import REPOSITORY
from harness.slack_api import BOT_TOKEN
from harness.volumes import Volume, volume_rule

EMAIL = "ml-oncall@example.com"


@pytest.fixture(autouse=True)
def stops(world):
    world.policy(STOP)
    world.env["USER"] = "on-call"


def status(world, *args):
    return world.run("status", "--format", "json", *args).json


def events(world, *args):
    return world.run("history", "--format", "json", *args).json["events"]


def ids(entries):
    return [entry["id"] for entry in entries]


def test_an_empty_store_says_that_nothing_has_swept(world):
    shown = status(world)

    assert [shown[key] for key in ("paused", "last_sweep_at", "due", "open", "stopped")] == [
        False,
        None,
        [],
        [],
        [],
    ]
    assert events(world) == [] and world.aws.log == []


@pytest.mark.usefixtures("either_store")
def test_status_follows_a_machine_from_its_warning_to_its_restart(world):
    box = world.instance(tags={"Name": "lab", "team": "vision"})
    world.apply()
    shown = status(world)
    [due] = shown["due"]
    assert (due["id"], due["name"], due["what"], due["told"]["route"]) == (
        box.id,
        "lab",
        "stop",
        "default-channel",
    )
    assert epoch(due["at"]) == approx(world.clock.ahead("2h"), abs=30)
    assert epoch(shown["last_sweep_at"]) == approx(world.clock.now(), abs=30)

    world.apply(after="3h")
    stopped_at = world.clock.now()
    world.apply(after="5h")
    [stopped] = status(world, "--team", "VISION")["stopped"]
    assert (stopped["id"], epoch(stopped["at"])) == (box.id, approx(stopped_at, abs=30))
    assert status(world)["due"] == status(world, "--team", "speech")["stopped"] == []

    box.start()
    world.apply(after="1h")
    assert status(world)["stopped"] == []


def test_a_machine_is_listed_as_stopped_until_an_undo_has_worked(world):
    world.policy(STOP_NOW)
    box = world.instance()
    world.apply()
    world.clock.advance("1h")
    world.aws.on("StartInstances").refuse("InsufficientInstanceCapacity", "Insufficient capacity.", 500)

    world.run("undo", box.id, "--yes", code=3)
    assert ids(status(world)["stopped"]) == [box.id]

    world.aws.heal()
    world.run("undo", box.id, "--yes")
    assert status(world)["stopped"] == []


def test_status_names_a_rule_plainly_though_another_policy_has_its_namesake(world):
    world.instance()
    for grace in ("2h", "9h"):
        world.apply(
            "--policy", world.write(f"{grace}.yaml", policy_text(rule("stop", name="idle", grace=grace)))
        )

    assert [due["rule"] for due in status(world)["due"]] == ["idle", "idle"]


def test_status_shows_an_open_operation_and_makes_no_call(world):
    world.policy(volume_rule("delete", grace="0s"))
    volume = Volume(world)
    world.apply()
    world.apply(after="15d")
    calls = len(world.aws.log)

    [entry] = status(world)["open"]

    assert (entry["id"], entry["resource"], len(world.aws.log)) == (volume.id, "volume", calls)
    assert "delete" in entry["what"]


def test_a_nightly_stop_shows_its_wake_and_then_that_it_was_woken(world):
    diary, box = Diary(world), world.instance()
    diary.states(box, "Mon 10:00", "Mon 20:00")

    assert epoch(status(world)["stopped"][0]["wake_by"]) == diary.next("Tue 09:00")
    diary.states(box, "Tue 08:50", "Tue 09:05")

    assert [each["event"] for each in events(world)] == ["warned", "acted", "woken"]


@pytest.mark.usefixtures("either_store")
def test_history_and_explain_say_who_did_each_thing_and_who_was_told(world):
    world.env |= {"GPUSWEEP_SLACK_BOT_TOKEN": BOT_TOKEN, "GPUSWEEP_SLACK_API": world.slack.api.url}
    world.slack.api.member(EMAIL)
    box = world.instance(tags={"owner": EMAIL, "team": "vision"})
    world.apply()
    world.clock.advance("10m")
    world.run("snooze", box.id, "1h")
    for wait in ("10m", "1h", "3h"):
        world.apply(after=wait)
    world.clock.advance("1h")
    box.start()
    for wait in ("1h", "25h", "3h"):
        world.apply(after=wait)
    world.clock.advance("1h")
    world.run("undo", box.id, "--yes")

    all = events(world, "--team", "vision")
    text = " ".join(world.run("explain", box.id).out.split())

    deeds = [each for each in all if each["event"] != "told"]
    stop = ["warned", "acted"]
    assert [each["event"] for each in deeds] == [
        "warned",
        "snoozed",
        "withdrawn",
        *stop,
        "restarted",
        *stop,
        "undone",
    ]
    by_hand = [each["event"] for each in deeds if each["by"].startswith("on-call (arn:")]
    assert by_hand == ["snoozed", "undone"] and deeds[0]["by"].startswith("a sweep")
    messages = [(each["to"], each["route"]) for each in all if each["event"] in ("warned", "told")]
    assert messages == [(EMAIL, "direct-message")] * 6
    for words in (
        f"sent to {EMAIL} by direct message",
        "snoozed it from the command line",
        "restarted",
        "by on-call",
    ):
        assert words in text


def test_history_keeps_to_its_period_even_for_what_ends_days_after_it_began(world):
    world.policy(STOP_NOW, volume_rule("delete", grace="0s"))
    box, volume = world.instance(), Volume(world)
    world.apply()
    world.apply(after="15d")
    volume.finish_snapshots()
    world.apply(after="20h")

    def deeds(*args):
        return [(each["event"], each["id"]) for each in events(world, *args) if each["event"] != "told"]

    assert deeds("--since", "2h") == [("acted", volume.id)]
    assert deeds("--since", "30d", "--until", "2h") == [("acted", box.id), ("began", volume.id)]
    assert "--since" in world.run("history", "--since", "1d", "--until", "2d", code=2).err


@pytest.mark.parametrize("command", ["status", "history"])
def test_every_format_names_the_machine_and_keeps_its_name_as_text(world, command):
    box = world.instance(tags={"Name": "=<b>x"})
    world.apply()

    shown = {form: world.run(command, "--format", form).out for form in ("table", "csv", "markdown", "html")}

    assert all(box.id in text for text in shown.values())
    assert "<b>x" not in shown["html"] + shown["markdown"]
    assert [row["name"] for row in csv.DictReader(io.StringIO(shown["csv"]))] == ["'=<b>x"]


def test_a_pause_has_a_reason_and_an_end_and_slack_hears_of_both(world):
    box = world.instance()
    world.run("pause", "--for", "30h", "--reason", "launch <!channel>")
    [pause] = status(world)["pauses"]
    assert (pause["by"], pause["reason"]) == ("on-call", "launch <!channel>")
    assert (epoch(pause["until"]) - epoch(pause["at"])) / HOUR == 30

    held = [world.apply(after=wait)[box].holds for wait in ("0s", "1h", "24h", "1h")]
    assert (held, world.apply(after="5h")[box].outcome) == ([["paused"]] * 4, "warned")

    titles = [message.payload["text"] for message in world.slack.messages if "paused" in message.text]
    assert titles == ["gpusweep is paused", "gpusweep is still paused", "gpusweep is no longer paused"]
    assert "launch" in world.slack.messages[0].text and "<!channel>" not in world.slack.messages[0].markup
    assert status(world)["paused"] is False
    assert [each["reason"] for each in world.run("history", "--format", "json").json["pauses"]] == [
        pause["reason"]
    ]


def test_a_pause_with_no_end_outlasts_an_earlier_one_that_had_one(world):
    world.run("pause", "--for", "1h")
    world.run("pause")
    world.clock.advance("2h")
    assert status(world)["paused"] is True

    world.run("resume")
    assert status(world)["paused"] is False


def test_a_snooze_says_what_it_replaces(world):
    box = world.instance()

    assert "replaces" not in world.run("snooze", box.id, "2w").out
    assert "shortens" in world.run("snooze", box.id, "3d").out


def test_explain_finds_the_stacks_policy_and_a_sweep_does_not(world):
    box = world.instance()
    world.parameter(
        "/gpusweep/policy-address", world.parameter("/acme/policy", policy_text(STOP_NOW | {"name": "ours"}))
    )
    del world.env["GPUSWEEP_POLICY"]

    assert "by rule ours" in world.run("explain", box.id).out
    assert len(world.aws.calls("GetCallerIdentity")) == 1
    assert world.apply("--region", "us-east-1").ids(rule="ours") == set() and box.state == "running"


def test_a_pause_is_in_each_csv_with_the_end_that_it_kept(world):
    world.run("pause", "--for", "4h")
    world.clock.advance("1m")
    world.run("pause", "--reason", "launch")

    status, history = (
        list(csv.DictReader(io.StringIO(world.run(command, "--format", "csv").out)))
        for command in ("status", "history")
    )

    assert [(row["list"], "launch" in row["what"]) for row in status] == [("paused", True)]
    assert [row["event"] for row in history] == ["paused", "paused"]
    first, second = world.run("history", "--format", "json").json["pauses"]
    assert (second["until"], second["reason"]) == (first["until"], "launch")


@pytest.mark.parametrize("records", [0, 400], ids=["short", "indexed"])
def test_a_failure_is_in_the_history_of_its_own_time_though_it_began_long_before(world, records):
    record = (REPOSITORY / "tests/formats/v1/history-warned.json").read_bytes()
    for number in range(records):
        world.store.write(f"history/another/0{number}.warned.json", record)
    world.policy(volume_rule("delete", grace="0s"))
    volume = Volume(world)
    world.apply()
    world.apply(after="15d")
    volume.finish_snapshots("error")
    world.apply(after="20h", code=3)

    events = world.run("history", "--since", "2h", "--format", "json").json["events"]

    assert [event["event"] for event in events].count("failed") == 1
