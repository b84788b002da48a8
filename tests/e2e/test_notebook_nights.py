"""A notebook instance's nightly stop and wake, and the buttons on its messages."""

import pytest

from harness.clock import DAY, epoch
from harness.diary import Diary
from harness.grants import generated, refusals
from harness.iam.policy import Need
from harness.notebooks import NIGHTS, NOTEBOOK_TYPE, OFF, ON, STOP, STOP_NOW, VOLUME, Notebook
from harness.services.notebooks import SCRIPT_FAILED
from harness.slack_presses import PRESSER, SIGNING_SECRET, pressing

HOURS, SNOOZE = "gpusweep:hours", "gpusweep:snooze-until"


@pytest.fixture
def diary(world):
    diary = Diary(world)
    diary.policy(NIGHTS)
    return diary


@pytest.fixture
def buttons(world):
    world.use_s3_store()
    secret = world.parameter("/gpusweep/slack/signing", SIGNING_SECRET, "SecureString")
    world.env |= {"GPUSWEEP_SLACK_BUTTONS": "true", "GPUSWEEP_SLACK_SIGNING_SECRET": secret}


def asleep(world, diary):
    notebook = Notebook(world)
    assert diary.states(notebook, "Mon 10:00", "Mon 20:00") == [ON, OFF]
    return notebook


def test_it_sleeps_outside_its_hours_after_one_notice_with_only_what_iam_prints(world, diary):
    world.use_s3_store()
    notebook = Notebook(world)
    diary.work(notebook, "Tue 10:00", "Tue 21:00")
    world.role.policy = generated(world, "act")

    times = ("Mon 10:00", "Mon 20:00", "Tue 02:00", "Tue 08:30", "Tue 20:00", "Tue 23:00", "Wed 08:30")
    assert diary.states(notebook, *times) == [ON, OFF, OFF, ON, ON, OFF, ON]

    [notice] = world.slack.messages
    assert VOLUME in notice.text and refusals(world) == []


def test_its_notice_says_that_a_local_disk_keeps_it_on_unless_that_may_be_discarded(world, diary):
    kept, discarded = Notebook(world), Notebook(world, tags={"gpusweep:local-disk": "discard"})

    diary.apply("Mon 10:00")

    assert [each.tags["gpusweep:status"].split()[0] for each in (kept, discarded)] == ["may", "will"]
    assert world.slack.text.count("but stays on while its local NVMe disk") == 1


def test_with_no_metrics_it_is_left_on_at_night(world, diary):
    assert diary.states(Notebook(world, gpu=None), "Mon 10:00", "Mon 20:00", "Tue 20:00") == [ON] * 3


def test_only_what_the_rule_stopped_and_nobody_has_touched_is_woken(world, diary):
    ours, theirs, stopped_again, gone = (Notebook(world) for _ in range(4))
    diary.apply("Mon 10:00")
    theirs.stop()
    diary.apply("Mon 20:00")
    diary.go("Mon 21:00")
    stopped_again.start(), gone.vanish()
    diary.go("Mon 22:00")
    stopped_again.stop()

    diary.apply("Tue 08:30"), diary.apply("Tue 09:00")

    assert [each.state for each in (ours, theirs, stopped_again)] == [ON, OFF, OFF]
    assert len(world.aws.calls("StartNotebookInstance")) == 1


def test_a_wake_that_fails_only_after_the_sweep_has_gone_is_told_with_its_reason(world, diary):
    notebook = Notebook(world, slow=True, script_fails=True)
    assert diary.states(notebook, "Mon 10:00", "Mon 20:00") == [ON, "Stopping"]
    diary.go("Mon 20:06")
    notebook.settle()
    assert diary.states(notebook, "Tue 08:30", "Tue 08:35") == ["Pending"] * 2
    assert (len(world.aws.calls("StartNotebookInstance")), len(world.slack.messages)) == (1, 1)
    notebook.settle()

    diary.apply("Tue 09:00", code=None)
    notebook.instance.script_fails = False
    notebook.settle()

    assert diary.states(notebook, "Tue 09:30") == [ON]
    _, told, back = world.slack.messages
    assert "running again" in back.text and SCRIPT_FAILED.rstrip(".") in told.text


@pytest.mark.parametrize("call", ["StopNotebookInstance", "StartNotebookInstance"])
def test_the_wake_survives_a_kill_and_the_rules_removal(world, diary, call):
    notebook = Notebook(world)
    diary.apply("Mon 10:00")
    fault = world.aws.on(call, nth=1)
    fault.after(world.kill) if call.startswith("Stop") else fault.drop_request(then=world.kill)
    diary.go("Mon 20:00")
    world.run("sweep", "--apply", code=None)
    diary.policy(STOP | {"resource": "instance"})
    diary.go("Tue 08:20")
    world.run("sweep", "--apply", code=None)

    assert (diary.states(notebook, "Tue 08:50"), fault.hits, notebook.start_calls) == ([ON], 1, 1)


@pytest.mark.parametrize("cause", ["capacity", "Lifecycle Config"])
def test_a_wake_that_fails_is_tried_again_and_its_owner_is_told_why_once(world, diary, cause):
    notebook = asleep(world, diary)
    notebook.instance.script_fails = cause != "capacity"
    if cause == "capacity":
        world.aws.notebooks.no_capacity.add(NOTEBOOK_TYPE)

    def sweeps(*times):
        for when in times:
            diary.apply(when, code=None)

    sweeps("Tue 08:30", "Tue 09:00", "Tue 09:30")
    _, told = world.slack.about(notebook.id)
    assert (notebook.state, cause in told.text, notebook.start_calls > 1) == ("Failed", True, True)

    notebook.instance.script_fails = False
    world.aws.notebooks.no_capacity.clear()
    sweeps("Tue 10:00", "Tue 10:30", "Tue 11:00")
    _, _, back = world.slack.about(notebook.id)
    assert notebook.state == ON and "running again" in back.text


def test_after_two_wakes_with_no_work_it_stays_off_and_its_owner_is_told_how_to_start_it(world, diary):
    notebook = asleep(world, diary)

    times = ("Tue 08:30", "Tue 18:30", "Wed 08:30", "Wed 18:30", "Thu 08:30")
    assert diary.states(notebook, *times) == [ON, OFF, ON, OFF, OFF]
    assert f"gpusweep start notebook/{notebook.id}" in world.slack.messages[-1].text


def test_keep_for_a_day_snoozes_it(world, buttons):
    world.policy(STOP)
    kept, other = Notebook(world), Notebook(world)
    world.apply()

    assert PRESSER["id"] in pressing(world, kept, "Keep for a day")

    assert epoch(kept.tags[SNOOZE]) == pytest.approx(world.clock.now() + DAY, abs=120)
    assert (world.apply(after="3h")[kept].holds, other.state) == (["snoozed"], OFF)
    assert PRESSER["username"] in world.run("explain", kept.id).out


def test_leave_on_tonight_spares_one_night_and_opt_out_spares_all(world, diary, buttons):
    tonight, always = Notebook(world), Notebook(world)
    diary.apply("Mon 10:00")

    pressing(world, tonight, "Leave on tonight"), pressing(world, always, "Opt out")

    assert diary.states(tonight, "Mon 20:00", "Tue 20:00") == [ON, OFF]
    assert (always.state, always.tags[HOURS]) == (ON, "always")


def test_start_now_brings_it_back_for_the_rest_of_the_night(world, diary, buttons):
    notebook = asleep(world, diary)
    diary.go("Mon 22:00")

    assert PRESSER["id"] in pressing(world, notebook, "Start now")

    assert "already on" in pressing(world, notebook, "Start now")
    assert (diary.states(notebook, "Tue 02:00", "Tue 08:30"), notebook.start_calls) == ([ON, ON], 1)


def test_start_is_only_for_what_a_sweep_stopped(world, buttons):
    world.policy(STOP_NOW)
    ours, theirs, never_stopped = Notebook(world), Notebook(world), Notebook(world, gpu=80)
    world.apply()
    for step in (theirs.start, theirs.stop):
        world.clock.advance("1h")
        step()

    pressing(world, ours, "Start")
    assert f"gpusweep start notebook/{theirs.id}" in pressing(world, theirs, "Start")

    assert (ours.state, theirs.state) == (ON, OFF)
    role, arn = generated(world, "act", "--role", "buttons"), never_stopped.instance.arn
    assert not any(role.allows(Need(f"sagemaker:{verb}NotebookInstance", arn)) for verb in ("Start", "Stop"))
