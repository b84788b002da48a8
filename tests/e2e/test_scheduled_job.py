"""A machine on which a schedule starts a job at night is not stopped for the night."""

import pytest

from harness.diary import Diary


@pytest.fixture
def diary(world):
    return Diary(world)


def three_nights(world, diary):
    """Two machines that worked on each, one by the clock and one whenever its owner came back."""
    scheduled, irregular = world.instances(2)
    for day, came_back in (("Mon", "01:00"), ("Tue", "02:10"), ("Wed", "00:30")):
        diary.work(scheduled, f"{day} 02:00", f"{day} 04:00")
        diary.work(irregular, f"{day} {came_back}", f"{day} 04:00")
    return scheduled, irregular


def test_it_is_held_while_one_that_works_at_odd_times_is_stopped(world, diary):
    scheduled, irregular = three_nights(world, diary)
    diary.apply("Wed 10:00")

    finding = diary.apply("Wed 20:00")[scheduled]

    assert (finding.holds, scheduled.state, irregular.state) == (["scheduled-job"], "running", "stopped")
    assert "3 nights" in world.run("explain", scheduled.id).text


def test_it_is_stopped_again_once_the_job_has_not_run_for_over_a_week(world, diary):
    scheduled, _ = three_nights(world, diary)
    diary.apply("Wed 10:00")

    assert diary.states(scheduled, "Tue 20:00", "Wed 20:00", "Thu 20:00") == ["running", "running", "stopped"]


def test_a_backtest_knows_of_the_nights_before_its_period(world, diary):
    three_nights(world, diary)
    diary.go("Fri 06:00")

    [rule] = world.run("backtest", "--days", 2, "--format", "json").json["rules"]

    assert rule["stops"] == 2, "the irregular machine's Wednesday and Thursday"
