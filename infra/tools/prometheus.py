"""Fits the stack to the policy's Prometheus servers, and refuses what the function could never reach."""

import ipaddress
from urllib.parse import urlsplit

from account import Account
from command import Failure, Grant, items
from policy import Policy

PRIVATE_SUFFIXES = (".internal", ".local", ".svc")


def token_names(policy: Policy) -> list[str]:
    return sorted({token.removeprefix("ssm:") for token in policy.prometheus_tokens})


def parameters_for(policy: Policy, needs: list[Grant], account: Account) -> dict[str, str]:
    workspaces = {each.resource for each in needs if each.action == "aps:QueryMetrics"}
    return {
        "PrometheusWorkspaces": ",".join(sorted(workspaces)),
        "PrometheusTokens": ",".join(account.parameter_arn(name) for name in token_names(policy)),
    }


def check(policy: Policy, parameters: dict[str, str]) -> None:
    for token, key in policy.prometheus_tokens.items():
        if not token.startswith("ssm:"):
            fix = f"put it in an SSM SecureString, and write `{key}: ssm:/NAME`"
            raise Failure(f"the function has no variable for the Prometheus token {token}: {fix}")
    subnets, groups = items(parameters["SubnetIds"]), items(parameters["SecurityGroupIds"])
    if bool(subnets) != bool(groups):
        raise Failure("SubnetIds and SecurityGroupIds go together: give both, or make both blank")
    for host in filter(None, (urlsplit(url).hostname for url in policy.prometheus_urls)):
        address = _address(host)
        if host == "localhost" or (address and address.is_loopback):
            raise Failure(f"the function cannot reach a Prometheus at {host}: give its address in your VPC")
        looks_private = address.is_private if address else "." not in host or host.endswith(PRIVATE_SUFFIXES)
        if looks_private and not subnets:
            fix = 'give SET="SubnetIds=ID,ID SecurityGroupIds=ID"'
            raise Failure(f"{host} is private, and the function is in no VPC: {fix}")


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
