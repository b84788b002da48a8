"""Policies as plain data."""

from typing import Any

import yaml  # type: ignore[import-untyped]

Rule = dict[str, Any]


def rule(action: str | None = None, **settings: Any) -> Rule:
    """An `instance` / `idle` rule unless told otherwise. Write `for` as `for_`."""
    usual = {"name": "idle-gpus", "resource": "instance", "when": "idle"} | (
        {"action": action} if action else {}
    )
    return usual | {key.rstrip("_"): value for key, value in settings.items()}


def policy_text(*rules: Rule, **settings: Any) -> str:
    return str(yaml.safe_dump({"version": 1, **settings, "rules": list(rules)}, sort_keys=False))


REPORT = rule()
STOP = rule("stop")  # With the default grace, 2h.
STOP_NOW = rule("stop", grace="0s")
