"""`runs` and `savings` give the same figures in every format, and an acting sweep's page says how to undo."""

import csv
import io
import json

from pytest import approx

from harness.jobs import training_job
from harness.policies import STOP_NOW

TEAM = "=_a_ + 1"  # SageMaker allows few other marks in a tag.


def every_format(world, command, dollars_key):
    """The CSV's rows, once every format is seen to show the JSON's dollars, and the team as text."""
    text = {each: world.run(command, "--format", each).out for each in ("table", "csv", "markdown", "html")}
    totals = json.loads(world.run(command, "--format", "json").out)["totals"]
    rows = list(csv.DictReader(io.StringIO(text["csv"])))
    for key in (dollars_key, "hours", "kwh", "co2e_kg"):
        assert totals[key] > 0 and sum(float(row[key]) for row in rows) == approx(totals[key], abs=0.1)
    dollars = f"${totals[dollars_key]:,.0f}"
    assert dollars in text["table"] and f"**{dollars}**" in text["markdown"].replace("\\$", "$")
    assert f"<strong>{dollars}</strong>" in text["html"]
    assert TEAM in text["table"] and max(map(len, text["table"].splitlines())) <= 80
    assert r"| =\_a\_ + 1 |" in text["markdown"] and f">{TEAM}<" in text["html"]
    return rows


def test_runs_gives_the_same_figures_in_every_format(world):
    training_job(
        world, "a-long-generated-name-" * 2 + "0042", lasting="20h", started="1d", tags={"team": TEAM}
    )
    training_job(world, "untagged", lasting="2h")

    rows = every_format(world, "runs", "cost_usd")

    assert [row["team"] for row in rows] == ["'" + TEAM, ""]
    assert "0042" in world.run("runs").out


def test_savings_gives_the_same_figures_in_every_format_and_the_sweeps_page_says_how_to_undo(world):
    world.policy(STOP_NOW)
    box = world.instance(tags={"team": TEAM})
    page = world.run("sweep", "--apply", "--format", "html").out
    world.clock.advance("100h")

    rows = every_format(world, "savings", "saved_usd")

    assert {row["name"] for row in rows} == {"'" + TEAM}
    assert f"gpusweep undo {box.id}" in page and "stop-instances" not in page and "in API charges" in page
