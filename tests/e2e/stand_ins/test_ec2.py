"""The EC2 stand-in refuses stops, tags and changes of type, and fails starts, as EC2 does."""

import pytest

from harness.workloads import LARGE, SMALL, shape_of

from .calling import as_the_binaries, refused, refused_saying


def test_ec2_refuses_stops_that_aws_refuses(world):
    spot, protected = world.instance(spot="one-time"), world.instance()
    protected.protect_from_stop()

    with refused("UnsupportedOperation"):
        spot.stop()
    with refused("OperationNotPermitted"):
        protected.stop()
    requests = world.client("ec2").describe_spot_instance_requests(
        SpotInstanceRequestIds=[spot.describe()["SpotInstanceRequestId"]]
    )
    assert [request["Type"] for request in requests["SpotInstanceRequests"]] == ["one-time"]


def test_ec2_allows_fifty_tags_beside_its_own(world):
    box = world.instance(tags={f"k{n}": "v" for n in range(49)} | {"aws:ec2:fleet-id": "fleet-1"})

    box.tag("fiftieth", "v")
    with refused("TagLimitExceeded"):
        box.tag("one-more", "v")
    assert len(box.tags) == 51


def test_ec2_pages_may_be_empty(world):
    world.instances(3, placement_group="train")
    world.aws.ec2.pages.size, world.aws.ec2.pages.empty_first_page = 2, True

    pages = world.client("ec2").get_paginator("describe_instances").paginate()

    assert [sum(len(each["Instances"]) for each in page["Reservations"]) for page in pages] == [0, 2, 1]
    assert world.client("ec2").describe_placement_groups()["PlacementGroups"][0]["Strategy"] == "cluster"


@pytest.mark.parametrize(("key", "value"), [("aws:mine", "x"), ("k" * 129, "x"), ("note", "x" * 257)])
def test_ec2_refuses_a_reserved_or_long_tag(world, key, value):
    with refused("InvalidParameterValue"):
        world.instance().tag(key, value)


def retype(world, box, type):
    world.client("ec2").modify_instance_attribute(InstanceId=box.id, InstanceType={"Value": type})


def test_a_type_changes_only_while_stopped_and_within_its_architecture(world):
    box = world.instance(LARGE)

    with refused("IncorrectInstanceState"):
        retype(world, box, SMALL)
    box.stop()
    with refused_saying("architecture"):
        retype(world, box, "g5.xlarge")
    retype(world, box, SMALL)

    assert shape_of(box) == (SMALL, "stopped")


def test_a_start_can_be_refused_or_accepted_and_fall_back(world):
    denied, accepted = world.instance(LARGE), world.instance(SMALL)
    world.aws.ec2.no_capacity.add(LARGE)
    world.aws.ec2.falls_back.add(SMALL)
    denied.stop()
    accepted.stop()

    with refused("InsufficientInstanceCapacity"):
        denied.start()
    accepted.start()

    assert [accepted.state, accepted.state] == ["pending", "stopped"]
    assert accepted.describe()["StateReason"]["Code"] == "Server.InsufficientInstanceCapacity"


def test_a_role_that_may_not_use_the_root_volumes_key_cannot_start_the_instance(world):
    box, key = world.instance(), world.aws.kms.new_key("us-east-1")
    key.may_grant = False
    world.aws.ec2.root_keys[box.id] = key
    role = as_the_binaries(world, "ec2")
    box.stop()

    role.start_instances(InstanceIds=[box.id])

    assert [box.state, box.state] == ["pending", "stopped"]
    root = box.describe()["BlockDeviceMappings"][0]["Ebs"]["VolumeId"]
    assert role.describe_volumes(VolumeIds=[root])["Volumes"][0]["KmsKeyId"] == key.arn


def test_a_type_can_be_missing_from_a_zone(world):
    world.aws.ec2.not_offered.add(SMALL)
    zone = world.instance().describe()["Placement"]["AvailabilityZone"]

    found = world.client("ec2").describe_instance_type_offerings(
        LocationType="availability-zone", Filters=[{"Name": "location", "Values": [zone]}]
    )

    assert {LARGE, SMALL} & {each["InstanceType"] for each in found["InstanceTypeOfferings"]} == {LARGE}
