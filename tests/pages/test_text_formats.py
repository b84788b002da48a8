"""The table, CSV and Markdown, read back as their readers would, against the JSON."""

import csv
import io
import json
import re
import unicodedata

import pytest
from invented_estate import HOSTILE, fleet, hostile, render, save_sweep
from markdown_it import MarkdownIt

STANDINGS = ("reclaimable", "held", "unmonitored")
UNITS = ("usd", "kwh", "co2e_kg")


def records(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


def inlines(markdown):
    """The parts of each cell, heading and paragraph."""
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    assert "html_block" not in {token.type for token in tokens}
    return [token.children for token in tokens if token.type == "inline"]


def figures_after(label, text):
    """The first three numbers that follow a label."""
    numbers = re.findall(r"(?<![\w.])\d[\d,]*(?:\.\d+)?", text[text.index(label) :])[:3]
    return [float(number.replace(",", "")) for number in numbers]


@pytest.mark.parametrize("view", [[], ["--by", "owner"], ["--team", "research"]], ids=" ".join)
def test_every_format_has_the_same_totals(view):
    text = {each: render(["demo", *view], each) for each in ("json", "csv", "table", "markdown", "html")}
    report, rows = json.loads(text["json"]), records(text["csv"])
    totals = report["totals"]
    prose = [text["table"], text["markdown"], text["html"].split('class="figures"')[1]]

    assert [(row["id"], row["rule"]) for row in rows] == [
        (each["id"], each["rule"]) for each in report["findings"]
    ]
    assert sum(row["counted"] == "true" for row in rows) == totals["resources"]
    for standing in STANDINGS:
        expected = [totals[f"{standing}_monthly_{unit}"] for unit in UNITS]
        own = [row for row in rows if row["status"] == standing]
        summed = [sum(float(row[f"at_stake_monthly_{unit}"] or 0) for row in own) for unit in UNITS]
        assert summed == pytest.approx(expected, abs=0.011)
        for each in prose:
            assert figures_after(standing.title(), each) == pytest.approx(expected, abs=0.5)
    whole = [totals[key] for key in ("spend_monthly_usd", "monthly_kwh", "monthly_co2e_kg")]
    columns = ("monthly_cost_usd", "monthly_kwh", "monthly_co2e_kg")
    assert [sum(float(row[key] or 0) for row in rows) for key in columns] == pytest.approx(whole, abs=0.011)
    for each in prose:
        assert figures_after("Whole spend", each) == pytest.approx(whole, abs=0.5)
        assert all(f"${group['totals']['spend_monthly_usd']:,.0f}" in each for group in report["groups"])


def test_hostile_names_stay_text(tmp_path):
    sweep = save_sweep(tmp_path, hostile(), problems=HOSTILE)
    table, sheet, markdown = (render(sweep, each, code=3) for each in ("table", "csv", "markdown"))

    assert not re.search("[\x1b\u202e]", table + sheet + markdown)
    widths = [sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line) for line in table.splitlines()]
    assert max(widths) <= 80

    assert sheet.startswith("\ufeff")
    assert {row["team"].replace("'", "") for row in records(sheet)} >= {
        text.replace("'", "") for text in HOSTILE
    }
    for delimiter in ",;":
        cells = [cell for row in csv.reader(io.StringIO(sheet), delimiter=delimiter) for cell in row]
        assert [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))] == []

    parts = inlines(markdown)
    assert {"".join(part.content for part in inline) for inline in parts} >= set(HOSTILE)
    kinds = {part.type for inline in parts for part in inline}
    assert kinds <= {"text", "code_inline", "strong_open", "strong_close"}
    linkable = " ".join(part.content for inline in parts for part in inline if part.type == "text")
    assert not re.search(r"@|#\d|://|www\.|:tada:", linkable)


def test_markdown_lists_the_costliest_and_counts_the_rest(tmp_path):
    sweep = save_sweep(tmp_path, fleet(230))
    totals = json.loads(render(sweep, "json"))["totals"]

    markdown = render(sweep, "markdown")

    listed = re.findall(r"^\| job-\d+ \S+ \| [a-z].*?\| \$([\d,]+) \|", markdown, re.MULTILINE)
    assert len(listed) == 40 and listed[0] == "16,029"
    assert f"And {sum(totals[standing] for standing in STANDINGS) - 40} more" in markdown
