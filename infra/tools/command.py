"""The gpusweep command as the other scripts use it, and the grants in a policy that it prints."""

import json
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

INFRA = Path(__file__).resolve().parents[1]
HOST_DOCUMENT = "gpusweep-before-stop-v1"
# Under `save_to`. IAM fills it in for each instance.
OWN_FOLDER = "${ec2:SourceInstanceARN}/*"


class Failure(Exception):
    """Its text names the cause and the fix."""


@dataclass(frozen=True)
class Grant:
    """One action on one resource. Two are the same if they have the same effect, whatever their Sids."""

    effect: str
    action: str
    resource: str
    condition: str  # JSON
    sid: str = field(compare=False)


def grants(binary: Path, arguments: Sequence[str], environment: Mapping[str, str]) -> list[Grant]:
    """What `gpusweep iam` prints, in its order."""
    try:
        # Its warnings are about attaching the policy whole, which the templates do not.
        ran = subprocess.run([binary, "iam", *arguments], env=environment, capture_output=True, text=True)
    except OSError as error:
        raise Failure(f"cannot run {binary} ({error.strerror}): build it first") from error
    if ran.returncode:
        raise Failure(f"`gpusweep iam` failed\n{ran.stderr.rstrip()}")
    found = []
    for statement in json.loads(ran.stdout)["Statement"]:
        if unknown := statement.keys() - {"Sid", "Effect", "Action", "Resource", "Condition"}:
            raise Failure(f"{statement['Sid']} has {unknown.pop()}: teach {__file__} what that means")
        condition = json.dumps(statement.get("Condition", {}))
        found += [
            Grant(statement["Effect"], action, resource, condition, statement["Sid"])
            for action in listed(statement["Action"])
            for resource in listed(statement["Resource"])
        ]
    return list(dict.fromkeys(found))


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def exit_on_failure(main: Callable[[], None]) -> None:
    try:
        main()
    except Failure as failure:
        sys.exit(f"error: {failure}")
