"""The command line's defaults, the table, the demo, and judging a capture offline."""

import json

import pytest

from harness.instances import PLAIN_MONTHLY_USD
from harness.policies import STOP_NOW, rule
from harness.reports import Report

COMMANDS = ["demo", "sweep", "check", "capture", "explain", "undo", "snooze", "timer", "pause", "resume"]


def varied_estate(world):
    """One instance that is reclaimable, one held, one unmonitored and one in use."""
    return (
        world.instance(tags={"team": "vision", "Name": "a-very-long-name-" * 8}),
        world.instance("g5.xlarge", tags={"team": "speech", "Name": "学習用マシン" * 9}),
        world.instance("g5g.2xlarge", source=None),
        world.instance(gpu=80),
    )


def go_offline(world):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION", "GPUSWEEP_STATE"):
        del world.env[name]
    world.aws.log.clear()


def test_help_lists_every_command(world):
    listed = {line.split()[0] for line in world.run("--help").out.splitlines() if line.strip()}

    assert listed >= set(COMMANDS)


@pytest.mark.parametrize(
    "args", [["sweep", "--aply"], ["sweep", "--format", "xml"], ["sweep", "--region", "us-east1"], ["swep"]]
)
def test_bad_usage_exits_2_before_any_call(world, args):
    assert world.run(*args, code=2).out == ""
    assert world.aws.log == []


def test_with_no_policy_and_no_store_every_enabled_region_is_audited(world):
    del world.env["GPUSWEEP_POLICY"], world.env["GPUSWEEP_STATE"]
    boxes = [world.instance(region=region) for region in world.aws.ec2.regions]

    report = world.sweep()

    assert report.ids(verdict="flagged", outcome="none") == {box.id for box in boxes}
    assert world.aws.mutations() == []
    assert any("built-in audit" in note and "gpusweep init" in note for note in report.notes)


def test_regions_come_from_the_flag_then_the_policy_then_the_caller(world):
    home, ireland, oregon = (world.instance(region=name) for name in ("us-east-1", "eu-west-1", "us-west-2"))

    assert world.sweep().ids() == {home.id}
    world.policy(rule(), regions=["eu-west-1"])
    assert world.sweep().ids() == {ireland.id}
    assert world.sweep("--region", "us-west-2", "--region", "us-east-1").ids() == {oregon.id, home.id}


def test_a_region_named_twice_is_swept_once(world):
    world.instance()

    assert len(world.sweep("--region", "us-east-1", "--region", "us-east-1").findings) == 1


def test_totals_keep_reclaimable_held_and_unmonitored_dollars_apart(world):
    varied_estate(world)

    totals = world.sweep().totals

    assert [
        totals[f"{kind}_monthly_usd"] for kind in ("reclaimable", "held", "unmonitored")
    ] == pytest.approx([PLAIN_MONTHLY_USD, 1.006 * 730, 0.556 * 730])


def test_prices_are_regional_and_an_unknown_one_is_null(world):
    priced, unpriced = world.instance("g5.xlarge", region="eu-west-1"), world.instance(region="eu-west-1")

    report = world.sweep("--region", "eu-west-1")

    assert report[priced].monthly_cost_usd == pytest.approx(1.123 * 730)
    assert (report[unpriced].monthly_cost_usd, report[unpriced].monthly_saving_usd) == (None, None)


def test_the_table_leads_with_dollars_groups_by_team_and_fits_80_columns(world):
    reclaimable, held, unmonitored, _ = varied_estate(world)

    table = world.run("sweep").out

    headline = table[: min(table.index(box.id) for box in (reclaimable, held, unmonitored))].lower()
    assert all(word in headline for word in ("reclaimable", "held", "unmonitored", "$307", "$734", "$406"))
    assert all(word in table for word in ("vision", "speech", "local_disk", "gpusweep:local-disk"))
    assert max(map(len, table.splitlines())) <= 80 and "\x1b" not in table


def test_a_tag_cannot_send_control_codes_to_the_terminal(world):
    box = world.instance(tags={"Name": "one\u009b2J\u202etwo", "team": "a\u009b31mb"})

    table = world.run("sweep").out

    assert box.id in table and "\u009b" not in table


def test_out_writes_the_report_to_a_file_instead(world):
    box = world.instance()

    result = world.run("sweep", "--format", "json", "--out", "report.json")

    assert Report(json.loads((world.folder / "report.json").read_text())).ids() == {box.id}
    assert result.out == "" and "saved report.json" in result.err


def test_the_demo_needs_no_account_and_says_that_it_is_invented(world):
    del world.env["GPUSWEEP_POLICY"]
    go_offline(world)

    table = world.run("demo")
    report = world.run("demo", "--format", "json").report

    assert "invented" in table.text.lower() and max(map(len, table.out.splitlines())) <= 80
    assert {finding.verdict for finding in report.findings} == {"flagged", "clear", "unknown"}
    assert len({code for finding in report.findings for code in finding.holds}) >= 3
    assert (world.aws.log, world.slack.attempts) == ([], 0)


def test_a_capture_is_judged_offline_as_of_when_it_was_taken(world):
    world.policy(STOP_NOW)
    varied_estate(world)
    world.instance().protect_from_stop()
    live = world.sweep()
    world.run("capture", "--out", "estate.json")
    assert world.aws.mutations() == []
    go_offline(world)
    world.clock.advance("30d")

    replayed = world.sweep("--from", "estate.json")

    assert {each.id: each.decision for each in replayed.findings} == {
        each.id: each.decision for each in live.findings
    }
    # A capture also holds the CPU use of busy and unmonitored boxes, which a sweep assumes and does not read.
    assumed = {f"{part}monthly_{unit}" for part in ("", "unmonitored_") for unit in ("kwh", "co2e_kg")}
    assert {name for name in live.totals if replayed.totals[name] != live.totals[name]} <= assumed
    assert world.aws.log == []


def test_a_capture_too_short_for_a_policy_flags_nothing(world):
    box = world.instance()
    world.run("capture", "--out", "estate.json")
    world.policy(rule(for_="50d"))

    assert world.sweep("--from", "estate.json", code=None)[box].verdict == "unknown"


def test_a_capture_cannot_be_applied(world):
    world.policy(STOP_NOW)
    box = world.instance()
    world.run("capture", "--out", "estate.json")

    world.run("sweep", "--from", "estate.json", "--apply", code=2)

    assert box.state == "running"


def test_a_capture_remembers_the_region_that_it_could_not_read(world):
    world.policy(rule(), regions=["us-east-1", "eu-west-1"])
    world.aws.on("DescribeInstances", region="eu-west-1").deny()
    world.run("capture", "--out", "estate.json", code=3)

    assert [error["region"] for error in world.sweep("--from", "estate.json", code=3).errors] == ["eu-west-1"]


def test_a_damaged_capture_is_named(world):
    result = world.run("sweep", "--from", world.write("cut.json", '{"version": 1, "esta'), code=None)

    assert result.code in (1, 2) and "cut.json" in result.err
