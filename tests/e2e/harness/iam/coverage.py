"""A pytest plugin that holds `gpusweep iam` to the calls that the binaries make in the end-to-end tests.

Any run fails on a call that nothing grants. A whole, passing run also fails on a grant that no call used.
Each test sends its calls in its report, which is how they cross from xdist's workers.
"""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from ..moto_server import ACCOUNT, isolated_environment
from ..policies import policy_text, rule
from ..processes import REPOSITORY, Process
from .policy import Policy, Statement, listed

PROPERTY = "permissions"

# What AWS needs of the caller, though gpusweep never calls it.
IMPLIED = {
    # Application Auto Scaling, to register a component, or an account's first target.
    *("iam:CreateServiceLinkedRole", "sagemaker:UpdateInferenceComponentRuntimeConfig"),
    # EC2, to make an encrypted volume from its snapshot.
    *("kms:Decrypt", "kms:GenerateDataKeyWithoutPlaintext", "kms:ReEncryptFrom", "kms:ReEncryptTo"),
    # S3, to write to a store under a customer's key. It and SSM read with kms:Decrypt, above.
    "kms:GenerateDataKey",
}

_END_TO_END = REPOSITORY / "tests/e2e"
_STALE = {"resource": "checkpoint", "when": "stale", "under": ["s3://ml-runs/experiments/"]}
EVERY_RULE = [
    rule("stop", name="idle-instances"),
    rule("stop", name="saved-disks", local_disk="save", save_to="s3://scratch-copies/disks/"),
    rule("stop", name="timers", when="overdue"),
    rule("downsize", name="large-instances", when="oversized"),
    rule("delete", name="idle-endpoints", resource="endpoint"),
    rule("scale-to-zero", name="sleepy-endpoints", resource="endpoint"),
    rule("downsize", name="large-endpoints", resource="endpoint", when="oversized", to="ml.g5.xlarge"),
    rule("scale-down", name="idle-groups", resource="group"),
    rule("stop", name="idle-notebooks", resource="notebook"),
    rule("delete", name="volumes", resource="volume", when="orphaned"),
    rule("delete", name="checkpoints", **_STALE),
    rule("tag", name="label-checkpoints", **_STALE),
    rule(name="other-spend", resource="other", when="billing"),
]
EVERY_SETTING = {
    "regions": "all",
    "accounts": ["organization", "ou-ab12-unit0000"],
    "prices": {"live": True, "from": "cost-explorer"},
}
WORKSPACE = f"arn:aws:aps:us-west-2:{ACCOUNT}:workspace/ws-12345678-90ab-cdef-1234-567890abcdef"
KEY = f"arn:aws:kms:us-east-1:{ACCOUNT}:key/1234abcd-12ab-34cd-56ef-1234567890ab"


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Coverage(config))


class Coverage:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._used: dict[str, str] = {}  # Each action, and the first test to use it.
        self._files: set[Path] = set()
        self._problems: list[str] = []
        self._whole = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._files.add(self._config.rootpath / report.nodeid.split("::")[0])
        actions: Any = dict(report.user_properties).get(PROPERTY, [])
        self._used = dict.fromkeys(actions, report.nodeid) | self._used

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._used:
            self._whole = session.exitstatus == pytest.ExitCode.OK and self._ran_everything()
            self._problems = list(problems(every_grant(), self._used, self._whole))
        if self._problems and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._problems:
            terminalreporter.section("`gpusweep iam` and the calls made disagree", red=True)
            terminalreporter.line("\n".join(self._problems))
        elif self._whole:
            terminalreporter.line(
                f"`gpusweep iam` grants just the {len(self._used)} actions that were called"
            )

    def _ran_everything(self) -> bool:
        options = ("keyword", "markexpr", "deselect", "lf", "stepwise")
        chosen = any(self._config.getoption(name, None) for name in options)
        named = any("::" in argument for argument in self._config.args)
        return not (chosen or named) and set(_END_TO_END.glob("test_*.py")) <= self._files


def every_grant() -> list[Statement]:
    """The Allow statements of every role, for a policy that needs all there are."""
    documents = [json.loads((REPOSITORY / "infra/agent/iam-policy.json").read_text())]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        metrics = {"prometheus": [{"url": WORKSPACE}]}
        clusters = [{"name": "ml", "eks": "ml", "region": "us-east-1"}]
        rules = [*EVERY_RULE, rule("suspend", name="idle-workloads", resource="workload")]
        text = policy_text(*rules, **EVERY_SETTING, metrics=metrics, clusters=clusters)
        (folder / "policy.yaml").write_text(text)
        env = isolated_environment(folder) | {
            "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
            "GPUSWEEP_SLACK_WEBHOOK": "ssm:/gpusweep/slack-webhook",
        }
        settings = ["--policy", "policy.yaml", "--state", "s3://gpusweep-state/state", "--kms-key", KEY]
        for role in ("sweeper", "member", "buttons", "instance"):
            printed = Process(
                "gpusweep", ["iam", "--access", "operate", "--role", role, *settings], env, folder
            )
            documents.append(json.loads(printed.wait().expect(0).out))
    return [each for each in Policy(*documents).statements if each["Effect"] == "Allow"]


def problems(grants: list[Statement], used: dict[str, str], whole: bool) -> Iterator[str]:
    granted = {action: statement["Sid"] for statement in grants for action in listed(statement["Action"])}
    for action in sorted(used.keys() - granted.keys()):
        yield f"{action} is not granted, but was called in {used[action]}"
    if whole:
        for action in sorted(granted.keys() - used.keys() - IMPLIED):
            yield f"{action} is granted by {granted[action]}, but no test saw it called"
        for action in sorted(IMPLIED - granted.keys()):
            yield f"{action} is listed as implied, but is no longer granted"
