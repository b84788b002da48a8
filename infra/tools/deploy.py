"""Checks the policy, uploads it with the function and the template, and creates or updates the stack.

A parameter that is not given keeps its value.
"""

import argparse
import difflib
import json
import os
import re
import zipfile
from pathlib import Path

import agent_install
import before_stop
import concurrency
import elf
import policy as policies
import prometheus
from account import Account, CodeBucket, Stack, aws_errors
from command import INFRA, Failure, Grant, exit_on_failure, gpusweep, grants, items, listed, note
from policy import is_remote

TEMPLATE = INFRA / "template.yaml"
SECRETS = ("SlackWebhookParameter", "SlackBotTokenParameter", "SlackSigningSecretParameter")
SET_ELSEWHERE = {
    "AgentArchive": "the agent's archive",
    "AgentSha256": "the agent's archive",
    "Architecture": "ARCH",
    "CodeKey": "the zip",
    "Policy": "POLICY",
    "SaveBuckets": "SaveFolders",
    "SavePrefixes": "SaveFolders",
}


def defaults(template: str) -> dict[str, str]:
    """Every parameter's name, with its default if it has one."""
    section = template[template.index("\nParameters:\n") : template.index("\nConditions:\n")]
    found = re.findall(r"^  (\w+):\n((?:    .*\n)+)", section, re.MULTILINE)
    return {name: "".join(re.findall(r'Default: "?([^"\n]*)', body)) for name, body in found}


def read_settings(words: list[str], known: dict[str, str]) -> dict[str, str]:
    """No error repeats a value, which could be a secret."""
    settings = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not equals or not name.isalnum():
            raise Failure('SET takes NAME=VALUE pairs, such as SET="Apply=true RetentionDays=30"')
        if name in SET_ELSEWHERE:
            raise Failure(f"{name} follows from {SET_ELSEWHERE[name]}: leave it out of SET")
        if name not in known:
            near = difflib.get_close_matches(name, known, n=1)
            hint = f"did you mean {near[0]}?" if near else f"it has {', '.join(known)}"
            raise Failure(f"the stack has no parameter {name}: {hint}")
        if name in SECRETS and not re.fullmatch(r"|/[\w./-]+", value):
            raise Failure(f"{name} takes the name of an SSM SecureString, such as /gpusweep/slack-webhook")
        if name == "PrometheusTokens" and not re.fullmatch(r"(arn:[\w:./-]+,?)*", value):
            raise Failure(f"{name} takes SSM parameters' ARNs, and follows from POLICY if you leave it out")
        if name == "InstallAgent" and value not in ("true", "false", "remove"):
            raise Failure(f"{name} takes true, false or remove")
        settings[name] = value
    return settings


def architecture(archive: Path) -> str:
    try:
        with zipfile.ZipFile(archive) as files, files.open("bootstrap") as bootstrap:
            built_for = elf.architecture(bootstrap.read(elf.HEADER_BYTES))
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise Failure(f"{archive} is not the function's zip ({error}): run `make lambda`") from error
    if built_for is None:
        raise Failure(f"{archive} was not built for Lambda: run `make lambda`")
    return built_for


def command_environment(account: Account) -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GPUSWEEP_")}
    return environment | {"AWS_REGION": account.region, "GPUSWEEP_STATE": "s3://store/state"}


def check_policy(binary: Path, policy: str, account: Account) -> list[Grant]:
    """Gives what the policy needs in order to act."""
    if not is_remote(policy):
        print(*gpusweep(binary, ["check", policy], command_environment(account)), sep="", end="")
    return role_needs("sweeper", binary, policy, account)


def role_needs(role: str, binary: Path, policy: str, account: Account) -> list[Grant]:
    arguments = ["--role", role, "--access", "act", "--policy", policy]
    return grants(binary, arguments, command_environment(account))


def parameters_for(needs: list[Grant], policy: policies.Policy, account: Account) -> dict[str, str]:
    """The parameters that fit the role to the policy."""
    buckets = {each.resource for each in needs if each.action == "s3:GetBucketVersioning"}
    conditions = [json.loads(each.condition) for each in needs if each.effect == "Allow"]
    keys = {
        key
        for condition in conditions
        for key in listed(condition.get("ForAllValues:StringLike", {}).get("aws:TagKeys", []))
    }
    assumed = [each.resource for each in needs if each.action == "sts:AssumeRole"]
    if not policy.names_accounts:  # The command cannot tell that a cluster's ARN is in this account.
        assumed = [arn for arn in assumed if arn.split(":")[4] != account.id]
    roles = [arn.partition(":role/")[2] for arn in assumed]
    return {
        "CheckpointBuckets": ",".join(sorted(buckets)),
        "TagKeys": ",".join(sorted(key.replace(",", "?") for key in keys if not key.startswith("gpusweep:"))),
        "ManyAccounts": "true" if roles else "false",
        **({"MemberRole": roles[0]} if roles else {}),
    }


def check_member_role(role: str) -> None:
    if "/" in role:
        fix = "take the path out of accounts.role, or give SET=MemberRole=NAME with each POLICY"
        raise Failure(f"member.yaml makes no role with a path, so the stack cannot use {role}: {fix}")


def check_clusters(policy: policies.Policy) -> None:
    for name in policy.kubeconfig_clusters:
        fix = "give it `eks: NAME` and `region`, or move it to a policy that you run with the command"
        raise Failure(f"the function has no kubeconfig, so it cannot reach the cluster {name}: {fix}")


def check_secrets(
    parameters: dict[str, str], needs: list[Grant], tokens: list[str], account: Account
) -> None:
    """A missing one would fail every sweep, and only the logs would say so."""
    read = [each.resource.split(":parameter", 1)[1] for each in needs if each.action == "ssm:GetParameter"]
    others = {parameters["Policy"].removeprefix("ssm:"), *("/" + name.removeprefix("/") for name in tokens)}
    teams = [name for name in read if name not in others]
    for name in teams:
        if not name.startswith(parameters["SlackTeamsPath"] + "/"):
            path = parameters["SlackTeamsPath"]
            fix = "move it there, or give SET=SlackTeamsPath=PATH"
            raise Failure(f"the role can read teams' webhooks only under {path}, and not {name}: {fix}")
    for name in filter(None, [*(parameters[secret] for secret in SECRETS), *teams, *tokens]):
        if not account.has_parameter(name):
            where = f"--name {name} --region {account.region}"
            fix = f"aws ssm put-parameter {where} --type SecureString --value file://FILE"
            raise Failure(f"there is no SSM parameter {name} in {account.region}. Create it: {fix}")


def buttons_concurrency(
    parameters: dict[str, str], before: dict[str, str], was_asked_for: bool, account: Account
) -> str:
    wanted, already = concurrency.reserved(parameters), concurrency.reserved(before)
    if wanted <= already:
        return parameters["ButtonsConcurrency"]
    unreserved = account.unreserved_concurrency()
    if unreserved is None:
        fix = "if the stack rolls back for want of concurrency, give SET=ButtonsConcurrency=0"
        note(f"you may not call lambda:GetAccountSettings, so the quota is unchecked: {fix}")
        return parameters["ButtonsConcurrency"]
    fitted, reason = concurrency.fitted(wanted, already, unreserved, was_asked_for)
    if reason:
        note(reason)
    return str(fitted)


def agent_readers(
    parameters: dict[str, str],
    before: dict[str, str],
    was_asked_for: bool,
    needs: list[Grant],
    account: Account,
    bucket: CodeBucket,
) -> str:
    """Grows with the policy's accounts."""
    wanted = parameters["AgentReaders"]
    if not was_asked_for and not wanted.startswith("o-"):
        found = agent_install.readers(needs, account)
        wanted = found if found.startswith("o-") else ",".join(sorted({*items(wanted), *items(found)}))
    is_shared = (
        bool(before["AgentArchive"] and before["AgentReaders"]) and before["CodeBucket"] == bucket.name
    )
    has_foreign_policy = bool(wanted) and not is_shared and bucket.has_policy()
    return agent_install.check_readers(wanted, was_asked_for, has_foreign_policy, bucket)


def deploy(arguments: argparse.Namespace) -> None:
    template = TEMPLATE.read_text()
    known = defaults(template)
    settings = read_settings(arguments.settings, known)
    built_for = architecture(arguments.zip)
    account = Account()
    stack = Stack(account, arguments.stack)
    kept = {} if stack.never_came_up else stack.parameters
    before = {name: kept.get(name, default) for name, default in known.items()}

    # A policy that stays is checked too, since the new function must be able to read it.
    policy = arguments.policy or before["Policy"]
    needs = check_policy(arguments.gpusweep, policy, account) if policy else []
    contents = policies.read(policy, account)
    check_clusters(contents)
    to_save = role_needs("instance", arguments.gpusweep, policy, account) if contents.saves_disks else []
    for_hosts = before_stop.Needs.of(needs + to_save)
    fitted = parameters_for(needs, contents, account) | prometheus.parameters_for(contents, needs, account)
    fitted |= before_stop.parameters_for(for_hosts, before)
    parameters = before | (fitted if arguments.policy else {}) | settings
    parameters |= {"Architecture": built_for, "Policy": policy}
    parameters |= before_stop.parts_of(parameters["SaveFolders"])
    check_member_role(parameters["MemberRole"])
    prometheus.check(contents, parameters)
    check_secrets(parameters, needs, prometheus.token_names(contents), account)
    was_asked_for = "ButtonsConcurrency" in settings
    parameters["ButtonsConcurrency"] = buttons_concurrency(parameters, before, was_asked_for, account)

    bucket = CodeBucket(account, parameters["CodeBucket"], stack.name)
    bucket_exists = bucket.exists()
    if agent_install.is_on(parameters):
        # Other teams' roles are changed only by the deployment that switches it on, or by name.
        finds_roles = not agent_install.is_on(before) and "AgentRoles" not in settings
        parameters |= agent_install.targets(parameters, finds_roles, contents, account)
        was_asked_for = "AgentReaders" in settings
        parameters["AgentReaders"] = agent_readers(parameters, before, was_asked_for, needs, account, bucket)
    before_stop.check(for_hosts, parameters, contents, account)
    is_installed = agent_install.is_on(parameters)
    archive = agent_install.archive(arguments.agent, arguments.build_agent) if is_installed else None

    if not bucket_exists:
        bucket.create()
    if archive:
        parameters |= agent_install.upload(archive, bucket)
    parameters["CodeBucket"] = bucket.name
    parameters["CodeKey"] = bucket.upload("bootstrap.zip", arguments.zip.read_bytes())
    if policy and not is_remote(policy):
        parameters["Policy"] = f"s3://{bucket.name}/{bucket.upload('policy.yaml', Path(policy).read_bytes())}"

    print(f"Deploying {stack.name} to account {account.id} in {account.region}")
    for name, value in parameters.items():
        if value != before[name]:
            print(f"  {name}={value}", flush=True)
    # CloudFormation takes 51,200 bytes in a request, and a megabyte from S3.
    changed = stack.deploy(bucket.url(bucket.upload("template.yaml", template.encode())), parameters)
    mode = "It warns and acts." if parameters["Apply"] == "true" else "It is a dry run."
    print("Deployed." if changed else "Nothing had changed.", mode)
    for name, value in stack.outputs.items():
        print(f"  {name}: {value}")
    if (
        archive
        and parameters["ManyAccounts"] == "true"
        and parameters["AgentSha256"] != before["AgentSha256"]
    ):
        note(
            "members get this agent once member.yaml has InstallAgent, and this AgentArchive and AgentSha256"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpusweep", type=Path, required=True, help="the command, to check the policy")
    parser.add_argument("--zip", type=Path, required=True, help="the function")
    parser.add_argument("--agent", type=Path, help="the agent's archive, for InstallAgent")
    parser.add_argument("--build-agent", metavar="COMMAND", help="makes that archive, if it is needed")
    parser.add_argument("--stack", default="gpusweep")
    parser.add_argument("--policy", help="a file to upload, ssm:/NAME or s3://BUCKET/KEY")
    parser.add_argument("settings", nargs="*", metavar="NAME=VALUE", help="the stack's other parameters")
    with aws_errors():
        deploy(parser.parse_args())


if __name__ == "__main__":
    exit_on_failure(main)
