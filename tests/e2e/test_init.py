"""`gpusweep init`: the first policy that someone sees."""

import json

import jsonschema
import yaml

from harness.processes import REPOSITORY


def test_the_starter_is_commented_valid_and_changes_nothing_even_when_applied(world):
    box, endpoint = world.instance(), world.endpoint()
    (world.folder / "policy.yaml").unlink()

    said = world.run("init").text

    starter = (world.folder / "policy.yaml").read_text()
    assert "policy.yaml" in said and "gpusweep sweep" in said
    assert sum(line.lstrip().startswith("#") for line in starter.splitlines()) >= 10
    jsonschema.validate(
        yaml.safe_load(starter), json.loads((REPOSITORY / "policies/policy.schema.json").read_text())
    )
    assert "warning" not in world.run("check", "policy.yaml").text.lower()
    assert world.aws.log == []

    report = world.apply()
    assert {box.id, endpoint.id} <= report.ids(verdict="flagged")
    assert world.aws.mutations() == []


def test_a_sweep_names_the_rules_that_dry_run_keeps_from_acting_until_it_is_removed(world):
    world.run("init", "--force")
    starter = (world.folder / "policy.yaml").read_text()

    said = " ".join(world.run("sweep").out.split())

    assert "even with --apply. When it should, remove that line: `nights`, `idle-gpus`." in said
    assert "dry_run" not in str(world.sweep("--only", "volume").notes)
    world.write("policy.yaml", starter.replace("dry_run: true", ""))
    assert "dry_run" not in str(world.sweep().notes)


def test_it_overwrites_only_when_forced_and_a_dash_prints(world):
    mine = world.write("mine.yaml", "precious")
    printed = world.run("init", "-").out

    assert "--force" in world.run("init", mine, code=2).err
    assert mine.read_text() == "precious"
    world.run("init", mine, "--force")
    assert mine.read_text() == printed
    assert not (world.folder / "-").exists()


def test_it_needs_no_working_policy_and_names_a_place_that_it_cannot_write(world):
    world.write("policy.yaml", "rules: [")
    world.run("init", "fresh.yaml")

    result = world.run("init", "policy.yaml/inside.yaml", code=None)

    assert result.code in (1, 2) and "policy.yaml/inside.yaml" in result.err
