"""The rules and policies that gpusweep is measured with."""

from loopback_aws.estate import CHECKPOINT_BUCKET, HOME_REGION, KEEP_LAST


def idle_instances(name: str = "idle-gpus", window: str = "6h") -> str:
    return f"name: {name}, resource: instance, when: idle, for: {window}, action: stop, local_disk: discard"


def stale_checkpoints(action: str) -> str:
    under = f'under: ["s3://{CHECKPOINT_BUCKET}/"], keep_last: {KEEP_LAST}'
    return f"name: old-checkpoints, resource: checkpoint, when: stale, {under}, action: {action}"


IDLE_ENDPOINTS = "name: idle-endpoints, resource: endpoint, when: idle, action: delete"
IDLE_GROUPS = (
    "name: idle-groups, resource: group, when: idle, for: 6h, action: scale-down, local_disk: discard"
)
IDLE_NOTEBOOKS = "name: idle-notebooks, resource: notebook, when: idle, for: 6h, action: stop"
IDLE_WORKLOADS = "name: idle-workloads, resource: workload, when: idle, action: suspend"
ORPHANED_VOLUMES = "name: orphaned-volumes, resource: volume, when: orphaned, action: delete"
OVERSIZED_INSTANCES = "name: oversized, resource: instance, when: oversized"
OTHER_SPEND = "name: other-gpu-spend, resource: other, when: billing"
IDLE_ORPHANED_AND_STALE = (idle_instances(), IDLE_ENDPOINTS, ORPHANED_VOLUMES, stale_checkpoints("delete"))


def policy(*rules: str, regions: str = f"[{HOME_REGION}]", accounts: list[str] | None = None) -> str:
    # With no practical limit, the plan holds every action.
    lines = ["version: 1", f"regions: {regions}", "limits: {max_actions: 10000}"]
    lines += [f"accounts: {accounts}"] if accounts else []
    return "\n".join([*lines, "rules:", *(f"  - {{{rule}}}" for rule in rules), ""])
