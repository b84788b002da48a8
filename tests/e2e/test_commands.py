"""The owner's controls: explain, undo, snooze, pause and resume."""

import re

import pytest

from harness.clock import epoch
from harness.policies import STOP, STOP_NOW, rule

UNKNOWN_ID = "i-0123456789abcdef0"
FAR_AWAY = "eu-west-1"


@pytest.fixture
def stopped(world):
    """An instance that gpusweep has stopped, outside the caller's region."""
    world.policy(STOP_NOW, regions=["us-east-1", FAR_AWAY])
    box = world.instance(region=FAR_AWAY)
    assert world.apply()[box].outcome == "done"
    world.clock.advance("10m")
    del world.env["GPUSWEEP_POLICY"]
    return box


def test_explain_shows_the_verdict_the_guards_and_a_sparkline_for_each_gpu(world):
    box = world.instance("g5.12xlarge", region=FAR_AWAY, tags={"env": "prod"})
    del world.env["GPUSWEEP_POLICY"], world.env["GPUSWEEP_STATE"]

    text = world.run("explain", box.id).out

    assert all(word in text.lower() for word in (box.id, FAR_AWAY, "flagged", "prod", "disk"))
    assert len([line for line in text.splitlines() if re.search("[▁-█]{12}", line)]) == 4
    assert world.aws.mutations() == []


def test_explain_gives_a_hold_once_where_an_earlier_rule_decides(world):
    world.policy(STOP, rule("stop", name="later", gpu_memory="keep"))
    box = world.instance("g5.xlarge")
    box.gpus[0]["memory"].set(8000)

    text = " ".join(world.run("explain", box.id).out.split())

    assert (text.count("a stop erases"), text.count("a session has")) == (1, 1)
    assert "the earlier rule `idle-gpus` selects it" in text


def test_a_sparkline_shows_a_single_burst(world):
    box = world.instance()
    box.gpu.set(100, ago="3h", lasting="1m")

    assert re.search("▁█▁", world.run("explain", box.id).out)


def test_explain_remembers_an_instance_that_is_gone(world, stopped):
    stopped.vanish()

    assert "idle-gpus" in world.run("explain", stopped.id).out


@pytest.mark.parametrize("args", [["explain"], ["undo", "--yes"], ["snooze", "1d"], ["timer", "8h"]])
@pytest.mark.parametrize("id", [UNKNOWN_ID, "../trainer"])
def test_an_unknown_id_is_named_and_exits_2(world, args, id):
    world.instance()

    assert id in world.run(args[0], id, *args[1:], code=2).err
    assert world.aws.mutations() == []


@pytest.mark.parametrize("command", ["snooze", "timer"])
@pytest.mark.parametrize("duration", ["8", "soon", "0s", "99999999999999999999d"])
def test_a_bad_duration_is_named_and_exits_2(world, command, duration):
    box = world.instance()

    assert duration in world.run(command, box.id, duration, code=2).err
    assert box.tags == {}


def test_undo_starts_the_instance_once_however_often_it_is_asked(world, stopped):
    world.run("undo", stopped.id, "--yes")
    world.run("undo", stopped.id, "--yes")

    assert (stopped.state, len(world.aws.calls("StartInstances"))) == ("running", 1)


@pytest.mark.parametrize(("answer", "state"), [("y\n", "running"), ("n\n", "stopped"), ("", "stopped")])
def test_undo_shows_what_it_will_do_and_asks(world, stopped, answer, state):
    result = world.run("undo", stopped.id, stdin=answer, code=None)

    assert stopped.id in result.text and "start" in result.text.lower()
    assert stopped.state == state


def test_undo_of_a_run_reverses_that_run_alone(world):
    world.policy(STOP_NOW, regions=["us-east-1", FAR_AWAY])
    earlier = world.instance()
    world.apply()
    boxes = [world.instance(), world.instance(region=FAR_AWAY)]
    run_id = world.apply(after="15m").run_id

    world.run("undo", run_id, "--yes")

    assert [box.state for box in (earlier, *boxes)] == ["stopped", "running", "running"]


def test_undo_leaves_alone_what_the_owner_stopped(world, stopped):
    never_ours = world.instance()
    never_ours.stop()
    stopped.start()
    world.clock.advance("1h")
    stopped.stop()

    for box in (never_ours, stopped):
        world.run("undo", box.id, "--yes", code=None)

    assert world.aws.calls("StartInstances") == []


def test_a_start_refused_for_capacity_is_reported_and_can_be_retried(world, stopped):
    world.aws.on("StartInstances").refuse("InsufficientInstanceCapacity", "Insufficient capacity.", 500)

    assert "capacity" in world.run("undo", stopped.id, "--yes", code=3).text.lower()
    assert stopped.state == "stopped"
    world.aws.heal()

    world.run("undo", stopped.id, "--yes")
    assert stopped.state == "running"


def test_neither_pause_nor_keep_blocks_an_undo(world, stopped):
    stopped.tag("gpusweep:keep", "true")
    world.run("pause")

    world.run("undo", stopped.id, "--yes")

    assert stopped.state == "running"


def test_snooze_finds_the_region_and_holds_for_the_time_given(world):
    box = world.instance(region=FAR_AWAY)
    del world.env["GPUSWEEP_POLICY"]

    world.run("snooze", box.id, "3d")

    assert epoch(box.tags["gpusweep:snooze-until"]) == pytest.approx(world.clock.ahead("3d"), abs=120)
    world.policy(STOP_NOW, regions=[FAR_AWAY])
    assert world.apply(after="2d23h")[box].holds == ["snoozed"]
    assert world.apply(after="2h")[box].outcome == "done"


def test_a_snooze_that_could_not_be_written_says_so(world):
    box = world.instance()
    world.aws.read_only()

    result = world.run("snooze", box.id, "3d", code=None)

    assert result.code in (1, 3) and "UnauthorizedOperation" in result.err


def test_pause_holds_every_action_until_resume(world, either_store):
    world.policy(STOP, rule("tag", name="label"), rule("notify", name="tell"))
    box = world.instance()
    world.run("pause")
    world.run("pause")

    for report in (world.sweep(), world.apply()):
        assert [finding.holds for finding in report.findings] == [["paused"]] * 3
    assert world.aws.mutations("ec2") == world.slack.about(box.id) == []

    world.run("resume")
    world.run("resume")
    assert world.apply()[box, "idle-gpus"].outcome == "warned"
