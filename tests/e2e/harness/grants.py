"""The policies that `gpusweep iam` prints, and what a role's policy has refused."""

import json

from .iam.policy import Need, Policy
from .world import World


def generated(world: World, access: str, *args: object) -> Policy:
    """For the world's policy and settings as they are now."""
    return Policy(json.loads(world.run("iam", "--access", access, *args).out))


def refusals(world: World) -> list[Need]:
    """But for asking where a bucket is, which S3 answers even as it refuses."""
    asked = {f"arn:aws:s3:::{call.params['Bucket']}" for call in world.aws.calls("HeadBucket")}
    return [
        need
        for need in world.aws.refusals
        if (need.action, need.resource in asked) != ("s3:ListBucket", True)
    ]
