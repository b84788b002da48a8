"""The little that `make deploy` reads from a policy itself, once `gpusweep` has checked it."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]
from account import Account
from command import Failure, listed

# In `metrics.prometheus`, and in `clusters`.
URL_KEYS = ("url", "prometheus")
TOKEN_KEYS = ("token", "prometheus_token")


def is_remote(source: str) -> bool:
    return source.startswith(("ssm:", "s3://"))


@dataclass(frozen=True)
class Policy:
    regions: list[str] | None  # None for all.
    prometheus_urls: list[str] = field(default_factory=list)
    prometheus_tokens: dict[str, str] = field(default_factory=dict)  # Each with the key that it is under.
    kubeconfig_clusters: list[str] = field(default_factory=list)
    names_accounts: bool = False
    saves_disks: bool = False


BUILT_IN = Policy(regions=None)


def read(source: str, account: Account) -> Policy:
    if not source:
        return BUILT_IN
    content = account.fetch(source) if is_remote(source) else Path(source).read_bytes()
    document = _without_nulls(_parsed(content, source))
    regions = listed(document.get("regions", account.region))
    servers = listed(document.get("metrics", {}).get("prometheus", []))
    clusters = listed(document.get("clusters", []))
    return Policy(
        regions=None if "all" in regions else regions,
        prometheus_urls=[each[key] for each in servers + clusters for key in URL_KEYS if key in each],
        prometheus_tokens={
            each[key]: key for each in servers + clusters for key in TOKEN_KEYS if key in each
        },
        kubeconfig_clusters=[each["name"] for each in clusters if "kubeconfig" in each],
        names_accounts="accounts" in document,
        saves_disks=any("save_to" in each for each in document.get("rules", [])),
    )


def _parsed(content: bytes, source: str) -> Any:
    # PyYAML refuses JSON that is indented with tabs.
    with suppress(ValueError):
        return json.loads(content)
    try:
        return yaml.safe_load(content)
    except (yaml.YAMLError, ValueError) as error:
        problem = f"gpusweep reads {source}, but PyYAML cannot"
        raise Failure(f"{problem}: use spaces in place of tabs, and quote unusual values\n{error}") from error


def _without_nulls(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _without_nulls(value) for key, value in node.items() if value is not None}
    return [_without_nulls(each) for each in node] if isinstance(node, list) else node
