"""The faults that a test injects."""

import pytest
from botocore.exceptions import ConnectionClosedError

from .calling import as_the_binaries, refused


def test_faults_reach_only_the_binaries_and_only_the_calls_chosen(world):
    box = world.instance()
    role = as_the_binaries(world, "ec2")
    world.aws.on("StopInstances", nth=1).throttle()
    world.aws.on("StopInstances", nth=2).drop_reply()

    with refused("RequestLimitExceeded"):
        role.stop_instances(InstanceIds=[box.id])
    assert box.state == "running"
    with pytest.raises(ConnectionClosedError):
        role.stop_instances(InstanceIds=[box.id])
    world.aws.read_only()
    with refused("UnauthorizedOperation"):
        role.start_instances(InstanceIds=[box.id])

    assert (box.state, box.stop_calls, len(world.aws.log)) == ("stopped", 1, 3)
