"""The resources that install the agent, which both templates hold: agent_resources.yaml, filled in."""

import json
import re
from pathlib import Path

from command import HOST_DOCUMENT, INFRA

# For each generated block, the name of its StackSet, document and association.
NAMES = {"sweeper agent": "gpusweep-install-agent", "member agent": "gpusweep-member-install-agent"}


def generate(block: str, copies: list[str]) -> list[str]:
    """`copies` are the statements that let an instance save its disks."""
    [statement] = json.loads((INFRA / "agent/iam-policy.json").read_text())["Statement"]
    words = {"NAME": NAMES[block], "STATEMENT": json.dumps(statement), "BEFORE_STOP_NAME": HOST_DOCUMENT}
    passages = {
        "BEFORE_STOP": (INFRA.parent / "src/adapters/aws/before-stop.json").read_text().splitlines(),
        "COPIES": copies,
        "DOCUMENT": (INFRA / "agent/ssm-document.yaml").read_text().splitlines(),
    }
    lines = []
    for line in Path(__file__).with_suffix(".yaml").read_text().splitlines():
        if alone := re.fullmatch(r"( *)@(\w+)@", line):
            lines += [alone[1] + each for each in passages[alone[2]]]
        else:
            lines.append(re.sub(r"@(\w+)@", lambda found: words[found[1]], line))
    # member.yaml must fit in a request.
    return [line for line in lines if block != "member agent" or not line.lstrip().startswith("# ")]
