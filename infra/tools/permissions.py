"""Writes the roles' statements into the templates from `gpusweep iam`, or checks that they are current.

It asks what a policy with every rule needs, then asks again with each of the stack's options on. What an
option adds goes under that option's condition. It also writes the resources that install the agent.
"""

import argparse
import difflib
import json
import os
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import agent_resources
import sentinels
from command import INFRA, Failure, Grant, exit_on_failure, grants
from statements import as_yaml

BLOCK = re.compile(r"^( *)# BEGIN generated: (.+)\n(?:.*\n)*? *# END generated\n", re.MULTILINE)
ACTIONS = [
    ("instance", "idle", "stop"),
    ("instance", "off-hours", "stop"),
    ("instance", "overdue", "stop"),
    ("instance", "oversized", "downsize"),
    ("endpoint", "idle", "delete"),
    ("endpoint", "oversized", "downsize"),
    ("volume", "orphaned", "delete"),
    ("workload", "idle", "suspend"),
]
# What these add to a role's means to act does not fit in its inline policy.
SCALING_ACTIONS = [
    ("endpoint", "idle", "scale-to-zero"),
    ("group", "off-hours", "scale-down"),
    ("notebook", "off-hours", "stop"),
]


def rules(resource: str, when: str, action: str, **more: Any) -> list[dict[str, Any]]:
    """A rule that acts, and then one that tags."""
    common = {"resource": resource, "when": when, **more}
    return [
        {"name": f"{action}-{when}-{resource}", "action": action, **common},
        {
            "name": f"tag-{action}-{when}-{resource}",
            "action": "tag",
            "set_tags": {sentinels.TAG_KEY: "x"},
            **common,
        },
    ]


PLAIN_RULES = [rule for action in ACTIONS for rule in rules(*action)] + [
    {"name": "other", "resource": "other", "when": "billing"}
]
EVERY_RULE = PLAIN_RULES + [rule for action in SCALING_ACTIONS for rule in rules(*action)]


@dataclass(frozen=True)
class Option:
    """One of a template's conditions, and how `gpusweep iam` is told that it holds."""

    condition: str
    variables: dict[str, str] = field(default_factory=dict)
    policy: dict[str, Any] = field(default_factory=dict)


CHECKPOINT_RULES = rules("checkpoint", "stale", "delete", under=[f"s3://{sentinels.BUCKET}/"])
CHECKPOINTS = Option("HasCheckpoints", policy={"rules": EVERY_RULE + CHECKPOINT_RULES})
SAVING_RULE = {"name": "save", "resource": "instance", "when": "idle", "action": "stop", "local_disk": "save"}
SAVES = Option("SavesDisks", policy={"rules": [*EVERY_RULE, SAVING_RULE | {"save_to": sentinels.SAVE_TO}]})
MEMBERS = Option("HasMembers", policy={"accounts": ["organization", "ou-abcd-12345678"]})
WORKSPACES = Option("HasWorkspaces", policy={"metrics": {"prometheus": [{"url": sentinels.WORKSPACE}]}})
SERVER = {"url": "https://prometheus.invalid", "token": f"ssm:{sentinels.PROMETHEUS_TOKEN}"}
TOKENS = Option("HasTokens", policy={"metrics": {"prometheus": [SERVER]}})
# Told that the policy is in AWS, the command would fetch it. The sweeper's other settings get the same grant.
POLICY_HOMES = (
    Option("PolicyIsInSsm", variables={"GPUSWEEP_SLACK_WEBHOOK": "ssm:/sentinel-policy"}),
    Option("PolicyIsInS3", variables={"GPUSWEEP_GRID_INTENSITY": "s3://sentinel-policy/key"}),
)
SWEEPER_OPTIONS = (
    MEMBERS,
    *POLICY_HOMES,
    Option("HasSlack", variables={"GPUSWEEP_SLACK_WEBHOOK": "ssm:/sentinel-webhook"}),
    Option("HasBotToken", variables={"GPUSWEEP_SLACK_BOT_TOKEN": "ssm:/sentinel-token"}),
    Option("HasGridIntensity", variables={"GPUSWEEP_GRID_INTENSITY": "s3://sentinel-grid/key"}),
)


@dataclass(frozen=True)
class Block:
    """What a role needs for `access`, less what another block gives it for `beyond`."""

    role: str
    access: str
    options: tuple[Option, ...] = ()
    beyond: str | None = None
    variables: dict[str, str] = field(default_factory=dict)
    only_for: Option | None = None
    only_options: bool = False
    only_actions: str = ""
    # Given no key, the command allows any. A stack that is given none allows none, so these stand apart.
    is_for_keys: bool = False
    # Only what SCALING_ACTIONS add, or all but that. None for both.
    is_for_scaling: bool | None = None
    condition: str = ""  # For the whole block, where it shares a policy with others.


BUTTONS_VARIABLES = {
    "GPUSWEEP_MEMBER_ROLE": "sentinel-member-buttons",
    "GPUSWEEP_SLACK_SIGNING_SECRET": "ssm:/sentinel-secret",
}
BUTTONS_KEYS = Block(
    "buttons", "act", only_actions="kms:CreateGrant", is_for_keys=True, condition="HasKmsKeys"
)
BLOCKS = {
    "sweeper read": Block("sweeper", "read", SWEEPER_OPTIONS),
    "sweeper checkpoints": Block("sweeper", "read", only_for=CHECKPOINTS),
    "sweeper workspaces": Block("sweeper", "read", only_for=WORKSPACES),
    "sweeper tokens": Block("sweeper", "read", only_for=TOKENS),
    "sweeper act": Block("sweeper", "act", (CHECKPOINTS, *SWEEPER_OPTIONS), "read", is_for_scaling=False),
    "sweeper scale": Block("sweeper", "act", beyond="read", is_for_scaling=True),
    # The stack's store is under S3's own key, so no role needs to encrypt.
    "sweeper decrypt": Block("sweeper", "read", only_actions="kms:Decrypt", is_for_keys=True),
    "sweeper keys": Block("sweeper", "act", beyond="read", is_for_keys=True),
    "sweeper hosts": Block("sweeper", "act", only_for=SAVES),
    "buttons": Block("buttons", "act", (MEMBERS,), variables=BUTTONS_VARIABLES),
    "buttons policy": Block("sweeper", "read", POLICY_HOMES, only_options=True),
    "buttons keys": BUTTONS_KEYS,
    "member read": Block("member", "read"),
    "member checkpoints": Block("member", "read", only_for=CHECKPOINTS),
    "member act": Block("member", "act", (CHECKPOINTS,), beyond="read", is_for_scaling=False),
    "member scale": Block("member", "act", beyond="read", is_for_scaling=True),
    "member decrypt": Block("member", "read", only_for=CHECKPOINTS, is_for_keys=True),
    "member keys": Block("member", "act", is_for_keys=True),
    "member hosts": Block("member", "act", only_for=SAVES),
    "member operate": Block("member", "operate", (CHECKPOINTS,), beyond="act"),
    # The secret and the store stay in the sweeper's account.
    "member buttons": Block("buttons", "act", only_actions="autoscaling:|ec2:|eks:|sagemaker:"),
    "member buttons keys": BUTTONS_KEYS,
}


def ask(binary: Path, block: Block, access: str, option: Option) -> list[Grant]:
    policy = {
        "version": 1,
        "regions": "all",
        "prices": {"live": True, "from": "cost-explorer"},
        "owners": {"timezone": "UTC"},
        "notify": {"teams": {"any": "ssm:/sentinel-teams/any"}},
        "clusters": [
            {"name": "any", "eks": sentinels.CLUSTER, "region": sentinels.REGION, "prometheus": "cloudwatch"}
        ],
        "rules": EVERY_RULE,
    }
    # The command is offline. It gets no credentials, and none of the developer's gpusweep settings.
    environment = {
        **{name: os.environ[name] for name in ("AWS_ENDPOINT_URL",) if name in os.environ},
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_REGION": sentinels.REGION,
        "GPUSWEEP_MEMBER_ROLE": "sentinel-member",
        "GPUSWEEP_STATE": "s3://sentinel-state/state",
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "policy.yaml")
        path.write_text(json.dumps(policy | option.policy))
        arguments = ["--role", block.role, "--access", access, "--policy", str(path)]
        arguments += ["--account", sentinels.ACCOUNT, "--partition", "aws", "--kms-key", sentinels.KMS_KEY]
        asked = grants(binary, arguments, environment | block.variables | option.variables)
    return [grant for grant in asked if (grant.resource == sentinels.KMS_KEY) == block.is_for_keys]


def needs(binary: Path, block: Block, option: Option) -> list[Grant]:
    given = set(ask(binary, block, block.beyond, option)) if block.beyond else set()
    asked = ask(binary, block, block.access, option)
    return [grant for grant in asked if grant not in given and re.match(block.only_actions, grant.action)]


def generate(binary: Path, block: Block) -> list[str]:
    always = needs(binary, block, Option(""))

    def added_by(option: Option) -> list[Grant]:
        return [grant for grant in needs(binary, block, option) if grant not in always]

    if block.only_for:
        return as_yaml({"": added_by(block.only_for)})
    added = {option.condition: added_by(option) for option in block.options}
    if block.only_options:
        return as_yaml(added)
    if block.is_for_scaling is not None:
        plain = needs(binary, block, Option("", policy={"rules": PLAIN_RULES}))
        whole = {(grant.action, grant.resource) for grant in plain if grant.condition == "{}"}
        more = [
            grant for grant in always if grant not in plain and (grant.action, grant.resource) not in whole
        ]
        always = more if block.is_for_scaling else plain
    return as_yaml({block.condition: always} | added)


def copies(binary: Path) -> list[str]:
    """What an instance's own role needs in order to save its disks."""
    return as_yaml(
        {
            condition: needs(binary, Block("instance", "act", is_for_keys=is_for_keys), SAVES)
            for condition, is_for_keys in ((SAVES.condition, False), ("SavesWithKeys", True))
        }
    )


def regenerated(binary: Path, template: str) -> str:
    def fill(found: re.Match[str]) -> str:
        indent, name = found.groups()
        if name in BLOCKS:
            body = generate(binary, BLOCKS[name])
        else:
            body = agent_resources.generate(name, copies(binary))
        lines = [f"# BEGIN generated: {name}", *body, "# END generated"]
        return "".join(f"{indent}{line}\n" if line else "\n" for line in lines)

    return BLOCK.sub(fill, template)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpusweep", type=Path, required=True, help="the command")
    parser.add_argument("--check", action="store_true", help="write nothing, and fail on a difference")
    parser.add_argument("templates", type=Path, nargs="*", default=sorted(INFRA.glob("*.yaml")))
    arguments = parser.parse_args()
    for path in arguments.templates:
        old = path.read_text()
        new = regenerated(arguments.gpusweep, old)
        if new != old and arguments.check:
            difference = "".join(difflib.unified_diff(old.splitlines(True), new.splitlines(True), n=2))
            raise Failure(f"{path} differs from its sources: run `make permissions`\n{difference}")
        if new != old:
            path.write_text(new)


if __name__ == "__main__":
    exit_on_failure(main)
