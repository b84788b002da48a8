"""`backtest`, `capture --days`, and the warning of `check` about rules that act quickly."""

import csv
import io
import json
from html.parser import HTMLParser

import pytest
import yaml

from harness.clock import HOUR, epoch
from harness.policies import STOP, rule

HOURLY_USD = 0.42
DELETE = rule("delete", name="idle-endpoints", resource="endpoint", for_="3d", grace="12h")
HOSTILE = '<script>alert("x")</script> | =1+1 \u202e'


def backtest(world, *args, code=0):
    return json.loads(world.run("backtest", "--format", "json", *args, code=code).out)


def by_id(result):
    return {resource["id"]: resource for resource in result["resources"]}


def hours_ago(world, time):
    return (world.clock.now() - epoch(time)) / HOUR


def worked_until(world, ago, *bursts, **settings):
    box = world.instance(gpu=80, **settings)
    box.gpu.set(0, ago=ago)
    for burst in bursts:
        box.gpu.set(80, ago=burst, lasting="10m")
    return box


def test_it_reports_stops_regrets_and_savings_and_changes_nothing(world):
    world.policy(STOP, DELETE)
    forgotten = worked_until(world, "40h", tags={"team": "Research"})
    interrupted = worked_until(world, "20h", "11h", tags={"team": "research", "owner": "ml@example.com"})
    kept = worked_until(world, "40h", tags={"gpusweep:keep": "true"})
    busy, unmonitored = world.instance(gpu=80), world.instance(source=None)
    endpoint = world.endpoint(tags={"team": "serving"})
    endpoint.traffic().set(1, ago="4d", lasting="1m")

    result = backtest(world, "--days", 2)

    resources, totals = by_id(result), result["totals"]
    (stop,), (deletion,) = resources[forgotten.id]["stopped"], resources[endpoint.id]["stopped"]
    assert hours_ago(world, stop["at"]) == pytest.approx(32, abs=0.3)
    assert stop["hours_saved"] == pytest.approx(hours_ago(world, stop["at"]), abs=0.1)
    assert stop["saved_usd"] == pytest.approx(stop["hours_saved"] * HOURLY_USD, abs=0.02)
    # A sweep reads a long window by the hour, and so waits for the hour of the last request to pass.
    assert hours_ago(world, deletion["at"]) == pytest.approx(11, abs=0.1)
    (regret,) = result["regrets"]
    assert (regret["id"], regret["owner"]) == (interrupted.id, "ml@example.com")
    assert hours_ago(world, regret["stopped_at"]) == pytest.approx(12, abs=0.3)
    assert hours_ago(world, regret["work_at"]) == pytest.approx(11, abs=0.1)
    assert resources[interrupted.id]["holds"] == ["recently-restored"]
    assert (resources[kept.id]["holds"], resources[kept.id]["warnings"]) == (["protected"], 0)
    assert [resources[box.id]["data_percent"] for box in (busy, unmonitored)] == [100, 0]
    assert (totals["warnings"], totals["stops"], totals["regrets"], totals["data_percent"]) == (3, 3, 1, 83.3)
    assert {each["name"]: each["stops"] for each in result["rules"]} == {"idle-gpus": 2, "idle-endpoints": 1}
    assert {str(each["name"]).lower(): each["stops"] for each in result["teams"]} == {
        "research": 2,
        "serving": 1,
        "none": 0,
    }
    for part in ("rules", "teams", "resources"):
        for figure in ("hours_saved", "saved_usd"):
            assert sum(each[figure] for each in result[part]) == pytest.approx(totals[figure])
    assert "today's" in result["cannot_know"][0]
    assert all(call.action.startswith(("Describe", "List", "Get")) for call in world.aws.calls())
    assert not world.slack.messages and not any((world.folder / "state").iterdir())


def test_what_is_stopped_today_is_replayed_for_as_long_as_it_ran(world):
    world.policy(STOP)
    stopped, restarted = worked_until(world, "20h"), worked_until(world, "20h")
    stopped.stop()
    restarted.stop()
    world.clock.advance("14h")
    restarted.start()
    world.clock.advance("10h")

    resources = by_id(backtest(world, "--days", 2))

    hours = {
        box: [stop["hours_saved"] for stop in resources[box.id]["stopped"]] for box in (stopped, restarted)
    }
    assert hours[stopped] == pytest.approx([12], abs=0.3)
    assert hours[restarted][0] == pytest.approx(12, abs=0.3)
    assert resources[stopped.id]["data_percent"] == pytest.approx(50, abs=0.5)


def test_a_capture_with_days_replays_offline_and_is_still_a_capture(world):
    world.policy(STOP)
    box = worked_until(world, "20h", "11h", tags={"Name": HOSTILE, "team": HOSTILE})
    live = backtest(world, "--days", 3)
    world.run("capture", "--days", 3, "--out", "history.json")
    world.run("capture", "--out", "today.json")
    calls = len(world.aws.calls())
    world.clock.advance("9d")
    offline = ("--from", "history.json", "--days", 3)

    assert backtest(world, *offline)["resources"] == live["resources"]
    assert backtest(world, *offline, "--regret-within", "30m")["totals"]["regrets"] == 0
    assert (
        world.sweep("--from", "history.json")[box].reason == world.sweep("--from", "today.json")[box].reason
    )
    for name, fix in [("history.json", "or give --days 3"), ("today.json", "capture --days 14")]:
        refusal = world.run("backtest", "--from", name, code=2).err
        assert "too short" in refusal and name in refusal and fix in refusal

    table, markdown, page, records = (
        world.run("backtest", *offline, "--format", format).out
        for format in ("table", "markdown", "html", "csv")
    )
    stopped_at = live["regrets"][0]["stopped_at"][:16].replace("T", " ")
    for text in (table, markdown, page):
        assert stopped_at in text and "1 stop with 1 regret" in text and "\u202e" not in text
    assert max(map(len, table.splitlines())) <= 80
    assert "<script>" not in markdown
    assert (tags_of(page).count("script"), tags_of(page).count("circle")) == (1, 1)
    assert [row["regrets"] for row in csv.DictReader(io.StringIO(records))] == ["1"]

    world.policy(STOP, DELETE)
    assert "holds no endpoints" in backtest(world, *offline, code=3)["errors"][0]["message"]
    assert len(world.aws.calls()) == calls


def tags_of(page):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed(page)
    return tags


def test_tuning_prints_a_rule_that_does_what_was_reported(world):
    world.policy(rule("stop", select={"tags": {"team": "ml"}}, dry_run=True))
    worked_until(world, "5d", tags={"team": "ml"})
    pausing = world.instance(gpu=80, tags={"team": "ml"})
    for day in range(1, 7):
        pausing.gpu.set(0, ago=f"{day}d", lasting="5h30m")
    world.run("capture", "--days", 6, "--out", "history.json")
    offline = ("--from", "history.json", "--days", 6)

    tuning = backtest(world, *offline, "--tune")["tuning"]

    chosen, trials = tuning["chosen"], tuning["trials"]
    assert len(trials) == 12 and hours_ago(world, tuning["split_at"]) == pytest.approx(48, abs=0.3)
    assert (chosen["for_seconds"], chosen["grace_seconds"], chosen["earlier"]["regrets"]) == (
        6 * HOUR,
        HOUR,
        0,
    )
    assert all(trial["earlier"]["regrets"] for trial in trials if trial["for_seconds"] == 3 * HOUR)
    assert (
        backtest(world, *offline, "--tune", "--max-regrets", 9)["tuning"]["chosen"]["for_seconds"] == 3 * HOUR
    )

    printed = world.run("backtest", *offline, "--tune").out.split("The rule to use:")[1]
    assert "dry_run: true" in printed
    world.policy(*yaml.safe_load(printed))
    saved = backtest(world, *offline)["totals"]["saved_usd"]
    assert saved == pytest.approx(chosen["earlier"]["saved_usd"] + chosen["later"]["saved_usd"], abs=0.02)

    brief = (
        "--from",
        "history.json",
        "--days",
        2,
        "--tune",
        "--floors",
        "5%",
        "--windows",
        "1h,6h",
        "--graces",
        "1h",
    )
    assert len(backtest(world, *brief)["tuning"]["trials"]) == 3  # With the rule's own.
    text = " ".join(world.run("backtest", *brief).out.split())
    assert "too little history" in text and "The rule to use" not in text


def test_the_longest_backtest_reads_within_retention(world):
    world.policy(STOP)
    worked_until(world, "61d", age="90d")

    result = backtest(world, "--days", 63)

    assert result["totals"]["hours_saved"] == pytest.approx(61 * 24 - 8, abs=0.3)
    assert result["totals"]["data_percent"] == 100


def test_with_no_policy_the_defaults_act_and_a_report_only_rule_does_not(world):
    worked_until(world, "20h")
    reporting = backtest(world, "--days", 1)
    del world.env["GPUSWEEP_POLICY"]
    defaults = backtest(world, "--days", 1, "--region", "us-east-1")

    assert reporting["totals"]["stops"] == 0 and "an action such as stop" in reporting["notes"][0]
    assert defaults["totals"]["stops"] == 1 and "No policy was given" in defaults["notes"][0]


def test_metrics_that_cannot_be_read_stop_nothing_and_are_named(world):
    world.policy(STOP)
    worked_until(world, "20h").gpu.status = "InternalError"

    result = backtest(world, "--days", 1, code=3)

    assert (result["complete"], result["totals"]["stops"], result["totals"]["data_percent"]) == (False, 0, 0)
    assert "InternalError" in result["errors"][0]["message"]


def test_bad_usage_is_refused_before_any_call(world):
    world.policy(STOP)
    for args, cause in [
        (("backtest", "--days", 64), "63 days"),
        (("capture", "--out", "x.json", "--days", 90), "63 days"),
        (("backtest", "--days", 0), "from 1 to 63"),
        (("backtest", "--days", -3), "from 1 to 63"),
        (("backtest", "--regret-within", 2), "has no unit"),
        (("backtest", "--max-regrets", 1), "--tune"),
        (("backtest", "--tune", "--rule", "other"), "use idle-gpus"),
        (("backtest", "--tune", "--windows", "1m"), "from 5m"),
        (("backtest", "--from", "absent.json"), "absent.json"),
    ]:
        assert cause in world.run(*args, code=2).err
    world.policy(rule("stop", when="overdue"))
    assert "no idle rule" in world.run("backtest", code=2).err
    assert not world.aws.calls()


def test_check_warns_of_an_acting_rule_under_five_hours(world):
    def warns(action, **settings):
        return "five hours" in world.run("check", world.policy(rule(action, **settings))).err

    assert warns("stop", for_="3h", grace="119m") and warns(
        "delete", resource="endpoint", for_="1h", grace="0s"
    )
    assert not warns("stop", for_="3h", grace="2h") and not warns("notify", for_="1h")
    assert not warns("stop", when="overdue", grace="0s")


def test_the_demo_has_two_weeks_of_history(world):
    result = json.loads(world.run("demo", "--backtest", "--format", "json").out)

    assert result["days"] == 14 and 0 < result["totals"]["found_off"] < result["totals"]["stops"]
    assert "invented" in result["notes"][-1] and not world.aws.calls()
