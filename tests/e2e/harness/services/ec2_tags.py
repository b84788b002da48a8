"""EC2's rules for tags, which instances, volumes and snapshots share."""

from ..calls import AwsError, Call
from .ec2_wire import members, require

MAX_TAGS = 50


def with_tags(present: dict[str, str], call: Call, parameter: str) -> dict[str, str]:
    """The tags that a resource has once a call has added those under `parameter`."""
    keys = members(call.params, parameter, ".Key")
    added = {key: call.params.get(f"{parameter}.{place}.Value", "") for place, key in enumerate(keys, 1)}
    require(not any(key.lower().startswith("aws:") for key in added), "Tag keys with 'aws:' are reserved")
    require(all(len(key) <= 128 and len(added[key]) <= 256 for key in added), "A tag is too long")
    if sum(not key.startswith("aws:") for key in present | added) > MAX_TAGS:
        raise AwsError("TagLimitExceeded", "The maximum number of Tags for a resource has been reached.")
    return present | added
