"""`when: off-hours`: one standing notice, then a stop on each night that the machine is idle."""

import json

import pytest
from pytest import approx

from harness.diary import FORGOTTEN, NEW_YORK, NIGHTS, Diary, minute, moments, nights
from harness.instances import PLAIN_MONTHLY_USD
from harness.policies import STOP_NOW
from harness.stack import Stack

STATUS = "gpusweep:status"
ON, OFF = "running", "stopped"
HOURLY = 0.42


@pytest.fixture
def diary(world):
    return Diary(world)


def test_a_routine_night_is_a_stop_and_a_wake_with_nothing_said(world, diary, either_store):
    box = world.instance()
    diary.work(box, "Mon 09:00", "Mon 18:00"), diary.work(box, "Tue 09:00", "Tue 18:00")

    assert diary.states(box, "Mon 10:00", "Mon 18:30", "Mon 19:10") == [ON, ON, OFF]
    assert diary.states(box, "Tue 08:10", "Tue 08:20", "Tue 12:00", "Tue 19:10") == [OFF, ON, ON, OFF]

    assert (len(world.slack.messages), box.stop_calls) == (1, 2)


def test_the_notice_waits_for_working_hours_and_says_what_happens_what_is_lost_and_how_to_opt_out(
    world, diary
):
    box = world.instance()

    assert diary.apply("Mon 03:00")[box].outcome != "warned"
    assert (world.slack.messages, box.state) == ([], ON)
    finding = diary.apply("Mon 09:00")[box]

    [notice] = world.slack.messages
    assert minute(finding.due_at) == minute(diary.next("Mon 11:00"))
    assert minute(finding.due_at) in moments(notice)
    for words in ("Mon-Fri 09:00-18:00", "Europe/London", box.public_ip, "gpusweep:hours", "always"):
        assert words in notice.text
    assert "console.aws.amazon.com" in notice.text and f"gpusweep start {box.id}" in notice.text
    assert "*will be stopped outside your hours*, whenever" in notice.text


@pytest.mark.parametrize(
    ("machine", "why"),
    [
        ({"type": "g5.xlarge"}, "its local NVMe disk is not shown to be empty"),
        ({"source": None}, "it has no fresh GPU metrics"),
    ],
)
def test_the_notice_promises_no_stop_of_a_machine_that_is_held(world, diary, machine, why):
    box = world.instance(**machine)

    diary.apply("Mon 10:00")

    [notice] = world.slack.messages
    assert notice.payload["text"].startswith("gpusweep may stop")
    assert f"*may be stopped outside your hours*, but stays on while {why}" in notice.text
    assert "will be stopped" not in notice.text and box.tags[STATUS].startswith("may be stopped")
    assert diary.states(box, "Mon 20:00") == [ON]


def test_a_busy_machine_gets_the_notice_too_but_none_that_would_never_be_stopped_does(world, diary):
    busy, idle = world.instance(gpu=80), world.instance()
    tags = (
        {"gpusweep:keep": "true"},
        {"env": "prod"},
        {"aws:autoscaling:groupName": "workers"},
        {"gpusweep:hours": "always"},
    )
    spared = [*(world.instance(tags=each) for each in tags), world.instance(spot="one-time")]

    for when in ("Mon 10:00", "Mon 14:00", "Mon 20:00"):
        diary.apply(when)

    assert [len(world.slack.about(box.id)) for box in (busy, idle, *spared)] == [1, 1, 0, 0, 0, 0, 0]
    assert [box for box in (busy, idle, *spared) if box.state == OFF] == [idle]


def test_a_machine_with_both_a_notice_and_a_warning_is_counted_once_in_the_title(world, diary):
    diary.policy(NIGHTS, FORGOTTEN)
    world.instance()

    diary.apply("Mon 10:00")

    assert "1 resource" in world.slack.messages[0].payload["text"]


def test_a_notice_given_late_in_the_day_allows_no_stop_until_two_working_hours_have_passed(world, diary):
    box = world.instance()

    assert minute(diary.apply("Mon 17:00")[box].due_at) == minute(diary.next("Tue 10:00"))
    assert diary.states(box, "Mon 23:00", "Tue 11:00", "Tue 18:30") == [ON, ON, OFF]


def test_a_notice_that_slack_did_not_take_allows_no_stop(world, diary):
    box = world.instance()
    world.slack.go_down()
    diary.apply("Mon 10:00", code=3)
    world.slack.heal()

    assert diary.states(box, "Mon 20:00", "Tue 10:00", "Tue 20:00") == [ON, ON, OFF]


@pytest.mark.parametrize("change", ["rule", "owner"])
def test_an_edit_or_a_new_owner_needs_a_new_notice_before_the_next_stop(world, diary, change):
    box = diary.noticed(tags={"owner": "ann@example.com"})
    if change == "rule":
        diary.policy(nights(for_="30m"))
    else:
        box.tag("owner", "bob@example.com")

    assert diary.states(box, "Mon 20:00", "Tue 10:00", "Tue 20:00") == [ON, ON, OFF]
    assert len(world.slack.about(box.id)) == 2


def test_consent_lapses_after_thirty_days_with_no_stop_and_each_stop_renews_it(world, diary):
    busy, used = world.instance(gpu=80), world.instance()
    diary.apply("Mon 10:00")
    world.clock.advance("21d")
    diary.work(used, "Tue 09:00", "Tue 18:00")
    assert diary.states(used, "Mon 20:00", "Tue 08:30") == [OFF, ON]

    world.clock.advance("7d")
    diary.apply("Tue 10:00")  # Day 29.
    assert len(world.slack.about(busy.id)) == 1
    diary.apply("Thu 10:00")

    assert [len(world.slack.about(box.id)) for box in (busy, used)] == [2, 1]


def test_with_warn_by_tag_the_notice_is_the_status_tag_and_it_is_given_once(world, diary):
    del world.env["GPUSWEEP_SLACK_WEBHOOK"]
    diary.policy(NIGHTS, notify={"warn_by": "tag"})
    box = diary.noticed()
    diary.work(box, "Tue 09:00", "Tue 18:00")
    assert "gpusweep:hours" in box.tags[STATUS]

    assert diary.states(box, "Mon 20:00", "Tue 08:30") == [OFF, ON]
    assert diary.apply("Tue 17:30")[box].outcome != "warned"
    assert "gpusweep:hours" in box.tags[STATUS]
    assert diary.states(box, "Tue 20:00") == [OFF]


def test_a_job_that_ends_at_three_is_left_alone_and_stopped_an_hour_later(world, diary):
    box = diary.noticed()
    diary.work(box, "Mon 16:00", "Tue 03:00")

    states = diary.states(box, "Mon 20:00", "Tue 02:30", "Tue 03:30", "Tue 04:10", "Tue 08:30")

    assert states == [ON, ON, ON, OFF, ON]


def test_the_guards_of_idle_hold_at_night_too(world, diary):
    computing, unmonitored, snoozed = world.instance(), world.instance(source=None), world.instance()
    computing.cpu.set(90)
    diary.apply("Mon 10:00")
    world.run("snooze", snoozed.id, "1d")

    report = diary.apply("Mon 20:00")

    assert (report[unmonitored].verdict, report[snoozed].holds) == ("unknown", ["snoozed"])
    assert world.aws.calls("StopInstances") == []


def test_no_stop_is_made_within_an_hour_of_the_wake(world, diary):
    early, late = world.instances(2)
    diary.work(early, "Mon 09:00", "Tue 05:30"), diary.work(late, "Mon 09:00", "Tue 06:15")

    for when in ("Mon 10:00", "Tue 07:00", "Tue 07:30", "Tue 08:00", "Tue 08:55"):
        diary.apply(when)

    assert (early.stop_calls, late.stop_calls, early.state) == (1, 0, ON)


def test_a_machine_that_its_owner_starts_at_night_is_left_until_the_next_night(world, diary):
    box = diary.asleep()
    diary.go("Mon 22:00")
    box.start()

    assert diary.states(box, "Tue 01:00", "Tue 06:00", "Tue 08:30", "Tue 18:30") == [ON, ON, ON, OFF]
    assert (world.aws.calls("StartInstances"), len(world.slack.messages)) == ([], 1)


def test_one_that_is_started_on_a_saturday_is_stopped_that_night_and_woken_on_monday(world, diary):
    box = diary.noticed()
    assert diary.states(box, "Fri 20:00", "Sat 08:30") == [OFF, OFF]
    diary.go("Sat 11:00")
    box.start()

    assert diary.states(box, "Sat 15:00", "Sat 20:00", "Sun 08:30", "Mon 08:30") == [ON, OFF, OFF, ON]


def test_nightly_stops_have_a_limit_of_their_own_which_blocks_no_wake(world, diary):
    by_night, by_day = (world.instances(3, tags={"team": team}) for team in ("desks", "batch"))
    rules = (
        nights(select={"tags": {"team": "desks"}}),
        STOP_NOW | {"select": {"tags": {"team": "batch"}}},
    )
    diary.policy(*rules, limits={"max_actions": 1, "max_off_hours": 2})

    for when in ("Mon 10:00", "Mon 20:00", "Mon 21:00"):
        diary.apply(when)
    assert [sum(box.state == OFF for box in boxes) for boxes in (by_night, by_day)] == [2, 1]

    diary.policy(*rules, limits={"max_actions": 1, "max_off_hours": 1})
    diary.apply("Tue 08:30")
    assert [box.state for box in by_night] == [ON] * 3


def test_the_limit_on_nightly_stops_is_whole_again_on_the_next_night(world, diary):
    diary.policy(NIGHTS, limits={"max_off_hours": 1})
    box = diary.noticed()
    diary.work(box, "Mon 11:00", "Mon 22:00"), diary.work(box, "Tue 09:00", "Tue 17:00")

    assert diary.states(box, "Mon 23:30", "Tue 08:30", "Tue 18:30") == [OFF, ON, OFF]


def test_a_disk_whose_key_would_not_let_it_start_again_holds_the_stop(world, diary):
    box = diary.noticed()
    key = world.aws.ec2.root_keys[box.id] = world.aws.kms.new_key("us-east-1")
    key.may_grant = False

    assert (diary.apply("Mon 20:00")[box].holds, box.state) == (["kms-key"], ON)
    key.may_grant = True
    assert diary.states(box, "Mon 20:30", "Tue 08:30") == [OFF, ON]


def test_a_nightly_stop_that_fails_is_told(world, diary):
    box = diary.noticed()
    world.aws.on("StopInstances").deny()

    assert diary.apply("Mon 20:00", code=3)[box].outcome == "failed"

    _, failure = world.slack.about(box.id)
    assert "UnauthorizedOperation" in failure.text
    world.aws.heal()
    diary.apply("Tue 08:30")
    assert world.aws.calls("StartInstances") == []


def test_a_dry_run_gives_no_notice_stops_nothing_and_wakes_nothing(world, diary):
    box = world.instance()
    diary.go("Mon 10:00")
    world.sweep()
    assert diary.states(box, "Mon 20:00", "Tue 10:00") == [ON, ON]
    diary.go("Tue 20:00")
    assert (world.sweep()[box].outcome, box.state) == ("planned", ON)
    world.apply()

    diary.go("Wed 08:30")
    assert box.id in " ".join(world.sweep().notes) and box.state == OFF


@pytest.mark.parametrize(
    ("friday", "zone", "utc"),
    [
        ("2026-03-27", "Europe/London", ("07:10", "07:20")),
        ("2026-10-23", "Europe/London", ("08:10", "08:20")),
        ("2026-03-06", NEW_YORK, ("12:10", "12:20")),
        ("2026-10-30", NEW_YORK, ("13:10", "13:20")),
        ("2026-01-16", "Asia/Kolkata", ("02:40", "02:50")),
    ],
    ids=["London forward", "London back", "New York forward", "New York back", "on the half hour"],
)
def test_mondays_wake_is_by_the_owners_clock_as_it_is_on_monday(world, friday, zone, utc):
    diary, box = Diary(world, friday, zone), world.instance()

    assert diary.states(box, "Fri 10:00", "Fri 17:55", "Fri 18:05") == [ON, ON, OFF]
    assert diary.states(box, *(f"Mon {time} UTC" for time in utc)) == [OFF, ON]


def test_hours_may_cross_midnight(world, diary):
    diary.policy(NIGHTS, owners={"hours": "Mon-Fri 22:00-06:00"})
    box = world.instance()

    assert diary.apply("Mon 10:00")[box].outcome != "warned"
    assert minute(diary.apply("Mon 23:00")[box].due_at) == minute(diary.next("Tue 01:00"))
    assert diary.states(box, "Tue 05:30", "Tue 06:30", "Tue 21:10", "Tue 21:20") == [ON, OFF, OFF, ON]
    assert diary.states(box, "Sat 05:30", "Sat 06:30", "Sun 21:30", "Mon 21:30") == [ON, OFF, OFF, ON]


def test_nothing_is_woken_for_a_holiday(world, diary):
    diary.policy(NIGHTS, owners={"holidays": ["2026-01-13"]})
    box = diary.asleep()

    assert diary.states(box, "Tue 08:30", "Tue 12:00", "Wed 08:30") == [OFF, OFF, ON]


def test_the_stacks_frequent_schedule_runs_the_rule_and_its_wake(world, diary):
    world.use_s3_store()
    world.env["GPUSWEEP_APPLY"] = "true"
    box, states = world.instance(), []
    schedule = Stack()["FrequentSchedule"]

    for when in ("Mon 10:00", "Mon 20:00", "Tue 08:30"):
        diary.go(when)
        world.invoke(json.loads(schedule["Target"]["Input"]))
        states.append(box.state)

    assert states == [ON, OFF, ON]


def test_the_monthly_figure_is_the_share_of_the_week_that_it_would_be_off(world, diary):
    box = world.instance()
    diary.go("Mon 20:00")

    report = world.sweep()

    # From 19:00 to 08:15: four nights and a weekend.
    saving = PLAIN_MONTHLY_USD * (4 * 13.25 + 61.25) / 168
    assert (report[box].monthly_cost_usd, report[box].monthly_saving_usd) == approx(
        (PLAIN_MONTHLY_USD, saving), abs=0.01
    )
    assert f"${saving:,.0f}" in world.run("sweep").out


def test_savings_count_the_hours_off_and_a_wake_is_no_reversal(world, diary):
    box = diary.asleep()
    diary.work(box, "Tue 09:00", "Tue 18:00")
    assert diary.states(box, "Tue 08:30", "Tue 22:00", "Wed 08:30") == [ON, OFF, ON]
    diary.go("Wed 17:00")

    totals = world.run("savings", "--format", "json").json["totals"]

    assert (totals["hours"], totals["saved_usd"]) == approx((23, 23 * HOURLY), abs=0.11)
    assert (totals["actions"], totals["reversed"]) == (2, 0)


def test_explain_gives_the_hours_the_notice_the_stop_and_the_wake_that_is_owed(world, diary):
    box = diary.asleep()

    story = world.run("explain", box.id).out

    assert all(words in story for words in ("nights", "notice", "stop", "2026-01-13")), story


def test_a_backtest_replays_the_nights_and_counts_what_each_rule_costs_people(world, diary):
    desk, loaded = world.instances(2)
    loaded.gpus[0]["memory"].set(4096)
    for box in (desk, loaded):
        for day in ("Mon", "Tue", "Wed", "Thu"):
            diary.work(box, f"{day} 09:00", f"{day} 18:00")
    diary.go("Thu 23:00")

    def replayed(*rules):
        diary.policy(*rules)
        result = world.run("backtest", "--days", 4, "--format", "json").json
        return {each["name"]: each for each in result["rules"]}, result["totals"]

    rules, totals = replayed(NIGHTS, FORGOTTEN)
    assert rules.keys() == {"nights", "forgotten"}
    assert (rules["nights"]["stops"], rules["nights"]["sessions_ended"]) == (8, 4)
    assert (totals["warnings_outside_hours"], totals["found_off_in_hours"]) == (0, 0)
    # Three nights and an evening for each, give or take a sweep at both ends.
    assert totals["saved_usd"] == approx(2 * (3 * 13.25 + 4) * HOURLY, rel=0.05)

    _, plain = replayed(FORGOTTEN | {"for": "6h", "grace": "2h"})
    assert plain["warnings_outside_hours"] > 0 and plain["found_off_in_hours"] > 0
    assert world.aws.mutations() == []


def test_hours_that_the_policy_moves_need_a_new_notice(world, diary):
    box = diary.noticed()
    diary.policy(NIGHTS, owners={"timezone": "Asia/Tokyo"})

    assert diary.states(box, "Tue 11:00", "Wed 01:00", "Wed 11:00") == [ON, ON, OFF]
    assert ["Asia/Tokyo" in message.text for message in world.slack.messages] == [False, True]


def test_an_owner_who_opts_out_is_still_warned_by_day(world, diary):
    diary.policy(NIGHTS, FORGOTTEN)
    box = world.instance(tags={"gpusweep:hours": "always"})

    assert diary.states(box, "Mon 02:00", "Mon 04:15", "Mon 09:30", "Mon 11:45") == [ON, ON, ON, OFF]


def test_a_standing_notice_on_the_tag_does_not_hold_up_a_timer(world, diary):
    timers = {"name": "timers", "resource": "instance", "when": "overdue", "action": "stop", "grace": "15m"}
    diary.policy(NIGHTS, timers, notify={"warn_by": "tag"})
    box = world.instance(gpu=90, tags={"gpusweep:stop-at": "2026-01-16T19:00:00Z"})

    assert diary.states(box, "Fri 17:30", "Fri 19:15", "Fri 20:00") == [ON, ON, OFF]


def test_a_machine_without_metrics_is_promised_no_saving(world, diary):
    watched, unwatched = world.instance(), world.instance(source=None)

    report = diary.apply("Mon 10:00")

    assert ["$" in report[box].reason for box in (watched, unwatched)] == [True, False]


def test_a_rule_that_would_message_owners_every_night_is_refused(world, diary):
    diary.policy(NIGHTS | {"action": "notify"})

    assert "every night" in world.run("check", "policy.yaml", code=2).err
