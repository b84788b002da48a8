"""Tags on endpoints, where SageMaker allows fewer characters than EC2 does."""

import pytest

from harness.endpoint_kinds import DELETE_NOW, endpoint_rule, with_components

STATUS = "gpusweep:status"


def test_the_status_is_made_legal_written_once_and_removed_on_recovery(world):
    world.policy(endpoint_rule("tag", set_tags={"cost-review": "idle"}))
    endpoint = world.endpoint(name="e" * 63, tags={"team": "search"})
    endpoint.host("GPUUtilization").set(1.3)

    assert world.apply()[endpoint].outcome == "done"
    assert endpoint.tags.keys() == {"team", "cost-review", STATUS} and "idle" in endpoint.tags[STATUS]
    world.apply(after="15m")
    assert [call.status for call in world.aws.mutations()] == [200]

    endpoint.traffic().set(1, ago="2m")
    world.apply()
    assert STATUS not in endpoint.tags and endpoint.tags["team"] == "search"


def test_a_status_with_signs_that_sagemaker_refuses_still_lands(world):
    world.policy(endpoint_rule("tag", name="under 5%, over $1,000"))
    endpoint = world.endpoint()

    assert world.apply()[endpoint].outcome == "done"
    assert "under 5" in endpoint.tags[STATUS]
    assert [call.status for call in world.aws.mutations()] == [200]


def test_a_long_rule_name_cannot_make_the_status_too_long(world):
    # The longest name there can be. Spelling out its signs takes it past 256 characters by itself.
    world.policy(endpoint_rule("delete", name="$5%," * 32), notify={"warn_by": "tag"})
    endpoint = world.endpoint(name="e" * 63)

    assert world.apply()[endpoint].outcome == "warned"
    assert 250 < len(endpoint.tags[STATUS]) <= 256 and "will be deleted" in endpoint.tags[STATUS]
    assert world.apply(after="25h")[endpoint].outcome == "done"


@pytest.mark.parametrize("name", ["quiet", "$5%," * 32], ids=["whole", "cut short"])
def test_a_status_survives_a_sweep_of_other_rules(world, name):
    world.policy(endpoint_rule("tag", name=name), endpoint_rule("tag", name="large", when="oversized"))
    endpoint = world.endpoint()
    world.apply("--only", "idle")
    status = endpoint.tags[STATUS]

    world.apply("--only", "oversized", after="15m")

    assert endpoint.tags.get(STATUS) == status


@pytest.mark.parametrize("tags", [{"note": "5% busy"}, {"a,b": "c"}, {"note": "x" * 257}, {"aws:note": "x"}])
def test_check_refuses_tags_that_sagemaker_would(world, tags):
    policy = world.policy(endpoint_rule("tag", set_tags=tags))

    assert "line 8" in world.run("check", policy, code=2).err
    assert world.aws.log == []


def test_what_holds_a_deletion_does_not_hold_a_tag_or_a_notice(world):
    world.policy(endpoint_rule("tag"), endpoint_rule("notify", name="tell"))
    endpoint, _ = with_components(world)
    endpoint.tags["aws:cloudformation:stack-name"] = "serving"

    world.apply()
    world.apply(after="15m")

    assert STATUS in endpoint.tags
    assert len(world.slack.about(endpoint.id)) == 1


def test_an_endpoint_with_no_room_for_a_warning_tag_is_not_deleted(world):
    world.policy(endpoint_rule("delete"), notify={"warn_by": "tag"})
    full = {f"tag{number}": "" for number in range(50)}
    endpoint = world.endpoint(tags=full)

    world.apply()

    assert world.apply(after="25h")[endpoint].holds == ["no-room-for-tag"]
    assert endpoint.tags == full


def test_an_empty_first_page_and_a_keep_tag_on_a_later_one_are_read(world):
    world.policy(DELETE_NOW)
    endpoint = world.endpoint(tags={"team": "search", "project": "rank", "gpusweep:keep": "true"})
    sagemaker = world.aws.sagemaker
    sagemaker.pages.empty_first_page = sagemaker.tag_pages.empty_first_page = True
    sagemaker.tag_pages.size = 2

    assert world.apply()[endpoint].decision == ("flagged", "held", ["protected"])


def test_snooze_and_explain_find_an_endpoint_in_any_region(world):
    world.policy(DELETE_NOW, regions=["us-east-1", "eu-west-1"])
    endpoint = world.endpoint(region="eu-west-1")

    world.run("snooze", endpoint.id, "3d")

    assert all(word in world.run("explain", endpoint.id).out.lower() for word in ("eu-west-1", "snooze"))
    assert world.apply(after="2d")[endpoint].holds == ["snoozed"]
    assert world.apply(after="1d1h")[endpoint].outcome == "done"


def test_a_name_that_two_regions_share_is_never_guessed(world):
    world.policy(DELETE_NOW, regions=["us-east-1", "eu-west-1"])
    near, far = world.endpoint(name="chat"), world.endpoint(name="chat", region="eu-west-1")

    result = world.run("snooze", "chat", "3d", code=None)

    assert (bool(near.tags), bool(far.tags), result.code) in [(True, True, 0), (False, False, 2)]
    world.run("snooze", "chat", "3d", "--region", "eu-west-1")
    assert far.tags
